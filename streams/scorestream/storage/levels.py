"""How one grouping's blocks are arranged, so that neither a read nor a late change goes through all of history.

Level 0 has the latest deltas, of any periods. Each higher level divides all periods into ranges. Level 1 has the other
deltas, each in its period's range. A level above that has the totals of each range below it but the last, as deltas at
that range's first period. So the totals before a range are in one range of each higher level.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from scorestream.engine.numbering import Codebook, rows_at, sorting
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import PERIOD, Grouping
from scorestream.storage.aggregates import Block

RECENT, BY_PERIOD = 0, 1
EVERY_PERIOD = range(NEVER + 1)  # some marks stand at NEVER

_WORTH_A_CHUNK = 5_000  # rows; a query on many smaller chunks takes longer than copying them into one


class PeriodRange(NamedTuple):
    """Its deltas are those of all its blocks. It keeps one block even if they have all cancelled."""

    periods: range
    blocks: list[Block]


class Levels:
    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks: dict[int, dict[int, list[Block]]] = defaultdict(lambda: {0: []})
        for block in blocks:
            self._blocks[block.extent.level].setdefault(block.extent.start, []).append(block)

    @property
    def recent(self) -> list[Block]:
        return self._blocks[RECENT][0]

    @property
    def height(self) -> int:
        """The highest level that has a block."""
        return max((level for level, starts in self._blocks.items() if any(starts.values())), default=RECENT)

    def ranges(self, level: int, window: range = EVERY_PERIOD) -> list[PeriodRange]:
        """Those that have some of the window's periods, in order. A level without blocks is one range."""
        edges = [*sorted(self._blocks[level]), EVERY_PERIOD.stop]
        edges = edges[bisect_right(edges, window.start) - 1 : bisect_left(edges, window.stop) + 1]
        return [PeriodRange(range(start, stop), self._blocks[level][start]) for start, stop in pairwise(edges)]

    def opening(self, start: int) -> Iterator[tuple[list[Block], int]]:
        """Blocks, each with a period. Their deltas before it add up to all of level 1 before the range at `start`."""
        level = BY_PERIOD
        while start:
            (above,) = self.ranges(level := level + 1, range(start - 1, start))
            yield above.blocks, start
            start = above.periods.start


def by_grouping(blocks: Iterable[Block]) -> defaultdict[Grouping, list[Block]]:
    found = defaultdict(list)
    for block in blocks:
        found[block.grouping].append(block)
    return found


def stacked(frames: Sequence[pl.DataFrame], codebook: Codebook) -> pl.DataFrame:
    """Blocks as they are stored, as one frame with coded texts."""
    columns = []
    for name in frames[0].columns:
        first, *others = (frame.get_column(name) for frame in frames)
        is_text = isinstance(first.dtype, pl.String | pl.Categorical)
        column = codebook.code(first) if is_text else first
        dtype = column.dtype
        for other in others:
            column.append(other.cast(dtype) if is_text else other)
        columns.append(column.rechunk() if len(column) < _WORTH_A_CHUNK * len(frames) else column)
    return pl.DataFrame(columns)


def divided(deltas: pl.DataFrame, starts: Sequence[int]) -> Iterator[pl.DataFrame | None]:
    """For each of a level's ranges, which have those `starts`, its deltas if there are any."""
    if len(starts) == 1:
        yield deltas if len(deltas) else None
        return
    order, periods = sorting(deltas[PERIOD].to_numpy().astype(np.int64))
    for first, stop in pairwise([*periods.searchsorted(starts), len(periods)]):
        yield deltas[rows_at(order[first:stop])] if first < stop else None
