"""Leaves out the versions that cannot matter to some periods, before the engine spends time on ordering them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.plan import Plan
from scorestream.engine.versions import ABSENT, AT, KEY, KIND, Kind

_EARLY = np.iinfo(np.int64).min


def thinned(plan: Plan, window: range, versions: pl.DataFrame) -> pl.DataFrame:
    """Versions from which the engine makes the same spans within the window. A `Thin`, so KEY is a number.

    Whatever the engine must think about is left to it: ties, and all of a record that has a deletion or partial update.
    """
    if not len(versions):
        return versions
    records, kinds = versions[KEY].to_numpy(), versions[KIND].to_numpy()
    at, end = versions[AT].cast(pl.Int64).to_numpy(), plan.periods.end(window.start)
    inside = (plan.periods.start(window.start) <= at) & (at < plan.periods.start(window.stop))
    if plan.changes_of:
        return versions.filter(_any(records, inside))

    intricate = kinds >= Kind.DELETE
    if ABSENT in versions.columns:
        intricate |= versions[ABSENT].is_not_null().to_numpy()
    latest = _most(records, at if plan.restated else np.where(at < end, at, _EARLY))
    needed = (at == latest) | (inside & (at >= end)) | _any(records, intricate)
    if plan.restated or plan.reach.created_at:  # the earliest version says from when on the record counts
        needed |= (-at == _most(records, -at)) & (plan.restated | (latest == _EARLY))
    return versions.filter(needed)


def _most(records: NDArray[np.uint32], values: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each version, the greatest value of its record."""
    most = np.full(int(records.max()) + 1, _EARLY)
    np.maximum.at(most, records, values)
    return most[records]


def _any(records: NDArray[np.uint32], holds: NDArray[np.bool_]) -> NDArray[np.bool_]:
    found = np.zeros(int(records.max()) + 1, bool)
    found[records[holds]] = True
    return found[records]
