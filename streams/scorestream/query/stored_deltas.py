"""Reads a build's deltas from its blocks: only those that a window of periods needs, or all, a range at a time."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import polars as pl
import sqlalchemy as sa

from scorestream.engine.cell_limit import list_columns
from scorestream.engine.columns import concatenated, replaced, where
from scorestream.engine.deltas import net, roll_up
from scorestream.engine.numbering import Codebook, decoded
from scorestream.engine.plan import PERIOD, Grouping, Plan
from scorestream.engine.spans import BACKFILL
from scorestream.query.cache import Cache
from scorestream.storage import aggregates
from scorestream.storage.aggregates import DELTA_LOG, Block
from scorestream.storage.levels import (
    BY_PERIOD,
    EVERY_PERIOD,
    RECENT,
    Levels,
    PeriodRange,
    by_grouping,
    divided,
    stacked,
)

_T = TypeVar("_T")

_WORTH_TOTALLING = 1_000  # deltas


class _RolledUp(NamedTuple):
    blocks: list[Block]  # of the delta log
    deltas: pl.DataFrame

    def estimated_size(self) -> float:
        return self.deltas.estimated_size()


@dataclass
class StoredDeltas:
    """Of one snapshot. A block never changes and its number is never given again, so `cache` can outlive that."""

    connection: sa.Connection
    cache: Cache
    plan: Plan
    build: int
    live: int  # the present period
    instead: pl.DataFrame | None = None  # a delta log to be read in place of the blocks
    start: int | None = None  # if given, only the backfills of records first seen in this period count
    _levels: dict[Grouping, Levels] = field(default_factory=dict)

    def during(self, grouping: Grouping, window: range) -> pl.DataFrame:
        """Deltas whose running sums are right within the window. They may cancel each other.

        Some before the window are totals of many periods, and stand at the first of those.
        """
        ranges = self._levels_of(grouping).ranges(BY_PERIOD, window) if window else []
        parts = [self._opening(grouping, one.periods.start) for one in ranges[:1] if one.periods.start]
        if window.start >= self.live:
            blocks = [*(block for one in ranges for block in one.blocks), *self._levels_of(grouping).recent]
            parts += [*map(self._from_live, blocks), *self._uncompacted(grouping)]
        else:
            parts += [self._read(grouping, BY_PERIOD, *one) for one in ranges if one.blocks]
            parts += self._unsorted(grouping)
        found = self._stacked(grouping, parts)
        return with_backfill_of(self.start, _before(window.stop, found))

    def portions(self, grouping: Grouping, window: range) -> list[range]:
        """The window in parts that each lie in one range, and so take little memory to read."""
        ranges = self._levels_of(grouping).ranges(BY_PERIOD, window)
        return [range(max(own.start, window.start), min(own.stop, window.stop)) for own, _ in ranges]

    def summaries(self, grouping: Grouping, slot: Hashable, work: Callable[[pl.DataFrame], _T]) -> Iterator[_T]:
        """What `work` makes of each range's netted deltas. It is done again only for ranges that have changed."""
        ranges = self._levels_of(grouping).ranges(BY_PERIOD)
        unsorted = self._stacked(grouping, self._unsorted(grouping))

        def summary(one: PeriodRange, more: pl.DataFrame | None) -> _T:
            frames = [*self._decoded(grouping, one.blocks), *([] if more is None else [more])]
            return work(with_backfill_of(self.start, net([self._stacked(grouping, frames)], grouping)))

        for one, more in zip(ranges, divided(unsorted, [one.periods.start for one in ranges]), strict=True):
            version = (one.blocks, None if more is None else more.hash_rows().sum())
            own = (slot, self.build, self.plan.fingerprint, self.start, grouping, one.periods.start)
            yield self.cache.recall(own, version, partial(summary, one, more))

    @cached_property
    def _blocks(self) -> dict[Grouping, list[Block]]:
        return by_grouping(aggregates.contents(self.connection, self.build) if self.instead is None else ())

    @property
    def _log(self) -> list[Block]:
        return self._blocks[DELTA_LOG]

    def _levels_of(self, grouping: Grouping) -> Levels:
        if grouping not in self._levels:
            self._levels[grouping] = Levels(self._blocks[grouping])
        return self._levels[grouping]

    def _opening(self, grouping: Grouping, start: int) -> pl.DataFrame:
        needed = list(self._levels_of(grouping).opening(start))

        def work() -> pl.DataFrame:
            frames = [_before(stop, frame) for blocks, stop in needed for frame in self._decoded(grouping, blocks)]
            return net([self._stacked(grouping, frames).with_columns(pl.col(PERIOD) * 0)], grouping)

        return self.cache.recall(("opening", self.build, grouping, start), needed, work)

    def _from_live(self, block: Block) -> pl.DataFrame:
        """The block with its past totalled, since the present period is read again and again."""

        def work() -> pl.DataFrame:
            (deltas,) = aggregates.read_as_stored(self.connection, [block])
            if block.rows >= _WORTH_TOTALLING:
                periods = deltas[PERIOD].to_numpy()
                deltas = net([replaced(deltas, pl.Series(PERIOD, periods * (periods >= self.live)))], block.grouping)
            return decoded(self._chosen(block.grouping, deltas))

        return self.cache.recall(("from live", block.id), self.live, work)

    def _unsorted(self, grouping: Grouping) -> list[pl.DataFrame]:
        """Those of level 0 and of the delta log, which may be of any periods."""
        recent = self._levels_of(grouping).recent
        found = [self._read(grouping, RECENT, EVERY_PERIOD, recent)] if recent else []
        return [*found, *self._uncompacted(grouping)]

    def _uncompacted(self, grouping: Grouping) -> list[pl.DataFrame]:
        if self.instead is not None:
            return [roll_up(self.instead, grouping, self.plan.groupings[grouping])]
        if not self._log:
            return []
        slot = ("log", self.build, grouping)
        return [self.cache.recall(slot, self._log, partial(self._rolled_up, grouping, slot)).deltas]

    def _rolled_up(self, grouping: Grouping, slot: Hashable) -> _RolledUp:
        """It goes on from the last result, unless some of that has been compacted."""
        last: _RolledUp | None = self.cache.last(slot)
        known = [last] if last and last.blocks == self._log[: len(last.blocks)] else []
        new = self._log[sum(len(one.blocks) for one in known) :]
        frames = [one.deltas for one in known]
        if new:
            deltas = self._logged(new)
            if len(deltas) >= _WORTH_TOTALLING or list_columns(deltas, grouping):
                deltas = roll_up(deltas, grouping, self.plan.groupings[grouping])
            frames.append(decoded(self._chosen(grouping, deltas)))
        return _RolledUp(self._log, concatenated(frames))

    def _logged(self, blocks: list[Block]) -> pl.DataFrame:
        """All groupings mostly ask for the same."""

        def work() -> pl.DataFrame:
            return stacked(aggregates.read_as_stored(self.connection, blocks), Codebook())

        return self.cache.recall(("log", self.build, blocks[0].id), blocks, work)

    def _read(self, grouping: Grouping, level: int, periods: range, blocks: list[Block]) -> pl.DataFrame:
        slot = ("blocks", self.build, grouping, level, periods.start)
        return self.cache.recall(slot, blocks, lambda: concatenated(self._decoded(grouping, blocks)))

    def _decoded(self, grouping: Grouping, blocks: list[Block]) -> list[pl.DataFrame]:
        return [self._chosen(grouping, frame) for frame in aggregates.read(self.connection, blocks)]

    def _chosen(self, grouping: Grouping, deltas: pl.DataFrame) -> pl.DataFrame:
        names = (*self.plan.stored(grouping), PERIOD, *sorted(self.plan.groupings[grouping]))
        return pl.DataFrame([deltas.get_column(name) for name in names])

    def _stacked(self, grouping: Grouping, frames: list[pl.DataFrame]) -> pl.DataFrame:
        return concatenated(frames) if frames else self.plan.no_deltas(grouping)


def with_backfill_of(start: int | None, frame: pl.DataFrame) -> pl.DataFrame:
    """Of deltas or spans: a record that was first seen after its table's start did not exist before that."""
    if start is None or BACKFILL not in frame.columns:
        return frame
    return where(frame, (frame[BACKFILL] == start).fill_null(True))


def _before(stop: int, deltas: pl.DataFrame) -> pl.DataFrame:
    kept = deltas[PERIOD] < stop
    return deltas if kept.all() else pl.DataFrame([column.filter(kept) for column in deltas])
