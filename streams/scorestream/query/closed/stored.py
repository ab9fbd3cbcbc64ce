"""The scores that a closing stored: which closing holds a period, and reading and packing its blocks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from scorestream.engine.numbering import as_elements, decoded
from scorestream.engine.periods import Periods
from scorestream.engine.plan import PERIOD, dimension
from scorestream.engine.totals import COUNT, VALUE
from scorestream.query.closed.past import PastSnapshot, at_moment, present_of
from scorestream.query.query import Query, check_size, every_period
from scorestream.query.score_frames import ScoreFrame, frame_from
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.storage import closings
from scorestream.storage.closings import ANY_OTHER_DOMAIN, Block, Closed, Frames
from scorestream.storage.frames import pack, unpack
from scorestream.storage.reports import is_storable_domain


def closings_of(snapshot: Snapshot, indicator: str) -> list[Closed]:
    """Those that hold some of its periods now, in order of time."""
    present = present_of(snapshot)
    if not present.closings_revision:
        return []
    name, version = snapshot.present_name(indicator), (present.closings_revision, present.generation.id)
    return present.reader.cache.recall(("closings", name), version, partial(closings.of, present.connection, name))


def at_closing(snapshot: Snapshot, closing: int, *, as_defined: bool = True) -> Snapshot:
    present = present_of(snapshot)
    at, moment = present.once(("moment", closing), partial(closings.moment_of, present.connection, closing))
    return at_moment(snapshot, ("closing", closing), at, moment, closing=closing, as_defined=as_defined)


def by_closing(snapshot: Snapshot, query: Query, periods: Periods) -> list[tuple[Snapshot, Query]]:
    """The query in consecutive parts, each with the snapshot that answers it. Its window is in `periods`.

    A period belongs to the first closing that reaches its end. Those that none reaches are the snapshot's own.
    """
    parts, rest = [], query.window
    for closed in () if snapshot.variant.current else closings_of(snapshot, query.indicator):
        if isinstance(snapshot, PastSnapshot) and closed.closing > snapshot.moment.closings:
            break
        if window := range(rest.start, min(rest.stop, periods.holding(closed.until))):
            parts.append((at_closing(snapshot, closed.closing), replace(query, indicator=closed.name, window=window)))
            rest = range(window.stop, rest.stop)
    return [*parts, (snapshot, replace(query, window=rest))] if rest else parts


def stored_frames(snapshot: PastSnapshot, query: Query) -> Iterator[ScoreFrame | range]:
    """For consecutive parts of the window, what the snapshot's own closing stored, or else just the part."""
    at, stop, rows = query.window.start, query.window.stop, 0
    for block in _blocks_for(snapshot, query):
        if window := range(max(at, block.window.start), min(stop, block.window.stop)):
            if at < window.start:
                yield range(at, window.start)
            frame = _chosen(block_frame(snapshot, block), replace(query, window=window))
            check_size(query.window, rows := rows + (0 if frame.cells is None else len(frame.cells)))
            yield frame
            at = window.stop
    if at < stop:
        yield range(at, stop)


def block_frame(snapshot: Snapshot, block: Block) -> ScoreFrame:
    """Its elements are plain texts."""

    def read() -> ScoreFrame:
        stored = closings.frames(snapshot.connection, block)
        periods = unpack(stored.periods)
        numbers = every_period(range(block.window.start, block.window.start + len(periods)))
        return ScoreFrame(numbers.hstack(periods), None if stored.cells is None else unpack(stored.cells))

    return present_of(snapshot).reader.cache.recall(("closed block", block.id), None, read)


def packed(frame: ScoreFrame) -> Frames:
    cells = None if frame.cells is None else pack(decoded(frame.cells)).data
    return Frames(pack(frame.periods.drop(PERIOD)).data, cells)


def _blocks_for(snapshot: PastSnapshot, query: Query) -> list[Block]:
    """Empty if the query combines several elements or domains into one score, which only the versions can do."""
    d, own = snapshot.definitions, closings_of(snapshot, query.indicator)
    blocks = next((closed.blocks for closed in own if closed.closing == snapshot.closing), [])
    merged = [name for name, _ in set(query.elements) if name not in query.by]
    spread = (d.breakdowns[name] for name in query.breakdowns if query.children and name in d.breakdowns)
    domains = {""} if covered(d, query.domain) is None else set(query.domain or ())
    if (
        snapshot.variant.current
        or len(merged) > len(set(merged))
        or len(domains) != 1
        or any(one.parents or (one.elements_from and one.elements_from.parent) for one in spread)
    ):
        return []
    if snapshot.unvaried and (
        d.indicators[query.indicator].formula
        or Periods.of_indicator(d, query.indicator)
        != Periods.of_indicator(snapshot.unvaried.definitions, query.indicator)
    ):
        return []
    (domain,), breakdowns = domains, tuple(sorted(query.breakdowns))
    if is_storable_domain(domain) and not any(block.domain == domain for block in blocks):
        domain = ANY_OTHER_DOMAIN
    return [block for block in blocks if (block.breakdowns, block.domain) == (breakdowns, domain)]


def _chosen(frame: ScoreFrame, query: Query) -> ScoreFrame:
    within, by = pl.col(PERIOD).is_between(query.window.start, query.window.stop, "left"), query.cell[1:]
    periods = frame.periods.slice(query.window.start - frame.periods[PERIOD][0], len(query.window))
    if frame.cells is None:
        return ScoreFrame(periods)
    cells = frame.cells.filter(within)
    for breakdown in {name for name, _ in query.elements}:
        wanted = pl.Series([element for name, element in query.elements if name == breakdown], dtype=pl.String)
        cells = cells.filter(pl.col(dimension(breakdown)).is_in(wanted.implode(), nulls_equal=True))
    cells = cells.select(*query.cell, VALUE, COUNT)
    return ScoreFrame(periods, as_elements(cells, by)) if by else frame_from(periods, cells, by)
