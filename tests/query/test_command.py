import json
from datetime import date

import polars as pl
import pytest

import scorestream
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.cache import Cache
from scorestream.query.parsing import parse_query
from scorestream.query.period_names import named_periods
from scorestream.query.rows import formatted, sparkline, trend
from scorestream.query.scores import periods_of
from tests.support.desk import instant

DEFINITIONS = """
timezone: Europe/Berlin
shifts: {plant: {early: 06:00, late shift: 14:00, night: 22:00}}
tables:
  t: {key: id, updated_at: at, fields: {x: decimal, due: datetime}}
  other: {key: id}
sources:
  all: {table: t}
  due: {table: t}
  new: {table: t, where: at >= period_start}
  hours: {table: t, frequency: hourly}
  shifts: {table: t, frequency: shift, shifts: plant}
  others: {table: other}
breakdowns:
  size: {value: x, buckets: {small: [0, 2], big: [2, 100]}}
  g: {value: g, labels: {a: Ay}}
  id: {value: id}
  colour: {value: colour}
indicators:
  n: {source: all, breakdowns: [size, g, id]}
  new: {source: new}
  overdue: {source: due, where: due < as_of, breakdowns: [g]}
  total: {source: all, aggregate: sum, value: x, breakdowns: [g], unit: "${0}", precision: 1}
  hourly: {source: hours, breakdowns: [id]}
  by_shift: {source: shifts}
  others: {source: others, breakdowns: [colour]}
"""
RECORDS = """
id,at,g,x,due
10,2020-01-01 12:00,a,1.25,2024-06-01 10:00
9,2020-01-02 12:00,=1+1,5,
100,2020-01-03 12:00,,1000,
11,2020-01-03 12:00,a\x1b[2J,1,
"""
DAY = ("--from", "2020-01-03", "--to", "2020-01-03")


@pytest.fixture(scope="module")
def desk(shared_desk_of):
    return shared_desk_of(DEFINITIONS, RECORDS)


def test_the_table_has_units_and_a_sparkline(desk):
    assert desk.cli("scores", "total", "--from", "2020-01-01")[1:] == (
        "period         value  status\n"
        "2020-01-01      $1.3  final\n"
        "2020-01-02      $6.3  final\n"
        "2020-01-03  $1,007.3  final\n"
        "\n"
        "trend   low      high\n"
        "▁▁█    $1.3  $1,007.3\n",
        "",
    )


def test_json_has_values_and_labels(desk):
    rows = json.loads(desk.cli("scores", "total", "--by", "g", *DAY, "--format", "json").stdout)
    assert rows[-2] == {
        "period": "2020-01-03",
        "elements": {"g": "a"},
        "labels": {"g": "Ay"},
        "value": 1.25,
        "formatted": "$1.3",
        "status": "final",
        "reason": None,
    }
    assert rows[-1]["elements"] == {"g": None}


@pytest.mark.parametrize(("by", "order"), [("size", ["small", "big", ""]), ("id", ["9", "10", "11", "100"])])
def test_order(desk, by, order):
    assert [line.split(",")[1] for line in desk.csv("n", "--by", by, *DAY)] == order


def test_text_stays_text(desk):
    assert "2020-01-03,'=1+1,1,final" in desk.csv("n", "--by", "g", *DAY)
    assert "\x1b" not in desk.cli("scores", "n", "--by", "g").stdout


@pytest.mark.parametrize("indicator", ["n", "new"])
def test_the_default_range_ends_with_old_data(desk, indicator):
    lines = desk.csv(indicator)
    assert (len(lines), lines[-1][:10]) == (14, "2020-01-03")


def test_the_default_range_ends_now_with_recent_data_and_the_live_period_follows_the_clock(desk_of):
    desk = desk_of(DEFINITIONS, RECORDS, now="2024-06-01T09:59")
    assert desk.rows("overdue", "2024-05-31", "2024-06-01") == [("2024-05-31", 0, "final"), ("2024-06-01", 0, "live")]
    desk.now = instant("2024-06-01T10:01")
    assert desk.rows("overdue", "2024-06-01", by=["g"]) == [("2024-06-01", "a", 1, "live")]
    desk.collect("id,at,g,x,due\n1,2024-05-25,a,1,")
    with desk.reader.snapshot() as snapshot:
        assert periods_of(desk.definitions, "n").name(parse_query(snapshot, "n").window[-1]) == "2024-06-01"


