"""What the rest of the product relies on, on both databases."""

import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
import sqlalchemy as sa

from scorestream.engine.versions import SEGMENT
from scorestream.errors import ScorestreamError
from scorestream.storage import aggregates, builds, claims, inputs, segments, streams
from scorestream.storage.builds import SHARDS, Cursor
from scorestream.storage.database import Store
from scorestream.storage.frames import pack
from scorestream.storage.schema import next_number


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else f"sqlite:///{tmp_path}/s.db"


@pytest.fixture
def store(url):
    with Store(url) as store:
        yield store


def new_stream(connection):
    return streams.create(connection, table_name="t", reading={}, columns={}, replay=False, settled=True)


def test_workers_that_start_together_make_one_store_and_take_turns(url):
    together = threading.Barrier(4)

    def work(_):
        together.wait()
        with Store(url) as store:
            for _ in range(20):
                with store.write() as connection:
                    seen = claims.claimed_until(connection, "count")
                    assert claims.claim(connection, "count", seen, (seen or 0) + 1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    with Store(url) as store, store.read() as connection:
        assert claims.claimed_until(connection, "count") == 80


def test_a_write_that_fails_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.write() as connection:
        segments.add(connection, new_stream(connection), {SHARDS: pack(pl.DataFrame({"n": [1]}))})
        raise ZeroDivisionError
    with store.write() as connection:
        assert (streams.every(connection), next_number(connection, "segment")) == ({}, 1)


def test_a_read_is_one_snapshot_and_blocks_no_writer(store):
    with store.read() as early:
        assert streams.every(early) == {}
        with store.write() as connection:
            stream = new_stream(connection)
            with store.read() as meanwhile:
                assert streams.every(meanwhile) == {}
        assert streams.every(early) == {}
    with store.read() as late:
        assert list(streams.every(late)) == [stream]


def test_of_those_who_saw_the_same_only_the_first_commits(store):
    with store.write() as connection:
        build, start, moved = builds.create(connection, "plan"), Cursor(0, 0, 0), Cursor(2**40, 7, 2**60)
        assert builds.advance(connection, build, [0, 1], start, moved)
        assert not builds.advance(connection, build, [1, 2], start, moved)
        assert builds.every(connection)[build].cursors == {n: moved if n < 2 else start for n in SHARDS}

        for _ in range(2):
            aggregates.add(connection, build, aggregates.DELTA_LOG, pack(pl.DataFrame({"n": [1]})))
        first, second = aggregates.contents(connection, build)
        assert [aggregates.remove(connection, gone) for gone in ([first], [first, second])] == [True, False]
        assert aggregates.contents(connection, build) == [second]

        assert [claims.claim(connection, "daily", None, until) for until in (5, 6)] == [True, False]


def test_sums_and_offsets_keep_their_width(store):
    block = pl.DataFrame({"sum": pl.Series([2**126, -(2**126)], dtype=pl.Int128), "text": ["\0", "é"]})
    with store.write() as connection:
        build, stream = builds.create(connection, "plan"), new_stream(connection)
        aggregates.add(connection, build, ("team",), pack(block))
        input_id = inputs.register_partition(connection, "topic", "id", 0, 0).id
        inputs.advance(connection, stream, {input_id: 2**62})
    with store.read() as connection:
        assert aggregates.read(connection, aggregates.contents(connection, build))[0].equals(block)
        assert inputs.offsets(connection, stream) == {input_id: 2**62}


def test_merged_segments_read_as_before_and_go_with_their_stream(store):
    with store.write() as connection:
        stream = new_stream(connection)
        for number in range(3):
            segments.add(connection, stream, {SHARDS: pack(pl.DataFrame({"n": [number]}))})
        sizes, whole = segments.sizes(connection, stream), pl.concat(segments.read(connection, stream))
        for _ in range(2):
            segments.replace(connection, stream, sizes, {SHARDS: pack(whole)})
        assert segments.sizes(connection, stream) == {3: 3}
        assert pl.concat(segments.read(connection, stream, after=1)).select("n", SEGMENT).rows() == [(1, 2), (2, 3)]
        streams.keep_only(connection, [])
        assert segments.sizes(connection, stream) == {}


def test_a_store_from_a_newer_release_is_refused(store, url):
    with store.write() as connection:
        connection.execute(sa.text("UPDATE scorestream_version SET version_num = '9999'"))
    for use in (lambda: Store(url), store.write):
        with pytest.raises(ScorestreamError, match="format 9999, from a newer release"), use():
            pass


def test_a_json_column_gives_back_a_bare_number(store):
    """SQLite hands such a value over as a number, not as text. The cleaner keeps its place in a table that way."""
    with store.write() as connection:
        number = streams.create(connection, table_name="t", reading=2**62 + 1, columns={}, replay=False, settled=True)
    with store.read() as connection:
        assert streams.find(connection, number).reading == 2**62 + 1
