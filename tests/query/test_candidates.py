"""A reader that is kept gives live scores from few records, and they are those of the whole table."""

import shutil

import polars as pl
import pytest

from scorestream.clock import HOUR
from scorestream.query import candidates
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Reader
from scorestream.storage.lsm.tree import state_folder
from scorestream.storage.sharding import numbers_of

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: at, fields: {due: datetime}, references: {owner: {table: user, field: user}}}
  user: {key: id, updated_at: at}
sources:
  overdue: {table: ticket, where: state = 'open' AND due < as_of AND owner.team = 'a'}
  either: {table: ticket, where: state = 'open' OR due < as_of}
indicators: {overdue: {source: overdue}, either: {source: either}}
"""
TICKETS = """
id,at,state,due,user
1,2024-05-30 10:00,open,2024-05-31 10:00,ann
2,2024-05-30 10:00,open,2024-06-01 13:00,ann
3,2024-05-30 10:00,closed,2024-05-31 10:00,ann
4,2024-05-30 10:00,open,2024-05-31 10:00,bob
"""
CLOSING = "id,at,state,due,user\n1,2024-06-01 11:00,closed,2024-05-31 10:00,ann\n"


@pytest.fixture(autouse=True)
def index_in_files(monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_CHANGED", 0)
    monkeypatch.setattr(candidates, "_LEAST_SAVED", 0)


def desk_at_noon(desk_of):
    desk = desk_of(DEFINITIONS, TICKETS, now="2024-06-01T12:00")
    desk.collect("id,at,team\nann,2024-01-01,a\nbob,2024-01-01,b\n", "user")
    return desk


def keys(snapshot, source):
    today = periods_of(snapshot.definitions, source).holding(snapshot.now)
    found = candidates.candidates(snapshot, source, range(today, today + 1))
    return "".join(key for key in "12345" if numbers_of(pl.Series([key]))[0] in found)


def keys_now(reader):
    with reader.snapshot() as snapshot:
        return keys(snapshot, "overdue")


def test_they_follow_the_clock_the_records_and_their_references(desk_of):
    desk = desk_at_noon(desk_of)
    seen = desk.values("overdue", "2024-06-01")
    with desk.reader.snapshot() as snapshot:
        assert (keys(snapshot, "overdue"), keys(snapshot, "either")) == ("124", "1234")
    desk.now += 2 * HOUR
    seen += desk.values("overdue", "2024-06-01")
    for table, records in (
        ("ticket", "id,at,state,due,user\n3,2024-06-01 13:30,open,2024-05-31 10:00,ann\n"),
        ("user", "id,at,team\nbob,2024-06-01 13:30,a\n"),
        ("ticket", "id,at,state,due,user\n1,2024-06-01 13:30,closed,2024-05-31 10:00,ann\n"),
    ):
        desk.collect(records, table)
        seen += desk.values("overdue", "2024-06-01")
    assert seen == [1, 2, 3, 4, 3]


@pytest.mark.parametrize("shared", ["reader", "folder"])
def test_an_earlier_snapshot_uses_a_later_index_and_misses_nothing(desk_of, shared):
    desk = desk_at_noon(desk_of)
    with desk.reader.snapshot() as earlier:
        desk.collect(CLOSING)
        assert keys_now(desk.reader if shared == "reader" else Reader(desk.store, desk.clock)) == "24"
        desk.reader.state_stores.keep_only([])
        saved = [*state_folder(desk.store).rglob("periods-*")]
        assert keys(earlier, "overdue") == "124"
        assert saved == [*state_folder(desk.store).rglob("periods-*")]


def test_an_index_from_before_a_restore_is_not_used(desk_of):
    desk = desk_at_noon(desk_of)
    desk.store.empty_log()
    shutil.copy(desk.store.place, desk.folder / "backup")
    desk.collect(CLOSING)
    assert keys_now(desk.reader) == "24"
    desk.store.close()
    shutil.copy(desk.folder / "backup", desk.store.place)
    desk.collect(CLOSING.replace("\n1,", "\n2,"))
    assert keys_now(desk.reader) == "14"


def test_an_index_that_is_damaged_while_in_use_is_made_again(desk_of):
    desk = desk_at_noon(desk_of)
    assert keys_now(desk.reader) == "124"
    paths = [*state_folder(desk.store).rglob("periods-*")]
    assert paths
    for path in paths:
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
    assert keys_now(desk.reader) == "124"
