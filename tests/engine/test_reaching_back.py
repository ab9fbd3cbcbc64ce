"""Milestones and undated records: where a version counts before its own time."""

from datetime import date

import pytest

from scorestream.clock import DAY
from scorestream.engine.projection import milestones_of
from scorestream.model.definitions.load import loads
from scorestream.query.query import Query
from scorestream.query.records.lists import record_lists
from scorestream.query.scores import window_of
from tests.support.desk import Desk

RESOLVED = "closed >= period_start AND closed < period_end"


def listed(desk, indicator, day):
    with desk.reader.snapshot() as snapshot:
        window = window_of(snapshot, indicator, date.fromisoformat(day), date.fromisoformat(day))
        return record_lists(snapshot, Query(indicator, window))[0].rows["id"].to_list()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("a >= period_start AND a < period_end", ("a",)),
        (
            "coalesce(a, b) BETWEEN period_start AND period_end AND made >= period_start AND made < period_end",
            ("a", "b"),
        ),
        ("period_start <= day AND NOT day >= period_end", ("day",)),
        ("date_trunc('day', a) = period_start OR (b >= period_start AND b < period_end)", ("a", "b")),
        ("parent.b >= period_start AND parent.b < period_end", ("b",)),
        ("a >= period_start OR a < period_end", ()),
        ("a < period_end AND (b IS NULL OR b >= period_end)", ()),
    ],
)
def test_the_default_milestones(where, expected):
    definitions = loads(f"""
        tables:
          t: {{key: id, created_at: made, fields: {{a: datetime, b: datetime, day: date}},
               references: {{parent: {{table: t, field: up}}}}}}
        sources: {{s: {{table: t, where: "{where}"}}}}
    """)
    assert milestones_of(definitions, "t") == expected


@pytest.mark.parametrize(("table", "expected"), [({}, {"network": 1}), ({"milestones": []}, {})])
def test_a_version_reaches_back_to_its_milestone(tickets, table, expected):
    feed = tickets(table, {"where": RESOLVED})
    feed.send("c", 1, 1, grp="desk")
    feed.score()
    feed.send("u", 5, 1, grp="network", closed="2024-03-03 10:00")
    assert feed.groups(3) == expected
    assert len(listed(feed.desk, "score", "2024-03-03")) == len(expected)


def test_what_was_observed_stays_though_it_arrives_later(tickets):
    feed = tickets(source={"where": RESOLVED})
    feed.send("c", 1, 1, grp="desk")
    feed.send("u", 5, 1, grp="network", closed="2024-03-03 10:00")
    assert feed.groups(3) == {"network": 1}
    feed.send("u", 4, 1, grp="field")
    assert feed.groups(3) == {"desk": 1}


def test_a_value_that_reaches_back_is_known_where_it_could_not_be_read(tickets):
    feed = tickets(source={"where": RESOLVED})
    feed.send("c", 1, 1)
    feed.send("u", 3, 1, closed="n/a")
    feed.send("u", 5, 1, closed="2024-03-03 10:00")
    feed.score()
    assert feed.desk.rows("score", "2024-03-03", "2024-03-04") == [
        ("2024-03-03", 1, "final"),
        ("2024-03-04", 0, "final"),
    ]


def test_each_resolution_counts_on_its_day_but_an_earlier_value_rewrites_nothing(tickets):
    feed = tickets(source={"where": RESOLVED})
    for day, closed in ((3, 2), (6, 5), (8, 4)):
        feed.send("u", day, 1, closed=f"2024-03-0{closed} 10:00")
    assert feed.days(6) == [0, 1, 0, 0, 1, 0]


def test_nothing_reaches_back_before_the_creation_or_past_a_deletion(tickets):
    feed = tickets({"milestones": ["closed"], "created_at": "opened"}, {"where": None})
    feed.send("c", 4, 1, opened="2024-03-03", closed="2024-03-01")
    feed.send("c", 1, 2)
    feed.send("d", 2, 2)
    feed.send("c", 5, 2, closed="2024-03-01")
    assert feed.days(5) == [1, 0, 1, 1, 2]


