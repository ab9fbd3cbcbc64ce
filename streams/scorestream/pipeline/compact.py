"""Compaction: totals the delta log into blocks for each grouping, and merges small segments, to keep reads short."""

import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate, groupby

import numpy as np
import polars as pl
import sqlalchemy as sa

from scorestream.engine.deltas import roll_up
from scorestream.engine.numbering import Codebook, decoded
from scorestream.engine.plan import PERIOD, Grouping, dimension
from scorestream.engine.totals import COUNT, elements_held
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.model.definitions.resolve import element_limit
from scorestream.pipeline.failures import BuildFailed, contained
from scorestream.storage import aggregates, archive, archive_frames, builds, generations, segments, streams
from scorestream.storage.aggregates import DELTA_LOG, Block, Rewrite
from scorestream.storage.database import Store
from scorestream.storage.generations import Generation
from scorestream.storage.levels import BY_PERIOD, Levels, by_grouping, stacked
from scorestream.storage.merging import Merger

_MANY_BLOCKS, _MANY_SMALL_BLOCKS = 16, 128  # compacting costs about as much for a few rows as for thousands
_ROWS_AT_ONCE = 500_000
_ROWS_AT_REST = 5_000  # every reader rolls up the delta log, so more do not stay there once scoring pauses
_MANY_SEGMENTS = 32
_FULL_SEGMENT = 100_000
_LEAST_GROWTH = 4  # of the oldest in a merge, so that a version is rewritten only a few times

log = logging.getLogger(__name__)


def compact_deltas(store: Store, *, wholly: bool = False, at_rest: bool = False) -> bool:
    """Compacts each delta log that has grown long, or `wholly` each that has any block. False if there was none."""
    with store.read() as connection:
        owners = {build: (g, source) for g in generations.active(connection) for source, build in g.builds.items()}
        delta_logs = {build: aggregates.contents(connection, build, [DELTA_LOG]) for build in owners}
    due = [build for build, blocks in delta_logs.items() if blocks and (wholly or _is_long(blocks, at_rest))]

    def compact_one(build: int) -> bool:
        try:
            with store.one_epoch(), contained():
                return _compact_build(store, *owners[build])
        except BuildFailed as failure:  # its deltas stay in the log, where readers find them too
            log.error("Source '%s' is not being compacted: %s", owners[build][1], failure)
            return False

    with ThreadPoolExecutor(2 if wholly else 1, "compaction") as threads:  # wholly, it is what a command waits for
        return any(list(threads.map(compact_one, due)))


def _is_long(delta_log: list[Block], at_rest: bool) -> bool:
    rows = sum(block.rows for block in delta_log)
    many_blocks = _MANY_BLOCKS if rows >= _ROWS_AT_REST else _MANY_SMALL_BLOCKS
    return len(delta_log) >= many_blocks or rows >= (_ROWS_AT_REST if at_rest else _ROWS_AT_ONCE)


def _compact_build(store: Store, generation: Generation, source: str) -> bool:
    plan, number = generation.plan(source), generation.builds[source]
    with store.read() as connection:
        build = builds.every(connection, [number]).get(number)
        blocks = by_grouping(aggregates.contents(connection, number))
        if not build or build.plan != plan.fingerprint or not (waiting := blocks[DELTA_LOG]):
            return False
        sums = accumulate((block.rows for block in waiting), initial=0)
        taken = [block for block, before in zip(waiting, sums, strict=False) if before < _ROWS_AT_ONCE]
        codebook, rewrites = Codebook(), [Rewrite(DELTA_LOG, waiting, taken, [])]
        delta_log = stacked(aggregates.read_as_stored(connection, taken), codebook)
        runaway = set(build.runaway)
        limits = {dimension(name): element_limit(generation.definitions, name) for name in plan.elements}
        # A breakdown's own grouping comes before those that add a dimension to it.
        for grouping in sorted(plan.groupings, key=len):
            own = blocks[grouping]
            if not runaway.intersection(grouping):
                deltas = roll_up(delta_log, grouping, plan.groupings[grouping])
                name = grouping[-1] if len(grouping) == len(plan.grouping(())) + 1 else ""
                if (limit := limits.get(name)) is not None and _runs_away(connection, own, deltas, name, limit):
                    runaway.add(name)
                elif len(deltas):
                    rewrites.append(Merger(connection, grouping, own, codebook).adding(deltas))
            if runaway.intersection(grouping):
                rewrites.append(Rewrite(grouping, own, own, []))
    with store.write() as connection:
        if aggregates.replace(connection, number, rewrites):
            builds.set_runaway(connection, number, runaway)
    return True


def drop_cancelled(store: Store) -> None:
    """Nets all deltas so far, so that nothing is left of what was retracted. Ranges of one block are not rewritten."""
    with store.read() as connection:
        owners = {build: (g, source) for g in generations.active(connection) for source, build in g.builds.items()}
        last = aggregates.newest(connection)

    def blocks(build: int, grouping: Grouping) -> list[Block]:
        with store.read() as connection:
            return aggregates.contents(connection, build, [grouping])

    for build, (generation, source) in owners.items():
        while any(block.id <= last for block in blocks(build, DELTA_LOG)) and _compact_build(store, generation, source):
            pass
        for grouping in generation.plan(source).groupings:
            _rewrite(store, build, grouping, Merger.emptying)
            for (level, start), count in Counter(block.extent[:2] for block in blocks(build, grouping)).items():
                if count > 1:
                    _rewrite(store, build, grouping, partial(Merger.netting, level=level, period=start))


