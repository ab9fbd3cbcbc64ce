import orjson
import pytest

from scorestream.query.parsing import parse_period_query
from scorestream.query.records.why import why
from tests.support.desk import Desk

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at, fields: {cost: integer}}}
sources: {open: {table: ticket, where: state = 'open'}}
breakdowns:
  team: {value: team, labels: {a: Apps}}
  ticket: {value: id, max_breakdown_elements: 3}
indicators:
  open: {source: open, breakdowns: [team, ticket]}
  cost: {source: open, aggregate: sum, value: cost, breakdowns: [team]}
  mean: {source: open, aggregate: average, value: cost, breakdowns: [team]}
  most: {source: open, aggregate: max, value: cost, breakdowns: [team]}
  ratio: {formula: "[[cost]] / [[open]]"}
"""
TICKETS = """
id,at,state,team,cost
1,2024-05-01,open,a,10
2,2024-05-01,open,b,20
3,2024-05-01,open,c,30
2,2024-05-02,closed,b,20
4,2024-05-02,open,a,90
5,2024-05-02,open,a,50
6,2024-05-02,open,,20
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("why"), DEFINITIONS) as desk:
        desk.collect(TICKETS)
        yield desk


def explained(desk, indicator, period="2024-05-02"):
    with desk.reader.snapshot() as snapshot:
        query = parse_period_query(snapshot, indicator, period)
        return why(snapshot, query, query.window.start - 1)


@pytest.mark.parametrize(
    ("indicator", "change", "expected"),
    [
        ("open", 2, {"Apps": 2, "b": -1, "Unmatched": 1}),
        ("cost", 140, {"Apps": 140, "b": -20, "Unmatched": 20}),
        ("mean", 20, {"Apps": 18 + 10 / 3, "c": 2 - 10 / 3}),
    ],
)
def test_the_change_is_divided_among_the_elements(desk, indicator, change, expected):
    found = explained(desk, indicator)
    shares = {one.element.label: one.contribution for one in found.contributions}
    assert (found.change, found.additive, list(shares)) == (change, True, list(expected))
    assert shares == pytest.approx(expected)
    assert sum(shares.values()) == pytest.approx(change)


@pytest.mark.parametrize(("indicator", "change"), [("most", 60), ("ratio", 20)])
def test_otherwise_an_element_is_left_out(desk, indicator, change):
    found = explained(desk, indicator)
    first = found.contributions[0]
    assert (found.change, found.additive, first.element.value, first.contribution) == (change, False, "a", change)


def test_a_withheld_breakdown_is_named(desk):
    assert "max_breakdown_elements" in explained(desk, "open").skipped["ticket"]


def test_without_an_earlier_value_there_are_only_records(desk):
    found = explained(desk, "mean", "2024-05-01")
    assert (found.change, found.contributions, found.records[0].counts["moved_in"]) == (None, [], 3)


def test_the_command(desk, cli):
    arguments = ("why", "cost", "--period", "2024-05-02", "--top", 1)
    found = orjson.loads(cli(*arguments, "--format", "json", env=desk.env).stdout)
    assert found["contributions"] == [
        {"breakdown": "team", "element": "Apps", "before": 10, "after": 150, "contribution": 140}
    ]
    assert [(row["movement"], row["id"]) for row in found["records"][0]["rows"]] == [
        ("moved_in", "4"),
        ("moved_out", "2"),
    ]
    assert "moved_out" in cli(*arguments, env=desk.env).stdout
