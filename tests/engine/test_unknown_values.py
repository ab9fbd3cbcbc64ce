"""A value that cannot be read keeps the earlier one, and makes estimates of just the scores that it may bear on."""

from datetime import date

import pytest

from scorestream.connectors.formats.faults import unknown_creation_note
from scorestream.query.notes import notes
from scorestream.query.query import Query
from scorestream.query.rows import rows
from scorestream.query.scores import window_of
from tests.support.desk import Desk

DEFINITIONS = """
    tables:
      ticket:
        key: id
        updated_at: at
        domain: firm
        fields: {cost: decimal, owner: integer}
        references: {user: {table: user, field: owner}}
      user: {key: id, updated_at: at, fields: {id: integer, level: integer}}
    sources:
      all: {table: ticket}
      dear: {table: ticket, where: state = 'open' AND cost > 5}
      costs: {table: ticket, changes_of: cost}
    breakdowns: {cost: {value: cost}, level: {value: user.level}}
    indicators:
      tickets: {source: all, breakdowns: [cost, level]}
      cost: {source: all, aggregate: sum, value: cost}
      open_cost: {source: all, aggregate: sum, value: cost, where: NOT state <> 'open'}
      dear: {source: dear}
      repriced: {source: costs}
      held: {source: costs, aggregate: sum, value: "hours_between(previous_changed_at, changed_at)"}
      each: {formula: "[[cost]] / [[tickets]]"}
      mixed: {formula: "[[cost]] + [[open_cost]] + [[levels]]"}
      levels: {source: all, aggregate: sum, value: user.level}
      week: {formula: "[[cost / 7d running SUM]]"}
"""
HEADER = "id,at,state,cost,owner,firm\n"
FIRST = HEADER + "1,2024-03-01,open,1,7,x\n2,2024-03-01,open,9,7,y\n"
ONE = "'cost' is unknown for 1 record"


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect("id,at,level\n7,2024-01-01,1\n", "user")
        desk.collect(FIRST)
        yield desk


def read(desk, indicator, day=2, **more):
    with desk.reader.snapshot() as snapshot:
        window = window_of(snapshot, indicator, date(2024, 3, day), date(2024, 3, day))
        found = rows(snapshot, Query(indicator, window, **more))
    assert all((row.status == "estimated") == bool(row.reason) for row in found)
    return [(row.value, row.reason) for row in found]


def test_only_the_scores_that_read_it_are_estimates_until_it_is_known_again(desk):
    desk.collect(HEADER + "1,2024-03-02,closed,n/a,7,x\n1,2024-03-03,closed,2,7,x\n")
    assert [read(desk, "cost", day) for day in (1, 2, 3)] == [[(10, None)], [(10, ONE)], [(11, None)]]
    assert read(desk, "tickets") == [(2, None)]
    assert read(desk, "tickets", by=("cost",)) == [(1, ONE), (1, ONE)]
    assert read(desk, "each") == [(5, ONE)]
    assert read(desk, "week", 3) == [(31, ONE)]


def test_a_record_that_the_conditions_rule_out_does_not_bear_on_it(desk):
    desk.collect(HEADER + "1,2024-03-02,closed,n/a,7,x\n1,2024-03-03,open,n/a,7,x\n")
    assert read(desk, "dear") + read(desk, "open_cost") == [(1, None), (9, None)]
    assert read(desk, "dear", 3) + read(desk, "open_cost", 3) == [(1, ONE), (10, ONE)]


def test_a_reader_of_another_domain_is_not_told(desk):
    desk.collect(HEADER + "1,2024-03-02,open,n/a,7,x\n")
    assert [read(desk, "cost", domain=(name,)) for name in "xy"] == [[(1, ONE)], [(9, None)]]


def test_a_column_that_a_later_export_lacks(desk):
    desk.collect("id,at,state,owner,firm\n1,2024-03-02,open,7,x\n2,2024-03-02,open,7,y\n3,2024-03-02,open,7,y\n")
    assert read(desk, "cost") == [(10, "'cost' is unknown for 2 records")]


def test_a_creation_is_no_partial_update_and_may_not_lack_a_field(tickets):
    feed = tickets({"partial_updates": True}, {"where": None}, {"aggregate": "sum", "value": "cost"})
    after = {
        "field": "after",
        "type": "struct",
        "fields": [{"field": name, "type": "string"} for name in ("id", "grp")],
    }
    feed.send("c", 1, 1, cost=3)
    for op, day in (("u", 2), ("c", 3)):
        for id in (1, 2):  # the second never had a cost
            feed.send(op, day, id, grp="a", schema={"type": "struct", "fields": [after]})
    feed.score()
    assert read(feed.desk, "score") + read(feed.desk, "score", 3) == [(3, None), (3, ONE)]


