"""The corners of the rules that generated histories do not reach."""

import pytest

from tests.support.desk import Desk

CHANGES = {"changes_of": "grp", "where": None}
LOGS = pytest.mark.parametrize(("one", "other"), [(0, 1), (1, 0)])


@LOGS
def test_a_deletion_follows_a_creation_that_it_ties_with_in_another_log(tickets, one, other):
    t = tickets()
    t.send("d", 1, 1, log=one)
    t.send("c", 1, 1, log=other)
    assert t.days(1) == [0]


@LOGS
def test_a_copy_in_another_log_does_not_revive_a_buried_version(tickets, one, other):
    t = tickets()
    t.send("u", 1, 1, log=one)
    t.send(None, 2, 1, log=one)
    t.send("u", 1, 1, log=other)
    assert t.days() == [1, 0, 0]


def test_a_tombstone_ends_nothing_that_follows_it_or_lies_in_another_log(tickets):
    t = tickets({"partial_updates": True})
    t.send("c", 1, 1, grp="A")
    t.send(None, 3, 1)
    t.send("u", 2, 1)
    t.send("c", 1, 2, grp="B")
    t.send("u", 2, 2, log=1)
    t.send(None, 3, 2)
    assert t.groups(4) == {None: 1, "B": 1}


@pytest.mark.parametrize("table", [{}, {"sequence": "count"}])
def test_a_table_that_is_refilled_in_the_instant_of_its_truncate(tickets, table):
    t = tickets(table)
    t.send("c", 1, 1, grp="old", count=0)
    t.send("c", 2, 2, grp="old", count=0, log=1)
    t.send("t", 2, log=1)
    for log in range(3):
        t.send("c", 2, 3 + log, grp="new", count=0, log=log)
    t.send("u", 2, 1, grp="old", count=1)
    assert t.groups(2) == {"new": 3}


def test_a_redelivered_run_from_one_instant_is_counted_once(tickets):
    t = tickets(source=CHANGES)
    for group in "ABCABC":
        t.send("u", 1, 1, grp=group)
    assert t.groups(1) == {"A": 1, "B": 1, "C": 1}


def test_a_field_left_out_is_not_a_copy_of_one_emptied(tickets):
    t = tickets({"partial_updates": True}, CHANGES)
    t.send("c", 1, 1, grp="A")
    t.send("u", 2, 1, grp=None)
    t.send("u", 2, 1)
    assert t.groups(2) == {None: 1}


def test_a_date_of_creation_is_not_shifted_by_the_zone(tickets):
    t = tickets({"created_at": "day", "fields": {"day": "date"}}, timezone="America/New_York", day_starts_at="07:00")
    t.send("u", 5, 1, day="2024-03-02")
    assert t.days() == [0, 1, 1]


@pytest.mark.parametrize(
    ("kind", "key", "spelled"),
    [("decimal", "7.50", "7.5"), ("integer", "007", 7), ("datetime", "2024-03-01 10:00:00", "2024-03-01T11:00+01:00")],
)
def test_a_reference_finds_a_key_of_any_type(tickets, kind, key, spelled):
    table = {"fields": {"link": kind}, "references": {"other": {"table": "other", "field": "link"}}}
    other = {"key": "id", "envelope": "debezium", "fields": {"id": kind}}
    t = tickets(table, tables={"other": other}, by="other.name")
    t.send("c", 1, 1, link=spelled)
    t.score()
    t.send("c", 2, key, table="other", name="found")
    assert (t.groups(1), t.groups(2)) == ({None: 1}, {"found": 1})


def test_an_empty_text_is_not_a_distinct_value(tickets):
    t = tickets(indicator={"aggregate": "count_distinct", "value": "replace(grp, 'x', '')"})
    t.send("c", 1, 1, grp="x")
    t.send("c", 2, 2, grp="y")
    assert t.days(2) == [0, 1]


def test_a_partial_update_inherits_that_a_field_was_not_kept(tmp_path):
    definitions = """
        tables: {ticket: {key: id, updated_at: at, partial_updates: true, archive: false}}
        sources: {all: {table: ticket, where: "%s"}}
        indicators: {score: {source: all}}
    """
    with Desk(tmp_path, definitions % "id IS NOT NULL") as desk:
        desk.collect([{"id": 1, "at": "2024-03-01", "state": "open"}])
        desk.define(definitions % "state = 'open'")
        desk.collect([{"id": 1, "at": "2024-03-02"}, {"id": 1, "at": "2024-03-03", "state": "open"}])
        statuses = [status for *_, status in desk.rows("score", "2024-03-01", "2024-03-03")]
    assert statuses == ["withheld", "withheld", "final"]


@pytest.mark.parametrize(("source", "expected"), [({}, [1, 1, 0]), (CHANGES, [1, 0, 0])])
def test_a_redelivered_tombstone_starts_no_new_life(tickets, source, expected):
    t = tickets({"partial_updates": True}, source, {"where": "grp = 'A'"})
    t.send("c", 1, 1, grp="A")
    for _ in range(2):
        t.send("u", 2, 1)
        t.send(None, 3, 1)
    assert t.days() == expected


def test_the_earliest_version_is_the_first_of_those_that_tie(tickets):
    t = tickets({"created_at": "opened"})
    for group in "ABA":
        t.send("u", 2, 1, grp=group, opened="2024-03-01T00:00:00")
    t.send("c", 5, 2)
    t.send(None, 5, 2)
    assert t.groups(1) == {"A": 1}


def test_a_duration_is_an_element_in_seconds(tickets):
    t = tickets(by="closed - opened")
    t.send("c", 1, 1, opened="2024-03-02T00:00:00", closed="2024-03-02T00:01:30")
    assert t.groups(1) == {"90": 1}
