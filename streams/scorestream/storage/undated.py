"""Finds when a child table's undated rows begin, which says whether a child counts before it was first seen."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import polars as pl

from scorestream.engine.versions import AT, FLAGS, KEY, KIND, SEGMENT, Flag, Kind, flagged
from scorestream.storage.lsm.state_store import StateStore

_ERASED = "::erased"  # the segment that erased the version's record


@dataclass
class _Scan:
    epoch: object
    through: int = 0  # the last segment that has been looked at
    # The undated versions that are the earliest at some segment, or would be but for an erased one.
    rows: pl.DataFrame = field(default_factory=pl.Schema(dict.fromkeys((SEGMENT, AT, _ERASED), pl.Int64)).to_frame)


_scans: WeakKeyDictionary[StateStore, _Scan] = WeakKeyDictionary()


def earliest_undated(store: StateStore, some: pl.DataFrame) -> dict[int, int]:
    """For `Versions.earliest_undated`. It takes a pass over the table, so it is empty unless `some` are undated."""
    if FLAGS not in some.columns or not some.select(flagged(Flag.UNDATED).any()).item():
        return {}
    scan = _scans.get(store)
    if not scan or scan.epoch != store.epoch or not _extended(scan, store):
        _extended(scan := _Scan(store.epoch), store)
        _scans[store] = scan
    rows, found = scan.rows.rows(), {}
    for segment in sorted({number for first, _, erased in rows for number in (first, erased) if number}):
        if times := [at for first, at, erased in rows if first <= segment and not (erased and erased <= segment)]:
            found[segment] = min(times)
    return found


def _extended(scan: _Scan, store: StateStore) -> bool:
    """False if it must begin again, since an erased record may have hidden one that it passed over."""
    if scan.through >= store.head:
        return True
    parts = [scan.rows]
    for versions in store.in_portions(store.changed(scan.through)):
        erased = pl.col(SEGMENT).filter(pl.col(KIND) == Kind.ERASURE).min().over(KEY).alias(_ERASED)
        if FLAGS in versions.columns:
            undated = versions.select(SEGMENT, AT, erased, FLAGS).filter(flagged(Flag.UNDATED))
            if scan.through and undated[_ERASED].count():
                return False
            parts.append(undated.group_by(SEGMENT, _ERASED).agg(pl.col(AT).min()).select(SEGMENT, AT, _ERASED))
    lasting = pl.col(_ERASED).is_null()
    is_lowest = pl.when(lasting).then(AT).cum_min().is_first_distinct()
    scan.rows, scan.through = pl.concat(parts).sort(SEGMENT, AT).filter(is_lowest | ~lasting), store.head
    return True