UNDATED = """
    tables: {line: {key: id, fields: {placed: datetime}}}
    sources:
      lines: {table: line}
      placed: {table: line, where: placed >= period_start AND placed < period_end}
      aged: {table: line}
    breakdowns: {age: {value: "floor(days_between(placed, period_end))"}}
    indicators:
      lines: {source: lines}
      placed: {source: placed}
      also_placed: {source: lines, where: placed >= period_start AND placed < period_end}
      aged: {source: aged, breakdowns: [age]}
      aged_and_placed: {source: aged, where: placed >= period_start AND placed < period_end}
"""


@pytest.mark.parametrize("milestones", ["", ", milestones: []"])
def test_only_the_first_load_is_taken_to_have_been_there_unless_times_decide(tmp_path, milestones):
    with Desk(tmp_path, UNDATED.replace("key: id", "key: id" + milestones), now="2024-03-10T12:00") as desk:
        desk.collect("id,placed\n1,2024-03-05\n")
        desk.now += 2 * DAY
        desk.collect("id,placed\n1,2024-03-05\n2,2024-03-05\n")
        for name in ("lines", "aged"):
            assert desk.rows(name, "2024-03-01") == [("2024-03-01", 1, "estimated")]
            assert desk.rows(name, "2024-03-10") == [("2024-03-10", 1 if milestones else 2, "final")]
            assert listed(desk, name, "2024-03-01") == ["1"]
        for name in ("placed", "also_placed", "aged_and_placed"):
            assert desk.rows(name, "2024-03-04", "2024-03-05") == [
                ("2024-03-04", 0, "final"),
                ("2024-03-05", 2, "final"),
            ]
            assert listed(desk, name, "2024-03-05") == ["1", "2"]


def test_the_start_follows_the_first_snapshot_of_a_record_without_history(tickets):
    feed = tickets(source={"where": "grp = 'open'"})

    def rows():
        feed.score()
        return [(value, status[0]) for _, value, status in feed.desk.rows("score", "2024-03-01", "2024-03-04")]

    feed.send("r", 4, 1, grp="open")
    assert rows() == [(1, "e"), (1, "e"), (1, "e"), (1, "f")]
    feed.send("r", 2, 2, grp="open", log=1)
    assert rows() == [(1, "e"), (1, "f"), (1, "f"), (2, "f")]
    for key in (1, 2):
        feed.send("c", 1, key, grp="open", log=2)
    assert rows() == [(2, "f")] * 4


def test_a_condition_on_an_undated_reference_is_estimated_and_a_breakdown_is_not(tmp_path):
    definitions = """
        tables:
          sale: {key: id, updated_at: at, references: {buyer: {table: customer, field: customer}}}
          customer: {key: id}
        sources: {sales: {table: sale}}
        breakdowns: {region: {value: buyer.region}}
        indicators: {sales: {source: sales, breakdowns: [region]}, north: {source: sales, where: buyer.region = 'N'}}
    """
    with Desk(tmp_path, definitions) as desk:
        desk.collect("id,at,customer\n1,2024-03-01,c\n")
        desk.collect("id,region\nc,N\n", "customer")
        assert desk.rows("sales", "2024-03-01", by=["region"]) == [("2024-03-01", "N", 1, "final")]
        assert desk.rows("north", "2024-03-01") == [("2024-03-01", 1, "estimated")]


def test_a_record_counts_once_though_an_early_tombstone_lets_a_later_life_reach_back(tickets):
    feed = tickets({"milestones": ["closed"]}, {"where": None})
    feed.send("c", 1, 1, log=1)
    feed.send("u", 5, 1)
    feed.send(None, 2, 1)
    feed.send("c", 6, 1, closed="2024-03-03T12:00")
    assert feed.days(7) == [1] * 7
