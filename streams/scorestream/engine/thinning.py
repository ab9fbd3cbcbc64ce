"""Leaves out the versions that cannot matter to some periods, before the engine spends time on ordering them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.cell_limit import long_lists
from scorestream.engine.milestones import instant_of
from scorestream.engine.ordering import out_of_order
from scorestream.engine.plan import Plan
from scorestream.engine.versions import ABSENT, AT, KEY, KIND, STATED_AT, Kind

_EARLY = np.iinfo(np.int64).min


def thinned(plan: Plan, window: range, versions: pl.DataFrame) -> pl.DataFrame:
    """Versions from which the engine makes the same spans within the window. A `Thin`, so KEY is a number.

    Whatever the engine must think about is left to it: ties, and all of a record that has a deletion, an absent field,
    a time to mend or a version that may reach back to the window. The history functions need every version.
    """
    if not len(versions):
        return versions
    records, kinds = versions[KEY].to_numpy(), versions[KIND].to_numpy()
    at, end = versions[AT].cast(pl.Int64).to_numpy(), plan.periods.end(window.start)
    inside = (plan.periods.start(window.start) <= at) & (at < plan.periods.start(window.stop))
    if plan.changes_of:
        return versions.filter(_any(records, inside))
    if plan.projection.past:
        return versions

    intricate = kinds >= Kind.DELETE
    for name in {ABSENT, STATED_AT}.intersection(versions.columns):
        intricate |= versions[name].is_not_null().to_numpy()
    for is_long in long_lists(versions).values():  # the field then counts as absent
        intricate |= is_long.to_numpy()
    intricate |= np.isin(records, out_of_order(versions, KEY).to_numpy())
    if plan.projection.milestones:
        earliest = pl.min_horizontal(
            instant_of(plan.projection, name, plan.periods) for name in plan.projection.milestones
        )
        reaches = (earliest < plan.periods.start(window.stop)).fill_null(False)
        intricate |= (at >= end) & versions.select(reaches).to_series().to_numpy()
    latest = _most(records, at if plan.restated else np.where(at < end, at, _EARLY))
    needed = (at == latest) | (inside & (at >= end)) | _any(records, intricate)
    # The earliest version says from when on the record counts.
    if plan.restated or plan.projection.created_at or plan.projection.undated:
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
