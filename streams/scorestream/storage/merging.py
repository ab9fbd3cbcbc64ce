"""Works out the blocks that a grouping gets, and loses, when deltas are added to it. See `levels.py`."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import sqlalchemy as sa

from scorestream.engine.columns import replaced
from scorestream.engine.deltas import net
from scorestream.engine.numbering import Codebook, Numbers
from scorestream.engine.plan import PERIOD, Grouping
from scorestream.engine.spans import BACKFILL
from scorestream.storage import aggregates
from scorestream.storage.aggregates import Block, Extent, Rewrite
from scorestream.storage.frames import pack
from scorestream.storage.levels import BY_PERIOD, EVERY_PERIOD, RECENT, Levels, PeriodRange, divided

BLOCK_ROWS = 30_000  # level 0 holds at most so many, and a range is divided once it has twice as many
FAN_OUT = 4  # the fewest periods, or ranges of the level below, for a new range. So each level has fewer ranges.

_LARGEST_BLOCK = 2_000_000  # where a few periods have that many deltas


class Merger:
    """For one rewrite of one grouping, which has the `blocks`. It writes nothing."""

    def __init__(
        self, connection: sa.Connection, grouping: Grouping, blocks: list[Block], codebook: Codebook | None = None
    ) -> None:
        self._connection, self._grouping, self._code = connection, grouping, (codebook or Codebook()).code_frame
        self._levels, self._rewrite = Levels(blocks), Rewrite(grouping, blocks, [], [])

    def adding(self, deltas: pl.DataFrame) -> Rewrite:
        """The deltas are netted. They wait at level 0, so that many late changes share the rewriting of a range."""
        recent = self._levels.recent
        if len(deltas) + _rows(recent) <= BLOCK_ROWS:
            self._put(RECENT, 0, self._merged(_like_sized(recent, len(deltas)), deltas))
        elif len(deltas := self._merged(recent, deltas)) <= BLOCK_ROWS // 2:
            self._put(RECENT, 0, deltas)
        else:
            self._distribute(BY_PERIOD, self._code(deltas), None)
        return self._rewrite

    def emptying(self) -> Rewrite:
        """Moves level 0 up, if there are higher levels."""
        if self._levels.recent and self._levels.height > RECENT:
            self._distribute(BY_PERIOD, self._merged(self._levels.recent), None)
        return self._rewrite

    def netting(self, level: int, period: int) -> Rewrite:
        """Makes one block of the range that has the period."""
        ((periods, blocks),) = self._levels.ranges(level, range(period, period + 1))
        if len(blocks) > 1:
            self._put(level, periods.start, self._merged(blocks))
        return self._rewrite

    def _distribute(self, level: int, deltas: pl.DataFrame, below: Numbers | None) -> None:
        """`below` has the first periods of the ranges of the level below, unless this is level 1."""
        ranges, above = self._levels.ranges(level), []
        starts = [one.periods.start for one in ranges]
        for one, part in zip(ranges, divided(deltas, starts), strict=True):
            if part is None:
                continue
            start, is_last = one.periods.start, one.periods.stop == EVERY_PERIOD.stop
            if _is_divisible(one, part, below):
                old = self._taken(one.blocks)
                whole = net([*old, part], self._grouping) if old else part
                firsts = [start, *_cuts(whole, below)]
                added = [
                    (first, whole.clear() if piece is None else piece)
                    for first, piece in zip(firsts, divided(whole, firsts), strict=True)
                ]
                for first, piece in added:
                    self._put(level, first, piece)
                starts += firsts[1:]
                above += [] if is_last else [_at(start, self._negated(frame)) for frame in old]
            else:
                self._put(level, start, self._merged(_like_sized(one.blocks, len(part)), part))
                added = [(start, part)]
            above += [_at(first, piece) for first, piece in (added[:-1] if is_last else added)]
        if above and len(totals := net(above, self._grouping)):
            self._distribute(level + 1, totals, np.sort(starts))

    def _taken(self, blocks: Sequence[Block]) -> list[pl.DataFrame]:
        self._rewrite.gone.extend(blocks)
        return [self._code(frame) for frame in aggregates.read_as_stored(self._connection, blocks)]

    def _merged(self, blocks: Sequence[Block], *more: pl.DataFrame) -> pl.DataFrame:
        frames = [*self._taken(blocks), *(map(self._code, more) if blocks else more)]
        return net(frames, self._grouping) if len(frames) > 1 else frames[0]

    def _negated(self, deltas: pl.DataFrame) -> pl.DataFrame:
        return deltas.with_columns(pl.exclude(*{*self._grouping, BACKFILL, PERIOD}) * -1)

    def _put(self, level: int, start: int, deltas: pl.DataFrame) -> None:
        if len(periods := deltas[PERIOD].to_numpy()):
            self._rewrite.new.append((pack(deltas), Extent(level, start, int(periods.min()), int(periods.max()))))
        elif level > RECENT:
            self._rewrite.new.append((pack(deltas), Extent(level, start)))


def _is_divisible(one: PeriodRange, new: pl.DataFrame, below: Numbers | None) -> bool:
    if _rows(one.blocks) + len(new) <= 2 * BLOCK_ROWS:
        return False
    edges = [at for block in one.blocks if block.rows for at in (block.extent.earliest, block.extent.latest)]
    return int(np.ptp(_positions(np.append(new[PERIOD].to_numpy(), edges), below))) + 1 >= 2 * FAN_OUT


def _cuts(deltas: pl.DataFrame, below: Numbers | None) -> Iterator[int]:
    """The periods at which further ranges start, so that each has about BLOCK_ROWS."""
    positions, row = _positions(np.sort(deltas[PERIOD].to_numpy()), below), 0
    while row + BLOCK_ROWS < len(positions):
        cut = max(positions[row + BLOCK_ROWS], positions[row] + FAN_OUT)
        if (row := int(positions.searchsorted(cut))) < len(positions):
            yield int(cut if below is None else below[cut])


def _positions(periods: Numbers, below: Numbers | None) -> Numbers:
    """Above level 1, ranges are measured in those of the level below."""
    return periods if below is None else below.searchsorted(periods, "right") - 1


def _at(period: int, deltas: pl.DataFrame) -> pl.DataFrame:
    return replaced(deltas, pl.Series(PERIOD, np.full(len(deltas), period, np.int32)))


def _rows(blocks: Sequence[Block]) -> int:
    return sum(block.rows for block in blocks)


def _like_sized(blocks: Sequence[Block], rows: int) -> list[Block]:
    """The blocks to merge with one of that many rows. Each row is then rewritten only as its block doubles."""
    taken = []
    for block in sorted(blocks, key=lambda block: block.rows):
        if block.rows <= max(2 * rows, BLOCK_ROWS // 150) and rows + block.rows <= _LARGEST_BLOCK:
            taken.append(block)
            rows += block.rows
    return taken
