"""A state store gives what the segments hold, whatever happens to its folder and whoever shares it."""

import os
import shutil
from random import Random

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from scorestream.engine.numbering import decoded
from scorestream.engine.versions import KEY, KIND, OFFSET, SCHEMA, SEGMENT, UNKNOWN, Kind
from scorestream.pipeline import compact
from scorestream.storage import purges, segments, sharding, streams
from scorestream.storage.database import Store
from scorestream.storage.lsm import layout, runs, state_store, tree
from scorestream.storage.lsm.files import Folder
from scorestream.storage.lsm.state_store import StateStore
from scorestream.storage.sharding import SHARD_WIDTH, SHARDS

FIELDS = {"id": "text", "owner": "text", "size": "integer", "tags": "list"}
ALIKE = ("plumless", "buckeroo")  # these have one CRC-32
KEYS = [*ALIKE, *(f"key {n}" for n in range(120))]
SEEDS = range(int(os.environ.get("STATE_SEEDS", 2)))


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    monkeypatch.setattr(tree, "LEAST_SAVED", 1_500)
    monkeypatch.setattr(runs, "_FEW_TEXTS", 20)
    monkeypatch.setattr(layout, "_MERGED_AT_ONCE", 3)
    monkeypatch.setattr(layout, "_LEAST_GROWTH", 2)
    monkeypatch.setattr(layout, "_LARGEST_RUN", 25_000)
    monkeypatch.setattr(state_store, "_ROWS_AT_ONCE", 100)
    monkeypatch.setattr(segments, "_LEAST_PART", 4)
    monkeypatch.setattr(compact, "_MANY_SEGMENTS", 4)


@pytest.fixture
def store(tmp_path):
    with Store(f"sqlite:///{tmp_path}/s.db") as store:
        with store.write() as connection:
            streams.create(connection, table_name="t", reading={}, columns={}, replay=False, settled=True)
        yield store


def add(store, keys, random=None, truncate=False):
    random = random or Random(0)
    rows = [
        dict.fromkeys(SCHEMA, 0)
        | {KEY: key, OFFSET: random.getrandbits(50), "id": key if random.random() < 0.99 else None}
        | {"owner": random.choice([None, "ann", "bo", f"owner of {key}"]), "size": random.choice([None, 1, 2**40])}
        | {"tags": random.choice([None, [], [f"a rather long tag of {key}"]]), UNKNOWN: "size"}
        for key in keys
    ]
    types = {"id": pl.String, "owner": pl.String, "size": pl.Int64, "tags": pl.List(pl.String), UNKNOWN: pl.String}
    frame = pl.DataFrame(rows, {**SCHEMA, **types}).drop(random.choice([UNKNOWN, UNKNOWN, "size"]))
    if truncate:
        frame = frame.head(1).with_columns(pl.lit("").alias(KEY), pl.lit(Kind.TRUNCATE, pl.UInt8).alias(KIND))
    with store.write() as connection:
        segments.add(connection, 1, segments.by_shard(frame, shared=True))


def purge(store, key):
    with store.write() as connection:
        for (number, size), frame in zip(
            segments.sizes(connection, 1).items(), list(segments.read(connection, 1)), strict=True
        ):
            segments.replace(connection, 1, {number: size}, segments.by_shard(frame.filter(pl.col(KEY) != key)))
        purges.add(connection, 1, key)


