import pytest

from scorestream.errors import UsageError
from scorestream.model.expressions.series import parse_series
from scorestream.storage import cutoffs
from tests.support.desk import instant

FORMULAS = {
    "[[total]] / [[n]]": [0.15, 9, None],
    "[[n]] + [[top]]": [2.2, 10, None],
    "coalesce([[top]], -1)": [0.2, 9, -1],
    "[[top]] == null ? 1 : 0": [0, 0, 1],
    "if([[top]] > 1, 1, 0)": [0, 1, None],
    "if([[n]] > 0 and not [[n]] >= 2, [[top]], 7)": [7, 9, 7],
    "max([[top]], 1) + min([[n]], 1)": [2, 10, None],
    "[[n]] - previous([[n]])": [2, -1, -1],
    "previous([[n / 2d running SUM]], 2)": [0, 0, 2],
    "round([[n]] * 1.25, 1) + abs(-1) + floor(1.5) + ceil(0.5)": [5.5, 4.3, 3],
    "sqrt([[n]] - 1) + power(2, [[n]]) + ln(1) + 7 % 4": [8, 5, None],
    "ln([[n]]) * 0 + power(1e300, [[n]]) * 0": [None, 0, None],
    "[[n > g = Ay]]": [1, 1, 0],
    "[[mean_of]] * 2": [0.3, 18, None],
    " / ".join(["[[n]]"] + ["1"] * 45): [2, 1, 0],
}
DEFINITIONS = """
tables: {t: {key: id, updated_at: at, fields: {x: decimal}, complete_from: 2024-01-02}}
sources:
  new: {table: t, where: at >= period_start}
  hourly: {table: t, frequency: hourly, where: at >= period_start}
breakdowns: {g: {value: g, labels: {a: Ay}}}
indicators:
  n: {source: new, breakdowns: [g]}
  n_hourly: {source: hourly}
  big: {source: new, where: x > 1, breakdowns: [g]}
  total: {source: new, aggregate: sum, value: x, breakdowns: [g]}
  mean: {source: new, aggregate: average, value: x, breakdowns: [g]}
  top: {source: new, aggregate: max, value: x, breakdowns: [g], value_when_nil: -5}
  big_top: {source: new, aggregate: max, value: x, where: x > 1, breakdowns: [g]}
  mean_of: {formula: "[[total]] / [[n]]"}
  scaled: {formula: "[[mean]] * 10"}
  product: {formula: "[[n]] * [[n]]"}
  big_share: {formula: "[[big]] / [[n]]", value_when_nil: 99}
  big_top_each: {formula: "[[big_top]] / [[n]]"}
  plus_total: {formula: "[[big]] + {{n}}"}
  nested: {formula: "[[plus_total]] + [[n]]"}
  share: {formula: "[[n]] / {{n}}"}
  narrowed: {formula: "[[n > g = a]] * 10 + {{n > g = a}} + 0 * [[n]]"}
  monthly: {formula: "[[n / By month SUM]] - previous([[n / By month SUM]])"}
  ancient: {formula: "previous([[n / By year SUM]], 60)"}
""" + "".join(f'  f{number}: {{formula: "{text}"}}\n' for number, text in enumerate(FORMULAS))
RECORDS = """
id,at,g,x
1,2024-01-01,a,0.1
2,2024-01-01,b,0.2
3,2024-01-02,a,9
4,2024-02-10,b,0.1
5,2024-02-11,b,0.2
6,2024-03-05,,4
"""
JANUARY = ("--from", "2024-01", "--to", "2024-01")


@pytest.fixture(scope="module")
def desk(shared_desk_of):
    return shared_desk_of(DEFINITIONS, RECORDS, now="2024-03-10T12:00")


@pytest.mark.parametrize(("number", "formula"), list(enumerate(FORMULAS)), ids=lambda value: str(value)[:40])
def test_operations(desk, number, formula):
    assert desk.values(f"f{number}", "2024-01-01", "2024-01-03") == pytest.approx(FORMULAS[formula])


@pytest.mark.parametrize(
    ("indicator", "values"),
    [
        ("big_share", [0, 0]),
        ("big_top_each", [None, None]),
        ("share", [0.5, 0.5]),
        ("nested", [3, 3]),
        ("narrowed", [11, 1]),
    ],
)
def test_a_component_without_a_cell_is_zero_only_if_it_counts_or_sums(desk, indicator, values):
    assert desk.values(indicator, "2024-01-01", by=["g"]) == values


