"""Versions under edited definitions, where the archive has no whole messages."""

from types import SimpleNamespace

import polars as pl
import pytest

from scorestream.clock import HOUR
from scorestream.engine.versions import AT, FLAGS, STATED_AT, Flag
from scorestream.model.definitions.load import loads
from scorestream.model.definitions.resolve import kept_columns
from scorestream.pipeline.rebuild.conversion import converted
from scorestream.pipeline.rebuild.decision import reading_of
from scorestream.storage import dead_letters
from scorestream.storage.streams import Stream
from tests.formats.feeding import MS, SENT, accepted, debezium, decoder, instant, messages
from tests.support.desk import Desk

DEFINITIONS = """
tables: {ticket: {archive: false, key: id, updated_at: at, fields: {size: integer}}}
sources: {all: {table: ticket}}
indicators:
  tickets: {source: all, aggregate: count}
  big: {source: all, aggregate: count, where: "size IS NOT NULL AND state = 'open'"}
"""
ROWS = "id,at,state,size,site\n1,2024-05-01,open,2,x\n1,2024-05-02,open,2.5,x\n"
DAYS = ("2024-05-01", "2024-05-02")


def scores(desk, indicator="big"):
    return [row[1:] for row in desk.rows(indicator, *DAYS)]


def letters(desk):
    with desk.store.read() as connection:
        return [letter.counted for letter in dead_letters.latest(connection, None)]


def edit(desk, definitions):
    desk.define(definitions)
    desk.collect()


def test_a_value_that_does_not_fit_a_new_type_is_unknown_and_a_field_not_kept_stays_so(tmp_path):
    with Desk(tmp_path, DEFINITIONS.replace("integer", "decimal")) as desk:
        desk.collect(ROWS)
        here = "  here: {source: all, aggregate: count, where: \"site = 'x'\"}"
        edit(desk, DEFINITIONS.replace("integer", "decimal") + here)
        edit(desk, DEFINITIONS + here)
        assert scores(desk) == [(1, "final"), (1, "estimated")]
        assert scores(desk, "tickets") == [(1, "final")] * 2 and scores(desk, "here") == [(None, "withheld")] * 2


def test_a_counted_letter_outlasts_a_rebuild_and_gives_its_value_once_that_fits(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect(ROWS)
        edit(desk, DEFINITIONS.replace("key: id", "key: id, null_values: [none]"))
        assert letters(desk) == [True] and scores(desk) == [(1, "final"), (1, "estimated")]
        edit(desk, DEFINITIONS.replace("integer", "decimal"))
        assert letters(desk) == [] and scores(desk) == [(1, "final")] * 2


def test_a_field_that_was_kept_under_its_upstream_name_is_renamed(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect(ROWS.replace("2.5", "3"))
        edit(desk, DEFINITIONS.replace("state", "phase").replace("key: id", "key: id, renamed: {state: phase}"))
        assert scores(desk) == [(1, "final")] * 2


def under(versions, **settings):
    """The versions of a Debezium table, once it has these settings."""
    table = {"key": "id", "envelope": "debezium", "keep": ["at", "code"], "fields": {"at": "datetime"}}
    both = [loads(str({"tables": {"t": table | more}})) for more in ({}, settings)]
    streams = [SimpleNamespace(table_name="t", reading=reading_of(d, "t"), columns=kept_columns(d, "t")) for d in both]
    streams[0].type_of = lambda name: Stream.type_of(streams[0], name)
    return converted(versions, *streams, both[1])


def decoded(*values, **more):
    return accepted(decoder({"at": "datetime", "code": "text"}, envelope="debezium"), messages(*values, **more))


def test_flags_and_times_follow_a_new_updated_at():
    rows = [{"id": "1", "code": "a", "at": at} for at in ("2024-02-01", "2024-02-02", "2025-01-01T02:00")]
    early = SENT // 1000 + 3_600_000
    versions = decoded(debezium("r", rows[0], ts_ms=MS), *(debezium("u", row, ts_ms=early) for row in rows[1:]))
    assert versions[FLAGS][0] == Flag.LOGGED | Flag.SNAPSHOT | Flag.UNDATED
    assert under(versions, updated_at="at").select(AT, STATED_AT, FLAGS).rows() == [
        (instant("2024-02-01"), None, Flag.SNAPSHOT),
        (instant("2024-02-02"), None, Flag.LOGGED),
        (SENT, SENT + 2 * HOUR, Flag.LOGGED),
    ]


@pytest.mark.parametrize(("key", "rekeyed"), [(["code"], False), (["id", "code"], True)])
def test_a_changed_key_stays_one_only_if_the_new_key_holds_the_old(key, rekeyed):
    versions = decoded(debezium("c", {"id": "2", "code": "a"}), headers=[[("__debezium.oldkey", b'{"id": "1"}')]])
    assert versions[FLAGS][0] & Flag.REKEYED
    assert under(versions, key=key).select((pl.col(FLAGS) & int(Flag.REKEYED)) > 0).item() == rekeyed