def test_behind_a_reference_and_in_the_referring_field(desk):
    desk.collect(HEADER + "1,2024-03-02,open,1,nobody,x\n")
    desk.collect("id,at,level\n7,2024-03-03,high\n", "user")
    assert read(desk, "tickets", by=("level",)) == [(2, "'user.level' is unknown for 1 record")]
    assert read(desk, "tickets", 3, by=("level",)) == [(2, "'user.level' is unknown for 2 records")]


def test_a_formula_gives_each_reason_of_its_components_once(desk):
    desk.collect(HEADER + "1,2024-03-02,open,n/a,nobody,x\n")
    assert read(desk, "mixed") == [(22, f"{ONE}; 'user.level' is unknown for 1 record")]


def test_an_event_may_be_missed_while_its_field_is_unknown(desk):
    desk.collect(HEADER + "".join(f"1,2024-03-0{day},open,{cost},7,x\n" for day, cost in ((2, "?"), (3, 1), (4, 2))))
    one = "'cost' is unknown for 1 event"
    assert [read(desk, "repriced", day) for day in (2, 3, 4)] == [[(0, one)], [(0, one)], [(1, None)]]


def test_the_reason_counts_events_where_the_score_does(desk):
    desk.collect(HEADER + "1,2024-03-02 09:00,open,?,7,x\n1,2024-03-02 10:00,closed,?,7,x\n")
    assert read(desk, "repriced") == [(0, "'cost' is unknown for 2 events")]


def test_a_period_that_is_not_stored_yet_has_the_reason_too(tickets):
    feed = tickets(source={"where": "cost > 5 AND floor(days_between(opened, as_of)) * cost >= 0"})
    feed.send("c", "2024-08-01", 1, opened="2024-03-01", cost="n/a")
    feed.score()
    with feed.desk.reader.snapshot() as snapshot:
        window = window_of(snapshot, "score", date(2024, 8, 2), date(2024, 8, 2))
        assert [(row.status, row.reason) for row in rows(snapshot, Query("score", window))] == [("live", ONE)]


def test_the_time_of_the_event_before_is_unknown_if_a_bad_value_may_hide_one(desk):
    changes = ((2, "n/a"), (3, 1), (4, 2), (5, 3))
    desk.collect(HEADER + "".join(f"1,2024-03-0{day},open,{cost},7,x\n" for day, cost in changes))
    assert read(desk, "held", 4) == [(72, "'previous_changed_at' is unknown for 1 event")]
    assert (read(desk, "repriced", 4), read(desk, "held", 5)) == ([(1, None)], [(24, None)])


def test_a_bad_creation_time_gets_a_note_and_a_later_version_can_give_it(tickets):
    feed = tickets({"created_at": "opened"})
    feed.send("c", 3, 1, opened="n/a")
    assert feed.days() == [0, 0, 1]
    with feed.desk.reader.snapshot() as snapshot:
        assert notes(snapshot, "score") == [f"note on table 'ticket': {unknown_creation_note('opened')}"]
    feed.send("u", 4, 1, opened="2024-03-02 10:00")
    assert feed.days() == [0, 1, 1]


def test_a_column_that_a_later_file_renames_is_unknown(desk):
    desk.collect(HEADER.replace("cost", "costs") + "1,2024-03-02,closed,5,7,x\n")
    assert (read(desk, "cost"), read(desk, "open_cost")) == ([(10, ONE)], [(9, None)])


def test_a_split_is_an_estimate_while_an_unknown_value_may_decide_its_elements(tmp_path):
    seniors = "{value: owner, elements_from: {table: user, where: level > 0 AND name <> 'gone'}}"
    with Desk(tmp_path, DEFINITIONS.replace("{value: user.level}", seniors)) as desk:
        desk.collect("id,at,level,name\n7,2024-01-01,1,Ann\n7,2024-04-01,high,Ann\n8,2024-01-01,low,gone\n", "user")
        desk.collect(FIRST)
        assert read(desk, "tickets", by=("level",)) == [(2, "'user.level' is unknown for 1 record")]
        assert read(desk, "tickets") == [(2, None)]
        desk.collect("id,at,level,name\n7,2024-04-02,2,Ann\n", "user")
        assert read(desk, "tickets", by=("level",)) == [(2, None)]
