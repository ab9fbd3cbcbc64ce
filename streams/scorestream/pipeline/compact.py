"""Folding: turns journal pages into pages for each cut, and merges small segments, so that reads stay short."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import polars as pl
import sqlalchemy as sa

from scorestream.engine.codes import Codebook, decoded
from scorestream.engine.entries import ALWAYS, net, roll_up
from scorestream.engine.plan import PERIOD, Plan, dimension
from scorestream.engine.totals import COUNT, elements_held
from scorestream.model.definitions.resolve import element_limit
from scorestream.storage import builds, generations, ledger, segments, streams, twins
from scorestream.storage.database import Store
from scorestream.storage.frames import pack
from scorestream.storage.generations import Generation
from scorestream.storage.ledger import JOURNAL, Page

_MANY_PAGES = 16
_ROWS_AT_ONCE = 500_000
_LARGEST_PAGE = 2_000_000
_MANY_SEGMENTS = 32
_FULL_SEGMENT = 100_000


def fold(store: Store, *, wholly: bool = False) -> bool:
    """Folds each journal that has grown long, or `wholly` each that has any page. False if there was none."""
    with store.read() as connection:
        owners = {build: (g, source) for g in generations.active(connection) for source, build in g.builds.items()}
        journals = {build: ledger.contents(connection, build, [JOURNAL]) for build in owners}
    due = [
        build
        for build, pages in journals.items()
        if len(pages) >= (1 if wholly else _MANY_PAGES) or sum(page.rows for page in pages) >= _ROWS_AT_ONCE
    ]

    def fold_one(build: int) -> bool:
        with store.one_era():
            return _fold_build(store, *owners[build])

    with ThreadPoolExecutor(2 if wholly else 1, "folding") as threads:  # wholly, it is what a command waits for
        return any(list(threads.map(fold_one, due)))


def _fold_build(store: Store, generation: Generation, source: str) -> bool:
    plan, number = generation.plan(source), generation.builds[source]
    with store.read() as connection:
        build, pages = builds.every(connection, [number]).get(number), ledger.contents(connection, number)
        waiting = [page for page in pages if page.cut == JOURNAL]
        if not build or build.plan != plan.fingerprint or not waiting:
            return False
        sums = accumulate((page.rows for page in waiting), initial=0)
        gone = [page for page, before in zip(waiting, sums, strict=False) if before < _ROWS_AT_ONCE]
        code = Codebook()
        journal = pl.concat(map(code, ledger.read_as_stored(connection, gone)))
        runaway = {*build.runaway, *_runaways(connection, generation, plan, journal, pages, build.runaway)}
        folded = {}
        for cut, measures in plan.cuts.items():
            own = [page for page in pages if page.cut == cut]
            if runaway.intersection(cut):
                gone += own
            elif len(entries := roll_up(journal, cut, measures)):
                if small := _like_sized(own, len(entries)):
                    entries = net([*map(code, (*ledger.read_as_stored(connection, small), entries))], cut)
                    gone += small
                folded[cut] = pack(entries)
    with store.write() as connection:
        if ledger.remove(connection, gone):
            builds.set_runaway(connection, number, runaway)
            for cut, page in folded.items():
                ledger.add(connection, number, cut, page)
    return True


def _like_sized(pages: Sequence[Page], rows: int) -> list[Page]:
    """The pages to merge with one of that many rows. Each row is then rewritten only as its page doubles."""
    taken = []
    for page in sorted(pages, key=lambda page: page.rows):
        if page.rows <= max(2 * rows, 5_000) and rows + page.rows <= _LARGEST_PAGE:
            taken.append(page)
            rows += page.rows
    return taken


def _runaways(
    connection: sa.Connection,
    generation: Generation,
    plan: Plan,
    journal: pl.DataFrame,
    pages: list[Page],
    known: list[str],
) -> Iterator[str]:
    """The dimensions that have more elements than their limit in some period."""
    for breakdown in plan.elements:
        limit, name, cut = element_limit(generation.definitions, breakdown), dimension(breakdown), plan.cut([breakdown])
        if limit is not None and name not in known:
            stored = ledger.read(connection, (page for page in pages if page.cut == cut))
            entries = pl.concat([*stored, decoded(roll_up(journal, cut, plan.cuts[cut]))])
            if entries[name].n_unique() > limit and (elements_held(entries, name, _span(entries))[COUNT] > limit).any():
                yield name


def _span(entries: pl.DataFrame) -> range:
    return ALWAYS[: entries[PERIOD].to_numpy().max() + 1]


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
        versions = twins.pack(pl.concat(frames, how="diagonal"))
        with store.write() as connection:
            segments.replace(connection, stream, dict(zip(small, map(len, frames), strict=True)), versions)
        merged = True
    return merged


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