def test_braces_set_the_readers_element_aside(desk):
    assert desk.values("share", "2024-01-01", elements=(("g", "b"),)) == [0.5]
    assert desk.values("narrowed", "2024-01-01", elements=(("g", "b"),)) == [1]


def test_value_when_nil_is_shown_but_not_computed_with(desk):
    assert desk.values("top", "2024-01-02", "2024-01-03") == [9, -5]
    assert desk.values("big_share", "2024-01-02", "2024-01-03") == [1, 99]
    assert desk.csv("top", "--series", "By month AVG", *JANUARY) == ["2024-01-01,4.6,estimated"]


def test_the_status_is_the_least_certain(desk):
    assert [row[-1] for row in desk.rows("f7", "2024-01-02", "2024-01-03")] == ["estimated", "final"]
    year = desk.rows("n", "2024-03-09", "2024-03-10", series=parse_series("Year to date SUM"))
    assert year == [("2024-03-09", 6, "estimated"), ("2024-03-10", 6, "live")]


@pytest.mark.parametrize(
    ("indicator", "series", "value"),
    [
        ("n", "By month SUM", 3),
        ("n", "By month AVG", 3 / 31),
        ("mean", "By month AVG", 3.1),
        ("mean_of", "By month AVG", 3.1),
        ("mean_of", "By month SUM", 3.1),
        ("scaled", "By month AVG", 31),
        ("product", "By month SUM", 5),
        ("n_hourly", "By month SUM", 3),
    ],
)
def test_a_month_comes_from_sums_and_counts(desk, indicator, series, value):
    ((_, found, _),) = (line.split(",") for line in desk.csv(indicator, "--series", series, *JANUARY))
    assert float(found) == pytest.approx(value)


def test_running_sums_leave_no_residue(desk):
    running = parse_series("2d running SUM")
    assert desk.values("total", "2024-02-10", "2024-02-13", series=running) == [0.1, 0.3, 0.2, 0]


def test_to_date_starts_again_with_each_span(desk):
    assert desk.values("n", "2024-01-31", "2024-02-01", series=parse_series("Month to date SUM")) == [3, 0]
    assert desk.values("n", "2024-01-02", series=parse_series("Week to date AVG")) == [1.5]


def test_an_element_is_averaged_over_the_periods_in_which_it_is_empty_too(desk):
    rows = desk.rows("n", "2024-01-02", "2024-01-04", by=["g"], series=parse_series("2d running AVG"))
    assert [row[:3] for row in rows] == [("2024-01-02", "a", 1), ("2024-01-02", "b", 0.5), ("2024-01-03", "a", 0.5)]


@pytest.mark.parametrize(("name", "more"), [("By month AVG", []), ("By month AVG +", [("2024-03-01", 0.1, "live")])])
def test_only_plus_shows_the_period_that_has_not_ended(desk, name, more):
    found = desk.values("n", "2024-04-01", series=parse_series(name))
    assert found == []
    with_march = desk.rows("n", "2024-02-01", "2024-04-01", series=parse_series(name))
    assert with_march == [("2024-02-01", 2 / 29, "final"), *more]


def test_a_series_on_a_component_sets_the_formulas_frequency(desk):
    assert desk.rows("monthly", "2024-02-01", "2024-03-31") == [("2024-02-01", -1, "estimated")]
    assert desk.rows("ancient", "2024-01-01") == []
    with pytest.raises(UsageError, match="does not apply to monthly"):
        desk.values("monthly", "2024-02-01", series=parse_series("7d running SUM"))


def test_periods_before_a_cutoff_are_absent_and_so_is_all_that_needs_them(desk_of):
    desk = desk_of(DEFINITIONS, RECORDS)
    with desk.store.write() as connection:
        cutoffs.raise_to(connection, "n", instant("2024-01-02"))
        cutoffs.raise_to(connection, "n", instant("2023-01-01"))
    days = ("2024-01-01", "2024-01-03")
    assert desk.rows("n", *days) == [("2024-01-02", 1, "final"), ("2024-01-03", 0, "final")]
    assert desk.rows("n", *days, by=["g"]) == [("2024-01-02", "a", 1, "final")]
    assert desk.values("mean_of", *days) == [9, None]
    assert desk.values("n", *days, series=parse_series("2d running SUM")) == [1]
    assert desk.values("total", *days) == [0.3, 9, 0]
    with desk.store.write() as connection:
        cutoffs.raise_to(connection, "scaled", instant("2024-01-02"))
    assert desk.values("scaled", *days, series=parse_series("2d running AVG")) == [90]
