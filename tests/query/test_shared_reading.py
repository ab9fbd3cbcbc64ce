"""A reader that asks many questions goes through a table seldom, and gets the answers of one that does so for each."""

import pytest

from scorestream.clock import DAY
from scorestream.pipeline.materialize.closing import close
from scorestream.query import candidates
from scorestream.query.cache import Cache
from scorestream.query.query import Query
from scorestream.query.records.lists import RecordPage, record_lists
from scorestream.query.records.why import why
from scorestream.query.rows import rows
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.query.variants import varied
from scorestream.runtime.operations.undo import set_undone
from scorestream.storage.lsm.tree import state_folder

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: at, fields: {due: datetime}, keep: [user]}
sources:
  open: {table: ticket, where: state = 'open'}
breakdowns: {team: {value: team}, user: {value: user}}
indicators:
  overdue: {source: open, where: due < as_of, breakdowns: [team]}
  users: {source: open, aggregate: count_distinct, value: user, breakdowns: [team]}
"""
TICKETS = """
id,at,state,due,team,user
1,2024-04-10 10:00,open,2024-04-20 10:00,a,ann
1,2024-06-02 10:00,closed,2024-04-20 10:00,a,ann
2,2024-05-10 10:00,open,2024-06-10 10:00,b,bob
3,2024-05-11 10:00,open,2024-06-20 10:00,b,eve
4,2024-05-12 10:00,closed,2024-05-13 10:00,a,ann
"""
HEADER = "id,at,state,due,team,user\n"


@pytest.fixture
def desk(desk_of, monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_CHANGED", 0)
    monkeypatch.setattr(candidates, "_LEAST_SAVED", 0)
    return desk_of(DEFINITIONS, TICKETS, now="2024-06-15T12:00")


@pytest.fixture
def passes(monkeypatch):
    """The windows for which all of a table's records were read."""
    found, kept_versions = [], Snapshot.kept_versions

    def noted(snapshot, plan, window, records=None):
        found.extend([window] if records is None else [])
        return kept_versions(snapshot, plan, window, records)

    monkeypatch.setattr(Snapshot, "kept_versions", noted)
    return found


def by_month(reader, shares):
    with reader.snapshot() as served:
        served.shares_deltas = shares
        snapshot, found = varied(served, "overdue", "monthly"), []
        june = periods_of(snapshot.definitions, "overdue").holding(snapshot.now)
        for name in ("overdue", "users"):
            query = Query(name, range(june, june + 1))
            found.append([row.value for row in rows(snapshot, Query(name, range(june - 2, june + 1)))])
            found.append(record_lists(snapshot, query)[0].rows["id"].to_list())
            found.append(why(snapshot, query, june - 1).contributions)
        return found


def test_another_frequency_takes_one_pass_through_later_changes(desk, passes):
    assert by_month(desk.reader, True)[:2] == [[1, 1, 1], ["2"]]
    desk.collect(HEADER + "4,2024-06-14 10:00,open,2024-05-13 10:00,a,ann\n5,2024-04-01,open,2024-04-02,c,kim\n")
    desk.reader.cache = Cache()  # as when other results have taken its room
    before, found = len(passes), by_month(desk.reader, True)
    assert len(passes) == before
    assert found[:2] == [[2, 2, 3], ["2", "4", "5"]]
    assert found == by_month(Reader(desk.store, desk.reader.clock), False)
    assert len(passes) > before


def test_the_index_of_another_frequency_is_not_saved(desk):
    def indexes():
        return set(state_folder(desk.store).rglob("periods-*"))

    before = indexes()
    by_month(desk.reader, True)
    assert indexes() == before


def test_a_breakdown_that_is_not_stored_reads_only_the_records_that_may_count(desk, passes):
    with desk.reader.snapshot() as snapshot:
        yesterday = periods_of(snapshot.definitions, "overdue").holding(snapshot.now) - 1
        found = rows(snapshot, Query("overdue", range(yesterday, yesterday + 1), ("user",)))
    assert [(row.elements[0].value, row.value) for row in found] == [("bob", 1)]
    assert not passes


def test_a_list_is_read_once_for_its_pages_and_follows_changes_and_the_clock(desk, passes):
    def listed(back, offset=0):
        with desk.reader.snapshot() as served:
            snapshot = varied(served, "overdue", "monthly")
            month = periods_of(snapshot.definitions, "overdue").holding(snapshot.now) - back
            (found,) = record_lists(snapshot, Query("overdue", range(month, month + 1)), RecordPage(offset))
            return found.rows["id"].to_list()

    assert (listed(1), listed(0)) == (["1"], ["2"])
    before = len(passes)
    assert listed(1, offset=1) == []
    assert len(passes) == before
    desk.now += 10 * DAY
    assert listed(0) == ["2", "3"]
    desk.collect(HEADER + "5,2024-04-01,open,2024-04-02,c,kim\n")
    assert listed(1) == ["1", "5"]


def test_closed_periods_of_a_rebuilt_table_are_shared_too(desk):
    close(desk.reader, "2024-05", "ann")
    desk.collect(HEADER + "5,2024-04-01,open,2024-04-02,c,kim\n2,2024-05-20,closed,2024-06-10 10:00,b,bob\n")
    desk.collect(HEADER + "6,2024-06-03,open,2024-06-04,c,kim\n")
    set_undone(desk.store, desk.clock, 3, True)
    found = by_month(desk.reader, True)
    assert (found[0], found[3]) == ([1, 1, 1], [1, 3, 2])
    assert found == by_month(Reader(desk.store, desk.clock), False)


def test_expected_sources_share_a_pass_if_they_read_their_table_alike(desk_of, passes):
    sources = """
  late: {table: ticket, where: due < period_end}
  moves: {table: ticket, changes_of: state}
breakdowns:"""
    indicators = "  late: {source: late}\n  moves: {source: moves}\n"
    desk = desk_of(DEFINITIONS.replace("\nbreakdowns:", sources) + indicators, TICKETS, now="2024-06-15T12:00")

    def answers(reader, shares):
        with reader.snapshot() as served:
            served.shares_deltas, served.expected_sources = shares, ("open", "late", "moves")
            snapshot = varied(served, "late", "monthly")
            june = periods_of(snapshot.definitions, "late").holding(snapshot.now)
            return [rows(snapshot, Query(name, range(june - 2, june))) for name in ("late", "users", "moves")]

    passes.clear()
    answers(desk.reader, True)
    desk.collect(HEADER + "5,2024-04-01,open,2024-04-02,c,kim\n2,2024-05-20,closed,2024-05-10 10:00,b,bob\n")
    found = answers(desk.reader, True)
    assert len(passes) == 2
    assert found == answers(Reader(desk.store, desk.clock), False)
