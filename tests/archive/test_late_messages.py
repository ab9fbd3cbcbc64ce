"""Loads and messages give the same scores in whichever order they arrive."""

import orjson
import pytest

from scorestream.pipeline.rebuild.adoption import follow_loads
from scorestream.pipeline.steps import catch_up
from scorestream.runtime.operations.load import load_files
from scorestream.storage import inputs
from tests.support.desk import Desk, instant
from tests.support.oracle_trial import Feed

DEFINITIONS = """
tables: {t: {key: id, fields: {cost: integer}%s}}
sources: {all: {table: t}}
indicators: {cost: {source: all, aggregate: sum, value: cost}}
"""


def send(desk, offset, key, day, cost=None):
    """Without a cost, it is a tombstone."""
    value = cost and orjson.dumps({"id": key, "at": day, "cost": cost})
    with desk.store.write() as connection:
        inputs.register(connection, "log 0", "log", 0, 0)  # as a partition, and not as a file
    Feed(desk).offer("t", [(0, offset, key.encode(), value, instant(day))])


def snapshot(desk, day, rows):
    load_files(desk.store, desk.definitions, [(desk.file(rows), "t")], desk.clock, snapshot_at=instant(day))


def costs(desk):
    follow_loads(desk.store, desk.clock)
    catch_up(desk.store, desk.clock)
    return desk.values("cost", "2024-03-01", "2024-03-04")


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS % ", updated_at: at") as desk:
        snapshot(desk, "2024-03-03", [{"id": "a", "at": "2024-03-01", "cost": 1}])
        yield desk


def test_a_snapshot_deletes_a_record_that_a_later_message_shows_it_lacked(desk):
    send(desk, 0, "b", "2024-03-02", 10)
    assert costs(desk) == [1, 11, 1, 1]


def test_a_message_from_after_the_snapshot_needs_no_rebuild(desk):
    send(desk, 0, "b", "2024-03-04", 10)
    assert not follow_loads(desk.store, desk.clock)


def test_a_tombstone_that_misses_a_files_record_does_not_keep_it_from_a_snapshot(desk):
    send(desk, 0, "a", "2024-03-03T12:00")
    snapshot(desk, "2024-03-04", [{"id": "b", "at": "2024-03-04", "cost": 10}])
    assert costs(desk) == [1, 1, 1, 10]


def test_an_unchanged_row_counts_once_a_late_message_lies_before_it(tmp_path):
    with Desk(tmp_path, DEFINITIONS % "", now="2024-03-01") as desk:
        desk.collect("id,cost\na,1")
        desk.now = instant("2024-03-03")
        desk.collect("id,cost\na,1\n")
        desk.now = instant("2024-03-05")
        send(desk, 0, "a", "2024-03-02", 10)
        assert costs(desk) == [1, 10, 1, 1]