@pytest.mark.parametrize(
    ("indicator", "words", "first", "last"),
    [
        ("n", "2024", "2024-01-01", "2024-12-31"),
        ("n", "2024-q4", "2024-10-01", "2024-12-31"),
        ("n", "2024-02", "2024-02-01", "2024-02-29"),
        ("n", "2025-W01", "2024-12-30", "2025-01-05"),
        ("n", "2024-03-05T23:30Z", "2024-03-06", "2024-03-06"),
        ("n", "yesterday", "2024-05-31", "2024-05-31"),
        ("hourly", "today", "2024-06-01T00:00+02:00", "2024-06-01T23:00+02:00"),
        ("hourly", "2024-10-27T02:00+01:00", "2024-10-27T02:00+01:00", "2024-10-27T02:00+01:00"),
        ("by_shift", "2024-03-05 late shift", "2024-03-05 late shift", "2024-03-05 late shift"),
        ("by_shift", "2024-03-05", "2024-03-05 early", "2024-03-05 night"),
    ],
)
def test_period_words(desk, indicator, words, first, last):
    periods = periods_of(desk.definitions, indicator)
    found = named_periods(periods, words, desk.now)
    assert (periods.name(found[0]), periods.name(found[-1])) == (first, last)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["totl"], "did you mean 'total'"),
        (["n", "--by", "sise"], "did you mean 'size'"),
        (["n", "--by", "colour"], "the table 't' does not keep"),
        (["others", "--by", "size"], "does not apply to the source 'others'"),
        (["n", "--element", "size"], "BREAKDOWN=VALUE"),
        (["n", "--element", "size=bigg"], "did you mean 'big'"),
        (["n", "--from", "2024-13"], "cannot read '2024-13' as a period"),
        (["n", "--from", "5/3/2024"], "cannot read"),
        (["n", "--to", "9999-12-31"], "periods run from 1970 to 2099"),
        (["n", "--from", "2024", "--to", "2023"], "ends before it starts"),
        (["n", "--series", "monthly"], "unknown series"),
        (["hourly", "--from", "1990", "--to", "2020"], "the limit is 200,000"),
    ],
)
def test_wrong_usage(desk, arguments, message):
    assert message in desk.refusal("scores", *arguments)


def test_too_many_rows_are_refused(desk_of):
    desk = desk_of(DEFINITIONS, [{"id": number, "at": "2024-05-31"} for number in range(200)])
    words = ("hourly", "--by", "id", "--to")
    assert "more than 1,000,000 rows" in desk.refusal("scores", *words, "2025", "--from", "2025")
    assert len(desk.csv(*words, "2024-05-31T02:00", "--from", "2023")) == 200


def test_a_changed_or_broken_file_is_noted(desk_of):
    desk = desk_of(DEFINITIONS, RECORDS)
    for text, remark in (
        (DEFINITIONS + "# a comment", ""),
        (DEFINITIONS + "  x: {source: all}", "differs"),
        ("[", "problems"),
    ):
        desk.config.write_text(text)
        code, stdout, stderr = desk.cli("scores", "n", *DAY, "--format", "csv")
        assert (code, stdout) == (0, "period,value,status\n2020-01-03,4,final\n")
        assert remark in stderr if remark else not stderr


def test_the_python_call(desk):
    frame = scorestream.read_scores("n", by="g", elements={"g": ["Ay", None]}, first=date(2020, 1, 3), store=desk.url)
    assert frame.drop("start").rows() == [
        ("2020-01-03", "Ay", 1, "final", None),
        ("2020-01-03", None, 1, "final", None),
    ]
    assert frame.select(pl.col("start").dt.to_string("%FT%R%z"))[0, 0] == "2020-01-03T00:00+0100"
    assert scorestream.read_scores("n", by="g", first="2019", last="2019", config=desk.config).schema == frame.schema


@pytest.mark.parametrize(
    ("value", "settings", "text"),
    [
        (4.45, {"precision": 1}, "4.5"),
        (-0.001, {"precision": 0}, "0"),
        (1200.0, {}, "1,200"),
        (0.0, {}, "0"),
        (0.012345, {"unit": "h"}, "0.0123 h"),
        (12.5, {"unit": "%"}, "12.5%"),
        (-3.0, {"unit": "${0}", "precision": 2}, "-$3.00"),
        (None, {"unit": "h"}, ""),
    ],
)
def test_formatting(value, settings, text):
    assert formatted(Indicator(**settings), value) == text


def test_trends():
    assert [trend(Indicator(direction=way), 1, 2) for way in ("maximize", "minimize", "none")] == [
        "better",
        "worse",
        None,
    ]
    assert sparkline([-1e308, None, 1e308], 3) == "▁ █"
    assert sparkline([0, 2, None, None, 3], 3) == "▁ █"


def test_memory_keeps_one_version_a_slot_and_drops_the_least_used():
    cache = Cache(most_bytes=2 * 2**16)
    calls = [("a", 1), ("b", 1), ("a", 1), ("c", 1), ("a", 1), ("b", 1), ("a", 2)]
    assert [cache.recall(*call, lambda at=at: at) for at, call in enumerate(calls)] == [0, 1, 0, 3, 0, 5, 6]
    too_large = pl.int_range(2**16, eager=True)
    assert cache.recall("a", 3, lambda: too_large) is too_large
    assert (cache.last("a"), cache.last("b")) == (None, 5)


def test_as_reported_gives_the_score_from_before_a_late_change(desk_of):
    desk = desk_of(DEFINITIONS, now="2020-01-05")
    desk.collect(RECORDS)
    desk.now = instant("2020-01-07")
    desk.collect("id,at,g,x,due\n1,2020-01-01,a,1,")
    assert desk.csv("n", *DAY) == ["2020-01-03,5,final"]
    assert desk.csv("n", *DAY, "--as-reported", "2020-01-06T12:00") == ["2020-01-03,4,final"]
    assert "cannot read 'then' as a time" in desk.refusal("scores", "n", "--as-reported", "then")