def check(state, connection, shards=SHARDS, after=0):
    state.catch_up(connection, streams.find(connection, 1).head, shards)
    stored = pl.concat(segments.read(connection, 1), how="diagonal")
    numbers, truncates = sharding.numbers_of(stored[KEY]), (stored[KIND] == Kind.TRUNCATE).to_numpy()
    owned = np.isin(numbers // SHARD_WIDTH, shards) & ~truncates
    found, expected = decoded(state.versions(state.changed(0), coded=True)), stored.filter(owned | truncates)
    found, expected = ([column for column in one.sort(OFFSET) if column.count()] for one in (found, expected))
    assert_frame_equal(pl.DataFrame(found), pl.DataFrame(expected), check_column_order=False)

    later = (stored[SEGMENT] > after).to_numpy()
    assert {*numbers[owned & (later | later[truncates].any())]} <= {*state.changed(after)} <= {*numbers[owned]}
    anns = state.referring(("owner",), sharding.named(pl.Series(["ann"])))
    assert {*anns} == {*numbers[owned & (stored["owner"] == "ann").fill_null(False).to_numpy()]}


def check_now(store, state=None, **options):
    with store.read() as connection:
        check(state or StateStore(store, 1, FIELDS), connection, **options)


def files(store):
    return sorted(tree.state_folder(store).rglob("*.arrow"))


def damage(path, random):
    content = bytearray(path.read_bytes())
    at = random.randrange(len(content) or 1)
    content[at:] = random.choice([b"", bytes(len(content) - at), b"\xff" * 8 + content[at + 8 :]])
    path.write_bytes(content)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("least_saved", [1_500, 20_000], ids=["coded", "some uncoded"])
def test_processes_share_a_folder_through_any_mishap(store, seed, least_saved, monkeypatch):
    monkeypatch.setattr(tree, "LEAST_SAVED", least_saved)
    random = Random(seed)
    states = [StateStore(store, 1, FIELDS) for _ in range(3)]
    for turn in range(30):
        add(store, random.choices(KEYS, k=random.choice([1, 3, 40, 80])), random, truncate=random.random() < 0.02)
        match random.randrange(14):
            case 0:
                states[random.randrange(3)] = StateStore(store, 1, FIELDS)
            case 1 | 2 if files(store):
                damage(random.choice(files(store)), random)
            case 3 if files(store):
                random.choice(files(store)).unlink()
            case 4:
                compact.merge_segments(store)
            case 5:
                purge(store, random.choice(KEYS[:6]))
            case 6 if turn % 3 == 0:
                shutil.rmtree(tree.state_folder(store), ignore_errors=True)
        shards = random.choice([SHARDS, SHARDS, range(4, 8), random.sample(SHARDS, 5)])
        check_now(store, random.choice(states), shards=shards, after=random.randrange(turn + 1))


def test_a_start_with_its_state_reads_no_segment_and_one_without_only_its_own_shards(store, monkeypatch):
    for _ in range(12):
        add(store, KEYS)
    read, read_one = [], segments.read_one
    monkeypatch.setattr(segments, "read_one", lambda *given: read.append(given[2].shards) or read_one(*given))

    def start(shards):
        read.clear()
        with store.read() as connection:
            StateStore(store, 1, FIELDS).catch_up(connection, 12, shards)
        return {shard for some in read for shard in some}

    assert [start([4, 5, 6, 7]), start([4, 5, 6, 7]), start([5, 9])] == [{4, 5, 6, 7}, set(), {9}]


def test_runs_stay_few_and_bounded(store):
    state = StateStore(store, 1, FIELDS)
    for head in range(1, 61):
        add(store, KEYS[:40], Random(head))
        with store.read() as connection:
            state.catch_up(connection, head)
    assert max(len(stack.levels) for stack in state._stacks) < 10
    assert max(path.stat().st_size for path in files(store)) < 2 * layout._LARGEST_RUN
    check_now(store)


def test_files_from_before_a_restore_are_not_used(store, tmp_path):
    add(store, KEYS)
    store.empty_log()
    shutil.copy(store.place, tmp_path / "backup")
    add(store, KEYS, Random(1))
    purge(store, KEYS[5])
    check_now(store, running := StateStore(store, 1, FIELDS))
    store.close()
    shutil.copy(tmp_path / "backup", store.place)
    add(store, KEYS[:50], Random(2))
    shutil.copytree(tree.state_folder(store), tmp_path / "left")
    check_now(store, running)
    shutil.copytree(tmp_path / "left", tree.state_folder(store), dirs_exist_ok=True)
    check_now(store)


def test_an_older_snapshot_sees_nothing_later(store):
    add(store, KEYS)
    with store.read() as early:
        streams.every(early)
        for seed in range(6):
            add(store, KEYS, Random(seed + 1))
            check_now(store)
        kept = files(store)
        state = StateStore(store, 1, FIELDS)
        state.catch_up(early, 1)
        assert state.versions(state.changed(0))[SEGMENT].to_list() == [1] * len(KEYS)
    assert kept and sum(path.stat().st_size for path in files(store)) > 0
    check_now(store, state)


def test_a_folder_that_cannot_be_written_costs_one_warning(store, tmp_path, monkeypatch, caplog):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("SCORESTREAM_STATE_DIR", str(tmp_path / "a file"))
    for _ in range(4):
        add(store, KEYS)
        check_now(store)
    assert ["versions stay in memory" in message for message in caplog.messages] == [True]


def test_a_sweep_takes_out_erased_records_and_dropped_streams(store):
    for seed in range(5):
        add(store, KEYS, Random(seed))
        check_now(store)

    def on_disk(key):
        return any(key.encode() in path.read_bytes() for path in files(store))

    purge(store, ALIKE[0])
    assert on_disk(ALIKE[0])
    tree.sweep(store)
    assert not on_disk(ALIKE[0]) and on_disk(ALIKE[1])
    check_now(store)
    with store.write() as connection:
        streams.keep_only(connection, [])
    tree.sweep(store)
    assert not files(store)


def test_a_damaged_file_that_cannot_be_removed_is_passed_over(store, monkeypatch):
    add(store, KEYS)
    check_now(store)
    for path in files(store):
        path.write_bytes(b"damaged")
    removals = iter(range(100))
    monkeypatch.setattr(Folder, "remove", lambda *_: next(removals))  # fails, where it would otherwise never end
    monkeypatch.setattr(Folder, "save", lambda *_: None)
    check_now(store)


def test_a_truncate_keeps_no_text_of_an_erased_record(store):
    add(store, KEYS)
    add(store, KEYS[:1], Random(3), truncate=True)
    check_now(store)
    for key in (erased := KEYS[-8:]):
        purge(store, key)
    tree.sweep(store)
    assert files(store) and not any(key.encode() in path.read_bytes() for key in erased for path in files(store))


def test_an_erasure_clears_files_that_belong_to_no_run(store):
    add(store, KEYS)
    check_now(store, state := StateStore(store, 1, FIELDS))
    state.folder.remove_labelled("run-")
    (state.folder.path / "left by a crash.unfinished").write_text(KEYS[0])
    assert state.folder.save("periods", {"record": pl.Series([1])})
    purge(store, KEYS[0])
    tree.sweep(store, erased=True)
    assert not list(state.folder.path.iterdir())
