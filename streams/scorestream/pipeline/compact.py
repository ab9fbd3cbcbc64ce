"""Compaction: totals the delta log into blocks for each grouping, and merges small segments, to keep reads short."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, groupby

import polars as pl
import sqlalchemy as sa

from scorestream.engine.deltas import ALWAYS, net, roll_up
from scorestream.engine.numbering import Codebook, decoded
from scorestream.engine.plan import PERIOD, Plan, dimension
from scorestream.engine.totals import COUNT, elements_held
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.model.definitions.resolve import element_limit
from scorestream.pipeline.failures import BuildFailed, contained
from scorestream.storage import aggregates, archive, archive_frames, builds, generations, segments, streams
from scorestream.storage.aggregates import DELTA_LOG, Block
from scorestream.storage.database import Store
from scorestream.storage.frames import pack
from scorestream.storage.generations import Generation

_MANY_BLOCKS = 16
_ROWS_AT_ONCE = 500_000
_LARGEST_BLOCK = 2_000_000
_MANY_SEGMENTS = 32
_FULL_SEGMENT = 100_000
_SMALL_ARCHIVE_BLOCK = 250_000  # bytes

log = logging.getLogger(__name__)


def compact_deltas(store: Store, *, wholly: bool = False) -> bool:
    """Compacts each delta log that has grown long, or `wholly` each that has any block. False if there was none."""
    with store.read() as connection:
        owners = {build: (g, source) for g in generations.active(connection) for source, build in g.builds.items()}
        delta_logs = {build: aggregates.contents(connection, build, [DELTA_LOG]) for build in owners}
    due = [
        build
        for build, blocks in delta_logs.items()
        if len(blocks) >= (1 if wholly else _MANY_BLOCKS) or sum(block.rows for block in blocks) >= _ROWS_AT_ONCE
    ]

    def compact_one(build: int) -> bool:
        try:
            with store.one_epoch(), contained():
                return _compact_build(store, *owners[build])
        except BuildFailed as failure:  # its deltas stay in the log, where readers find them too
            log.error("Source '%s' is not being compacted: %s", owners[build][1], failure)
            return False

    with ThreadPoolExecutor(2 if wholly else 1, "compaction") as threads:  # wholly, it is what a command waits for
        return any(list(threads.map(compact_one, due)))


def _compact_build(store: Store, generation: Generation, source: str) -> bool:
    plan, number = generation.plan(source), generation.builds[source]
    with store.read() as connection:
        build, blocks = builds.every(connection, [number]).get(number), aggregates.contents(connection, number)
        waiting = [block for block in blocks if block.grouping == DELTA_LOG]
        if not build or build.plan != plan.fingerprint or not waiting:
            return False
        sums = accumulate((block.rows for block in waiting), initial=0)
        gone = [block for block, before in zip(waiting, sums, strict=False) if before < _ROWS_AT_ONCE]
        code = Codebook().code_frame
        delta_log = pl.concat(map(code, aggregates.read_as_stored(connection, gone)))
        runaway = {*build.runaway, *_runaways(connection, generation, plan, delta_log, blocks, build.runaway)}
        compacted = {}
        for grouping, measures in plan.groupings.items():
            own = [block for block in blocks if block.grouping == grouping]
            if runaway.intersection(grouping):
                gone += own
            elif len(deltas := roll_up(delta_log, grouping, measures)):
                if small := _like_sized(own, len(deltas)):
                    deltas = net([*map(code, (*aggregates.read_as_stored(connection, small), deltas))], grouping)
                    gone += small
                compacted[grouping] = pack(deltas)
    with store.write() as connection:
        if aggregates.remove(connection, gone):
            builds.set_runaway(connection, number, runaway)
            for grouping, block in compacted.items():
                aggregates.add(connection, number, grouping, block)
    return True


def _like_sized(blocks: Sequence[Block], rows: int) -> list[Block]:
    """The blocks to merge with one of that many rows. Each row is then rewritten only as its block doubles."""
    taken = []
    for block in sorted(blocks, key=lambda block: block.rows):
        if block.rows <= max(2 * rows, 5_000) and rows + block.rows <= _LARGEST_BLOCK:
            taken.append(block)
            rows += block.rows
    return taken


def _runaways(
    connection: sa.Connection,
    generation: Generation,
    plan: Plan,
    delta_log: pl.DataFrame,
    blocks: list[Block],
    known: list[str],
) -> Iterator[str]:
    """The dimensions that have more elements than their limit in some period."""
    for breakdown in plan.elements:
        limit, name, grouping = (
            element_limit(generation.definitions, breakdown),
            dimension(breakdown),
            plan.grouping([breakdown]),
        )
        if limit is not None and name not in known:
            stored = aggregates.read(connection, (block for block in blocks if block.grouping == grouping))
            deltas = pl.concat([*stored, decoded(roll_up(delta_log, grouping, plan.groupings[grouping]))])
            if deltas[name].n_unique() > limit and (elements_held(deltas, name, _span(deltas))[COUNT] > limit).any():
                yield name


def _span(deltas: pl.DataFrame) -> range:
    return ALWAYS[: deltas[PERIOD].to_numpy().max() + 1]


def merge_segments(store: Store) -> bool:
    """Merges one run of small neighbours in each stream that has many. False if none has."""
    merged = False
    with store.read() as connection:
        every = list(streams.every(connection))
    for stream in every:
        with store.read() as connection:
            if not (small := _small_neighbours(segments.sizes(connection, stream))):
                continue
            frames = list(segments.read(connection, stream, after=small.pop(0), through=max(small)))
        versions = segments.pack(pl.concat(frames, how="diagonal"))
        with store.write() as connection:
            segments.replace(connection, stream, dict(zip(small, map(len, frames), strict=True)), versions)
        merged = True
    return merged


def merge_archive(store: Store, least: int = _MANY_SEGMENTS) -> bool:
    """Merges small blocks in each of the archive's forms that has at `least` so many. False if none has."""
    with store.read() as connection:
        small = archive.small_blocks(connection, _SMALL_ARCHIVE_BLOCK)
    runs = [some for _, blocks in groupby(small, lambda block: block.form) if len(some := list(blocks)) >= least]
    for some in runs:
        old, size = {}, 0
        with store.read() as connection:
            kind = archive.kind_of(connection, some[0].form)
            for block in some:
                if size < 4 * _SMALL_ARCHIVE_BLOCK and (
                    data := archive.find_data(connection, block.form, block.number)
                ):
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
    merge_archive(store, least=2)


def _small_neighbours(sizes: dict[int, int]) -> list[int]:
    """The number before a run of segments that is worth merging, then theirs; empty if there is none."""
    run, rows = [0], 0
    for number, size in sizes.items():
        if size >= _FULL_SEGMENT // 4:
            if len(run) > _MANY_SEGMENTS:
                break
            run, rows = [number], 0
            continue
        run.append(number)
        if (rows := rows + size) >= _FULL_SEGMENT:
            return run
    return run if len(run) > _MANY_SEGMENTS else []
