"""Versions come back as they went in, however narrowly segments and indexes hold them."""

import zlib

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from scorestream.engine.versions import AT, INPUT, KEY, KIND, OFFSET, POSITION, SEGMENT, SEPARATOR, Kind
from scorestream.pipeline import compact
from scorestream.storage import frames, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.lsm.state_store import StateStore
from tests.formats.feeding import accepted, debezium, decoder, messages

FIELDS = {"at": "datetime", "n": "integer", "due": "datetime", "grp": "text"}
ODD_TIMES = ["2024-03-01T10:00:00.000001", "1969-12-31T23:59:59", "2106-02-07T06:28:16", "9999-12-31T00:00:00"]


@pytest.fixture
def store(tmp_path):
    with Store(f"sqlite:///{tmp_path}/s.db") as store:
        with store.write() as connection:
            assert streams.create(connection, table_name="t", reading={}, columns={}, replay=False, settled=True) == 1
        yield store


def row(id="1", at="2024-03-01T10:00:00", **more):
    return {"id": id, "at": at, "n": 3, "due": "2024-04-01T00:00:00", "grp": "desk"} | more


def versions_of(*values, keys=None, fields=FIELDS, key="id"):
    reader = decoder(fields, envelope="debezium", key=key, updated_at="at", sequence="n")
    return accepted(reader, messages(*values, keys=keys))


def updates(*rows, **options):
    return versions_of(*(debezium("u", one) for one in rows), **options)


def add(store, versions):
    with store.write() as connection:
        segments.add(connection, 1, segments.by_shard(versions))


def stored_once(versions):
    """The fields that are stored as shared columns, once the round trip is seen to change nothing."""
    data = segments.pack(versions).data
    assert_frame_equal(segments.unpack(data, None), versions)
    for name in versions.columns:
        assert_frame_equal(segments.unpack(data, [name, "no such field"]), versions.select(name))
    return {name.removesuffix(SEPARATOR) for name in frames.unpack(data).columns if name.endswith(SEPARATOR)}


def test_a_deletion_leaves_the_twins_in_place():
    assert stored_once(versions_of(debezium("c", row()), debezium("d", None, row()))) == {"id", "at", "n"}


@pytest.mark.parametrize("ending", [None, debezium("t"), debezium("u", row("2"), row("1"))])
def test_tombstones_truncates_and_changed_keys_come_back_as_they_were(ending):
    versions = versions_of(debezium("c", row()), ending, keys=[{"id": "1"}] * 2)
    assert versions[KIND].max() >= Kind.DELETE
    assert stored_once(versions) >= {"at", "n"}


def test_a_position_that_is_the_sequence_is_stored_once():
    change, keys = debezium("c", row(), connector="postgresql", lsn=77), [{"id": "1"}] * 2
    assert POSITION in stored_once(accepted(decoder(envelope="debezium"), messages(change, None, keys=keys)))
    assert POSITION not in stored_once(versions := versions_of(change)) and versions[POSITION].item()


def test_no_field_is_the_twin_of_a_composite_key():
    assert stored_once(updates(row(), row("2"), key=["id", "grp"])) == {"at", "n"}


def test_a_field_that_only_mostly_agrees_is_stored_in_full():
    assert stored_once(updates(row(grp="1", n=None), row("2", grp=None))) == {"id", "at"}


@pytest.mark.parametrize("name", ["Open Time", "a*", "a:b", "größe$"])
def test_any_name_can_be_a_twins(name):
    assert name in stored_once(updates(row(**{name: "1"}), fields=FIELDS | {name: "text"}))


@pytest.mark.parametrize("at", ODD_TIMES[:2])
def test_any_time_can_be_a_twins(at):
    assert "at" in stored_once(updates(row(at=at)))


def test_segments_with_different_twins_merge(store, monkeypatch):
    monkeypatch.setattr(compact, "_MANY_SEGMENTS", 2)
    parts = [updates(row(grp="1")), versions_of(debezium("d", None, row())), updates(row("2", due=row()["at"]))]
    for part in parts:
        add(store, part)
    assert compact.merge_segments(store)
    with store.read() as connection:
        [merged] = segments.read(connection, 1)
    assert_frame_equal(merged, pl.concat(parts).with_columns(pl.Series(SEGMENT, [1, 2, 3])))


