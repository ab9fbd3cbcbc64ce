"""On the three days there are 4, 5 and 6 records, each with a `u` of its own and one of two `g`."""

import pytest

from scorestream.model.expressions.series import parse_series
from scorestream.query.limit_use import limit_use, near_limits
from scorestream.query.query import REASON, Query
from scorestream.query.scores import scores, window_of
from scorestream.storage import aggregates

DEFINITIONS = """
limits: {{{limits}}}
tables: {{t: {{key: id, updated_at: at, domain: site}}}}
sources:
  day: {{table: t, where: at >= period_start}}
  other: {{table: t, max_rows_per_source: none}}
breakdowns: {{u: {{value: id}}, g: {{value: g}}}}
indicators:
  n: {{source: day, breakdowns: [u, g], matrix: true, value_when_nil: 7}}
  few: {{source: day, where: g = 'none'}}
  other: {{source: other}}
  both: {{formula: "coalesce([[n]], 0) + [[other]]"}}
"""
RECORDS = [
    {"id": f"{day}-{number}", "at": f"2024-01-0{day}", "g": number % 2, "site": f"s{number}"}
    for day in (1, 2, 3)
    for number in range(day + 3)
]
DAYS = ("2024-01-01", "2024-01-03")
UNDER_AT_OVER = ["final", "final", "withheld"]


@pytest.fixture
def limited(desk_of):
    return lambda limits, **more: desk_of(DEFINITIONS.format(limits=limits), RECORDS, **more)


def statuses(desk, indicator, *by, **more):
    return list({row[0]: row[-1] for row in desk.rows(indicator, *DAYS, by=by, **more)}.values())


def change(desk, limits):
    desk.define(DEFINITIONS.format(limits=limits))
    desk.collect()


def test_rows(limited):
    desk = limited("max_rows_per_source: 5")
    assert desk.values("n", *DAYS) == [4, 5, None]
    assert statuses(desk, "few") == statuses(desk, "both") == statuses(desk, "n", "g") == UNDER_AT_OVER
    assert desk.values("both", *DAYS) == [8, 14, None]
    assert desk.values("n", "2024-01-02", "2024-01-05", series=parse_series("2d running SUM")) == [9, None, None, 7]
    assert desk.values("other", *DAYS) == [4, 9, 15]

    reason, words = "source 'day' has 6 rows; max_rows_per_source is 5", ("--from", DAYS[1], "--to", DAYS[1])
    assert reason in desk.cli("scores", "both", *words, "--series", "7d running SUM").stdout
    assert desk.cli("scores", "n", *words, "--by", "g", "--format", "csv")[1:] == (
        "period,g,value,status\n2024-01-03,,,withheld\n",
        f"2024-01-03 is withheld: {reason}\n",
    )
    with desk.reader.snapshot() as snapshot:
        window = window_of(snapshot, "n", None, None)
        told = scores(snapshot, Query("n", window, domain=("s0",)))[REASON].drop_nulls()
    assert told.to_list() == [reason.replace("6", "too many")]

    change(desk, "max_rows_per_source: 6")
    assert desk.values("n", *DAYS) == [4, 5, 6]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_runaway_breakdown_is_withheld_no_longer_stored_and_brought_back(limited, database, request):
    desk = limited(
        "max_breakdown_elements: 5", url=database == "postgresql" and request.getfixturevalue("postgres_url")
    )

    def stored():
        with desk.reader.snapshot() as snapshot:
            blocks = aggregates.contents(snapshot.connection, snapshot.builds["day"].id)
        return {name for block in blocks for name in block.grouping} & {"by:u", "by:g", *aggregates.DELTA_LOG}

    assert statuses(desk, "n", "u") == statuses(desk, "n", "u", "g") == UNDER_AT_OVER
    assert statuses(desk, "n", elements=(("u", "3-0"),)) == UNDER_AT_OVER
    assert statuses(desk, "n") == statuses(desk, "n", "g") == ["final"] * 3
    assert stored() == {"by:g"}
    desk.collect([{"id": "late", "at": "2024-01-01", "g": 0}])
    assert desk.values("n", DAYS[0], by=["u"]) == [1] * 5
    assert stored() == {"by:g"}

    change(desk, "max_breakdown_elements: 6")
    assert desk.values("n", DAYS[1], by=["u"]) == [1] * 6
    assert stored() == {"by:u", "by:g"}


def test_without_nested_collection_all_known_elements_count_whatever_the_range(limited):
    desk = limited("max_breakdown_elements: 9, nested_collection: false")
    assert statuses(desk, "n", "u") == UNDER_AT_OVER
    change(desk, "max_breakdown_elements: 5, nested_collection: false")
    assert desk.rows("n", "2024-01-02", by=["u"]) == [("2024-01-02", None, None, "withheld")]


def test_matrix(limited):
    desk = limited("max_matrix_elements: 10")
    assert statuses(desk, "n", "u", "g") == UNDER_AT_OVER
    assert statuses(desk, "n", "u") == ["final"] * 3
    change(desk, "max_matrix_elements: 12")
    assert statuses(desk, "n", "u", "g") == ["final"] * 3


def test_use_is_given_for_each_limit_and_warned_of_from_80_percent(limited):
    desk = limited("max_rows_per_source: 8, max_breakdown_elements: 5, max_matrix_elements: 15")
    with desk.reader.snapshot() as snapshot:
        use = limit_use(snapshot, None, "day").sort("period").group_by("subject", "allowed").agg("used")
        assert sorted(use.rows()) == [
            ("breakdown 'g'", 5, [2, 2, 2]),
            ("breakdown 'u'", 5, [4, 5, 6]),
            ("source 'day'", 8, [4, 5, 6]),
            ("the matrix of 'g' and 'u'", 15, [8, 10, 12]),
        ]
        assert [near.text for near in near_limits(snapshot)] == [
            "on 2024-01-03, breakdown 'u' has 6 elements; max_breakdown_elements is 5 (1 period withheld)",
            "on 2024-01-03, the matrix of 'g' and 'u' has 12 cells; max_matrix_elements is 15 (near the limit)",
        ]


def test_a_score_that_needs_a_field_which_was_not_kept_is_withheld(desk_of):
    narrow = DEFINITIONS.format(limits="").replace("key: id,", "key: id, archive: false,")
    desk = desk_of(narrow, [{"id": 1, "at": "2024-01-01", "colour": "red"}])
    desk.define(narrow + "  red: {source: day, where: colour = 'red'}")
    desk.collect([{"id": 2, "at": "2024-01-02", "colour": "red"}])
    assert desk.values("red", *DAYS) == [None, 1, 0]
    assert desk.values("n", *DAYS) == [1, 1, 7]
    assert "the field 'colour' was not kept" in desk.cli("scores", "red").stdout
