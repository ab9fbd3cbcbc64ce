"""The records that may count in some periods whatever the time, so that scores which read `as_of` need no others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from scorestream.engine.entries import counted
from scorestream.engine.plan import MARKS, Plan
from scorestream.engine.totals import running
from scorestream.engine.versions import KEY, UNKEPT
from scorestream.model.expressions.tree import TRUE, Bound, Call, Node, bounds
from scorestream.query.snapshot import Snapshot


@dataclass(frozen=True)
class _Found:
    keys: pl.Series
    segments: Mapping[int, int]  # by shard, how far the source was scored

    def estimated_size(self) -> float:
        return self.keys.estimated_size()


def candidates(snapshot: Snapshot, source: str, window: range) -> pl.Series | None:
    """The keys of all records that meet the source's condition in the window, and of some others. None for all.

    A reader goes through the table once for a window, and from then on only through the records that have changed.
    """
    plan, build = snapshot.generation.plan(source), snapshot.builds[source]
    # A record that lacks a field withholds scores even where it fails a term of the condition.
    if (condition := _timeless(plan.condition)) == TRUE or snapshot.stored_entries(source, (UNKEPT,))[UNKEPT].count():
        return None
    if len(running(snapshot.stored_entries(source, plan.caveats), [], MARKS, window)):  # or has an unknown one
        return None
    loose = Plan(source, plan.periods, condition, plan.restated, plan.changes_of)
    loose.reach = plan.reach
    slot, cache = ("candidates", build.id, plan.fingerprint, window), snapshot.reader.cache
    work = partial(_extended, snapshot, loose, window, cache.last(slot))
    return cache.recall(slot, snapshot.segments(source), work).keys


def _extended(snapshot: Snapshot, loose: Plan, window: range, known: _Found | None) -> _Found:
    segments = snapshot.segments(loose.source)
    if known is None or any(segments[shard] < at for shard, at in known.segments.items()):  # a later snapshot's
        known = _Found(pl.Series(KEY, dtype=pl.String), dict.fromkeys(segments, 0))
    portions = snapshot.kept_versions(loose, window, after=min(known.segments.values()))
    found = (spans[KEY] for portion in portions for spans in counted(loose, portion, window, snapshot.run_script))
    return _Found(pl.concat([known.keys, *(keys.cast(pl.String) for keys in found)]).unique(), segments)


def _timeless(condition: Node) -> Node:
    """What the condition asks beside its terms that read `as_of`."""
    if isinstance(condition, Call) and condition.op == "and":
        terms = tuple(term for term in map(_timeless, condition.args) if term != TRUE)
        return replace(condition, args=terms) if len(terms) > 1 else terms[0] if terms else TRUE
    return TRUE if Bound("as_of") in bounds(condition) else condition