@pytest.mark.parametrize("field", ["due", AT])
@pytest.mark.parametrize("time", ODD_TIMES)
def test_a_state_store_keeps_any_time(store, field, time):
    odd = updates(row("2", due=time))
    parts = [
        updates(row(due="2106-02-07T06:28:15"), row("2", "1970-01-01T00:00:00", due=None)),
        updates(row("3")).drop("due"),
        odd if field == "due" else odd.with_columns(pl.col("due").to_physical().alias(AT), updates(row())["due"]),
        *(updates(row(id)) for id in "145"),
    ]
    index, order = StateStore(store, 1, FIELDS), (SEGMENT, KEY, OFFSET)
    for head, part in enumerate(parts, 1):
        add(store, part)
        with store.read() as connection:
            index.catch_up(connection, head)
            expected = pl.concat(segments.read(connection, 1), how="diagonal").drop("id").sort(order)
        for thin in (None, lambda versions: versions.filter(pl.col(AT).is_in(expected[AT].implode()))):  # noqa: B023
            assert_frame_equal(index.versions(index.changed(0), thin).sort(order), expected, check_column_order=False)


def test_an_offset_is_looked_for_only_in_the_segments_around_it(store, monkeypatch):
    versions, opened, unpack = updates(row("1"), row("2")), [], segments.unpack
    for first in (0, 10, 20):
        add(store, versions.with_columns(pl.Series(OFFSET, [first, first + 5])))
    monkeypatch.setattr(segments, "unpack", lambda *given: opened.append(given) or unpack(*given))
    own = versions[INPUT][0]
    asked = [(own, 7), (own, 12), (own, 15), (own + 1, 20)]
    with store.write() as connection:
        assert (segments.held(connection, 1, asked), len(opened)) == ({(own, 15)}, 1)
        connection.execute(segments.segments.update().values(offsets=None))  # as in a store of format 0001
        assert segments.held(connection, 1, asked) == {(own, 15)}


@pytest.mark.parametrize("copies", [1, 150])
def test_a_frame_comes_back_whole_whatever_its_size(copies):
    columns = {"text": ["a", None], "list": [["b"], None], "wide": pl.Series([2**100, None], dtype=pl.Int128)}
    frame = pl.concat([pl.DataFrame(columns)] * copies)
    data = frames.pack(frame).data
    assert data.startswith(b"PAR1") == (copies > 1)
    assert_frame_equal(frames.unpack(data), frame)
    assert_frame_equal(frames.unpack(data, ["wide", "other", "text"]), frame.select("wide", "text"))


def test_a_small_frame_is_stored_without_the_texts_that_it_no_longer_shows():
    texts = pl.Series("text", ["this one is still shown", "this one is a secret"])
    frame = texts.to_frame().with_columns(
        binary=texts.cast(pl.Binary), list=pl.concat_list("text"), coded=texts.cast(pl.Categorical)
    )
    for left in (frame[:1], frame[[0]], frame.select(pl.when(pl.Series([True, False])).then(pl.all()))):
        stored = zlib.decompress(frames.pack(left).data)
        assert b"still shown" in stored and b"secret" not in stored


def test_a_merged_segment_is_not_rewritten_for_every_few_small_ones(store, monkeypatch):
    monkeypatch.setattr(compact, "_MANY_SEGMENTS", 4)
    add(store, updates(*map(row, "123456789")))
    for _ in range(4):
        add(store, updates(row()))
    assert compact.merge_segments(store) and not compact.merge_segments(store)
    with store.read() as connection:
        assert segments.sizes(connection, 1) == {1: 9, 5: 4}


def test_merging_does_not_look_again_before_a_large_segment(store, monkeypatch):
    monkeypatch.setattr(compact, "_FULL_SEGMENT", 12)
    monkeypatch.setattr(compact, "_MANY_SEGMENTS", 2)
    passed = {}
    for size in (1, 3, 1):
        add(store, updates(*map(row, "123"[:size])))
    assert not compact.merge_segments(store, passed) and passed == {1: 2}
    add(store, updates(row()))
    assert compact.merge_segments(store, passed)
    with store.read() as connection:
        assert segments.sizes(connection, 1) == {1: 1, 2: 3, 4: 2}
