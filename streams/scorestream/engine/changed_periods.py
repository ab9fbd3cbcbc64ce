"""Finds the periods whose scores some deltas change, so that only those are materialized again."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.columns import without
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import PERIOD, Plan
from scorestream.engine.ranges import merged

_MOST_DELTAS = 20_000  # more are a backlog's, which is not worth slowing down
_MOST_RANGES = 8


def changed_periods(plan: Plan, delta_log: pl.DataFrame) -> list[range]:
    """A few ranges, outside which the running sums of all cells are zero. There is at least one, perhaps empty.

    A change retracts a long span and adds most of it again, so its first delta is often long before it has any effect.
    One running sum stands for all: each measure of each cell enters it with a hash of its own as the factor, modulo
    2**64. So it is zero where they all are, and elsewhere only by a collision of hashes.
    """
    periods = delta_log[PERIOD].to_numpy()
    if len(delta_log) > _MOST_DELTAS:
        return [range(periods.min().item(), NEVER)]
    cells = without(delta_log, PERIOD, *plan.measures).hash_rows().to_numpy()
    measures = np.stack([delta_log[name].cast(pl.UInt64, wrap_numerical=True).to_numpy() for name in plan.measures])
    sums = (measures * _mixed(cells + _mixed(np.arange(len(measures), dtype=np.uint64))[:, None])).sum(axis=0)
    order = periods.argsort()
    edges, running = np.append(periods[order], NEVER), sums[order].cumsum()
    changed = np.flatnonzero((running != 0) & (edges[:-1] < edges[1:]))
    found = map(range, edges[changed].tolist(), edges[changed + 1].tolist())
    return merged(found, most=_MOST_RANGES) or [range(NEVER, NEVER)]


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """An odd hash of each, by SplitMix64. Polars does not promise that sums of its own hashes seldom collide."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return (numbers ^ (numbers >> np.uint64(31))) | np.uint64(1)
