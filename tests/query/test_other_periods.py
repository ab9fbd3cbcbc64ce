"""Reading by another frequency or zone, a source's own zone, and ranking."""

import pytest

import scorestream
from scorestream.errors import ScorestreamError
from tests.support.desk import Desk
from tests.support.web import client_of

DEFINITIONS = """
tables: {t: {key: id, updated_at: at, fields: {cost: integer}}}
shifts: {plant: {early: "06:00", late: "18:00"}}
sources:
  new: {table: t, where: at >= period_start}
  new_in_lima: {table: t, where: at >= period_start, timezone: America/Lima}
breakdowns: {team: {value: team}, hour: {value: "extract(hour FROM at)"}}
indicators:
  callers: {source: new, aggregate: count_distinct, value: caller}
  cost: {source: new, aggregate: sum, value: cost, breakdowns: [team]}
  in_lima: {source: new_in_lima, breakdowns: [hour]}
  each: {formula: "[[cost]] / [[callers]]"}
  smooth: {formula: "[[cost / 7d running AVG]]"}
  staff: {manual: true}
targets: {cheap: {indicator: cost, value: 12345}}
"""
RECORDS = """
id,at,caller,team,cost
1,2024-01-05 12:00,ann,a,1
2,2024-01-06 12:00,ann,b,5
3,2024-01-06 13:00,bob,c,5
4,2024-02-01 03:00,cy,a,9
"""
BY_MONTH = ("--frequency", "monthly", "--from", "2024-01", "--to", "2024-02")


@pytest.fixture(scope="module")
def desk(shared_desk_of):
    return shared_desk_of(DEFINITIONS, RECORDS)


def test_a_month_counts_each_caller_once(desk):
    assert desk.csv("callers", *BY_MONTH) == ["2024-01-01,2,final", "2024-02-01,1,final"]
    assert desk.csv("callers", *BY_MONTH, "--timezone", "America/Lima") == ["2024-01-01,3,final", "2024-02-01,0,final"]
    assert desk.csv("each", *BY_MONTH) == ["2024-01-01,5.5,final", "2024-02-01,9,final"]
    assert desk.csv("cost", "--frequency", "shift", "--from", "2024-01-31 late", "--to", "2024-01-31") == [
        "2024-01-31 late,9,final"
    ]


def test_a_series_over_distinct_counts_says_what_it_is(desk):
    *_, stderr = desk.cli("scores", "each", "--series", "By month SUM", "--from", "2024-01", "--to", "2024-01")
    assert "sum of the daily scores of 'callers', not the month's distinct count; --frequency monthly" in stderr
    assert not desk.cli("scores", "cost", "--series", "By month SUM", "--from", "2024-01", "--to", "2024-01").stderr


def test_a_sources_own_zone_holds_for_its_periods_and_expressions(desk):
    assert desk.rows("in_lima", "2024-01-31", "2024-02-01", ["hour"]) == [("2024-01-31", "22", 1, "final")]


def test_a_formula_cannot_mix_zones(tmp_path):
    with pytest.raises(ScorestreamError, match="mixes time zones"):
        Desk(tmp_path, DEFINITIONS.replace("[[callers]]", "[[in_lima]]"))


def test_records_and_why(desk):
    month = ("--frequency", "monthly", "--timezone", "America/Lima", "--period", "2024-01", "--format", "csv")
    listed = desk.cli("records", "cost", *month, "--field", "at", "--top", "2").stdout.splitlines()
    assert listed[1:] == ["4,2024-01-31T22:00:00-05:00,9", "2,2024-01-06T07:00:00-05:00,5"]
    moved = desk.cli("records", "cost", *month, "--compare", "2024-02", "--field", "id", "--top", "1").stdout
    assert moved.splitlines()[1:] == ["moved_out,4,9,"]
    assert desk.cli("why", "cost", *month).stdout.splitlines()[1] == "team,a,0,10,10"


def test_a_period_that_is_too_long_points_to_its_frequency(desk):
    assert "give the frequency 'quarterly'" in desk.refusal("records", "cost", "--period", "2024-Q1")


def test_ranking(desk):
    teams = ("cost", "--by", "team", *BY_MONTH)
    assert desk.csv(*teams, "--top", "1") == ["2024-01-01,b,5,final", "2024-02-01,a,9,final"]
    assert [line[11] for line in desk.csv(*teams, "--sort", "highest")] == ["b", "c", "a", "a"]
    assert [line[11] for line in desk.csv(*teams, "--sort", "lowest", "--top", "2")] == ["a", "b", "a"]
    assert desk.csv("cost", "--from", "2024-01", "--to", "2024-02", "--top", "2") == [
        "2024-01-06,10,final",
        "2024-02-01,9,final",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("cost", "--frequency", "montly"), "did you mean 'monthly'"),
        (("cost", "--timezone", "../Lima"), "unknown time zone"),
        (("staff", "--frequency", "monthly"), "are entered daily"),
        (("smooth", "--frequency", "monthly"), "does not apply to monthly scores"),
    ],
)
def test_what_cannot_be_read(desk, arguments, words):
    assert words in desk.refusal("scores", *arguments)


def test_imported_scores_are_not_passed_over(desk_of):
    desk = desk_of(DEFINITIONS, RECORDS)
    assert desk.cli("enter", "cost", "--period", "2023-12-24", "--value", "7").code == 0
    assert desk.csv("cost", *BY_MONTH[:2], "--from", "2023-12", "--to", "2024-01") == [
        "2023-12-01,,withheld",
        "2024-01-01,11,final",
    ]


def test_python_the_api_and_the_pages(desk):
    asked = {"frequency": "monthly", "timezone": "America/Lima", "by": "team", "top": 1}
    frame = scorestream.read_scores("cost", first="2024-01", last="2024-01", store=desk.url, **asked)
    assert frame.select("team", "value").rows() == [("a", 10)]
    with client_of(desk) as client:
        answer = client.get("/api/indicators/cost/scores", params=asked | {"from": "2024-01", "to": "2024-01"})
        assert [(row["start"], row["value"]) for row in answer.json()["rows"]] == [("2024-01-01T05:00:00Z", 10)]
        listed = client.get("/api/indicators/cost/records?period=2024-01&frequency=monthly")
        assert listed.json()["total"] == 3
        assert "12,345" in client.get("/indicators/cost").text
        page = client.get("/indicators/cost?frequency=monthly&period=2024-01&view=records").text
    assert page.index("pick-frequency") < page.index("pick-series")
    assert "3 records" in page
    assert "records?frequency=monthly" in page
    assert "12,345" not in page  # a day's target says nothing about a month
