"""Finds the periods whose scores some deltas change, so that only those are materialized again."""

import numpy as np
import polars as pl

from scorestream.engine.periods import NEVER
from scorestream.engine.plan import PERIOD, ROWS, Plan
from scorestream.engine.ranges import merged
from scorestream.engine.running_sums import RunningSums
from scorestream.engine.spans import FIRST, STOP

_MOST_DELTAS = 20_000  # more are a backlog's, which is not worth slowing down
_MOST_RANGES = 8


def changed_periods(plan: Plan, delta_log: pl.DataFrame) -> list[range]:
    """A few ranges, outside which the running sums of all cells are zero. There is at least one, perhaps empty.

    A change retracts a long span and adds most of it again, so its first delta is often long before it has any effect.
    """
    if len(delta_log) > _MOST_DELTAS:
        return [range(delta_log[PERIOD].to_numpy().min().item(), NEVER)]
    cells = [name for name in plan.dimensions if delta_log[name].null_count() < len(delta_log)]
    measures = [name for name in plan.measures if name == ROWS or (delta_log[name] != 0).any()]
    spans = RunningSums(delta_log, cells, range(NEVER)).spans(measures)
    changed = np.any([(spans[name] != 0).to_numpy() for name in measures], axis=0)
    edges = (spans[edge].to_numpy()[changed].tolist() for edge in (FIRST, STOP))
    return merged(set(map(range, *edges)), most=_MOST_RANGES) or [range(NEVER, NEVER)]