def _rewrite(store: Store, build: int, grouping: Grouping, work: Callable[[Merger], Rewrite]) -> None:
    """It tries again if compaction was first."""
    while True:
        with store.read() as connection:
            rewrite = work(Merger(connection, grouping, aggregates.contents(connection, build, [grouping])))
        if not rewrite.gone:
            return
        with store.write() as connection:
            if aggregates.replace(connection, build, [rewrite]):
                return


def _runs_away(connection: sa.Connection, blocks: list[Block], new: pl.DataFrame, name: str, limit: int) -> bool:
    """Whether the dimension has more elements than its limit in a period near the middle or the end of the new deltas.

    Limits are judged when scores are read, so one that is passed only elsewhere costs nothing but room.
    """
    if len(new) + sum(block.rows for block in blocks) <= limit or new.is_empty():
        return False
    levels, periods = Levels(blocks), np.sort(new[PERIOD].to_numpy()).tolist()
    middle, last = (levels.ranges(BY_PERIOD, range(at, at + 1))[0] for at in (periods[len(periods) // 2], periods[-1]))
    for own, held in [last] if middle == last else [middle, last]:
        needed = [*levels.opening(own.start), ([*held, *levels.recent], own.stop)]
        stored = [one.filter(one[PERIOD] < stop) for some, stop in needed for one in aggregates.read(connection, some)]
        deltas = pl.concat([*stored, decoded(new)])
        window = range(max(own.start, periods[0]), min(own.stop, deltas[PERIOD].to_numpy().max() + 1))
        if deltas[name].n_unique() > limit and (elements_held(deltas, name, window)[COUNT] > limit).any():
            return True
    return False


def merge_segments(store: Store, passed: dict[int, int] | None = None) -> bool:
    """Merges one run of small neighbours in each stream that has many. False if none has.

    It notes in `passed`, by stream, the segment up to which the next call need not look.
    """
    merged, passed = False, {} if passed is None else passed
    with store.read() as connection:
        every = [stream.id for stream in streams.every(connection).values() if stream.settled]
    for stream in every:
        with store.read() as connection:
            sizes = segments.sizes(connection, stream, after := passed.get(stream, 0))
            passed[stream], small = _small_neighbours(after, sizes)
            if not small:
                continue
            frames = [segments.whole(connection, stream, number) for number in small]
        versions = segments.by_shard(pl.concat(frames, how="diagonal"), store.shared)
        with store.write() as connection:
            segments.replace(connection, stream, {number: sizes[number] for number in small}, versions)
        merged = True
    return merged


def merge_archive(store: Store, *, wholly: bool = False) -> bool:
    """Merges small blocks in each of the archive's forms that has many, or `wholly` any two. False if none has."""
    with store.read() as connection:
        small = archive.small_blocks(connection)
    by_form = [list(blocks) for _, blocks in groupby(small, lambda block: block.form)]
    alike = by_form if wholly else [some[_first_alike([block.rows for block in some]) :] for some in by_form]
    runs = [some for some in alike if len(some) >= (2 if wholly else _MANY_SEGMENTS)]
    for some in runs:
        old, size = {}, 0
        with store.read() as connection:
            kind = archive.kind_of(connection, some[0].form)
            for block in some:
                if size < 4 * archive.SMALL_BYTES and (data := archive.find_data(connection, block.form, block.number)):
                    old[block], size = data, size + len(data)
        if old:
            frame = pl.concat([archive_frames.unpack(kind, data) for data in old.values()], how="diagonal")
            packed = archive_frames.pack(kind, frame.sort(INPUT, OFFSET, maintain_order=True))
            with store.write() as connection:
                archive.replace(connection, old, packed)
    return bool(runs)


def tidy_archive(store: Store) -> None:
    """Before the archive is decoded, which costs about as much for a block of one message as for one of a thousand."""
    while merge_archive(store):
        pass
    merge_archive(store, wholly=True)


def _small_neighbours(after: int, sizes: dict[int, int]) -> tuple[int, list[int]]:
    """The first run of segments that is worth merging, with the number before it. If none is, the last large one."""
    run, rows = list[int](), 0
    for number, size in sizes.items():
        if size >= _FULL_SEGMENT // 4:
            if len(run) >= _MANY_SEGMENTS:
                break
            after, run, rows = number, [], 0
            continue
        run.append(number)
        if (rows := rows + size) >= _FULL_SEGMENT:
            return after, run
    else:  # more will follow these
        run = run[_first_alike([sizes[number] for number in run]) :]
    return after, run if len(run) >= _MANY_SEGMENTS else []


def _first_alike(sizes: list[int]) -> int:
    """Where a merge begins. It leaves out the results of earlier ones, until there are several of like size."""
    total, growth = sum(sizes), min(_LEAST_GROWTH, _MANY_SEGMENTS)
    for place, size in enumerate(sizes):
        if size * growth <= total:
            return place
        total -= size
    return len(sizes)
