"""What a batch changes: the spans of its records after it, less their spans before."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from scorestream.engine.columns import concatenated, gathered, replaced, where, without
from scorestream.engine.history import order_rests_on_fields
from scorestream.engine.in_force import Spans, spans_in_force, transitions
from scorestream.engine.numbering import begins, rows_at
from scorestream.engine.plan import Plan
from scorestream.engine.projection import Projection
from scorestream.engine.spans import FIRST, SIGN, STOP
from scorestream.engine.versions import KIND, OFFSET, ROW, SEQUENCE, Versions
from scorestream.model.expressions.tree import Type


class Update:
    """The same records before and after. `columns` are all that the sources which share it read of their table."""

    def __init__(self, before: Versions, after: Versions, columns: Mapping[str, Type] | None = None) -> None:
        self._before, self._after = before, after
        # A retraction must find what was added, also once other sources have come to read more.
        self._columns = dict(columns) if columns and not order_rests_on_fields(after.own) else {}
        self._known: dict[object, Spans] = {}

    def spans(self, plan: Plan) -> Spans:
        """With SIGN: 1 for those that are new, -1 for those that are gone."""
        projection = (
            plan.projection
            if plan.changes_of or plan.projection.past
            else replace(plan.projection, columns=self._columns | plan.projection.columns)
        )
        view = (plan.periods, plan.restated, plan.changes_of, repr(projection))
        if view not in self._known:
            spans, starts = spans_of(plan, self._after, projection)
            if len(self._before.own):
                old = spans_of(plan, self._before, projection, sign=-1)
                spans = _difference(spans, old.frame)
                starts.subtract(old.starts)
            self._known[view] = Spans(without(spans, SEQUENCE, KIND, ROW), starts)
        return self._known[view]


def spans_of(plan: Plan, versions: Versions, projection: Projection | None = None, sign: int = 1) -> Spans:
    """With SIGN, and before the source's condition is applied."""
    if plan.changes_of:
        spans = transitions(projection or plan.projection, versions, plan.periods, plan.changes_of)
    else:
        spans = spans_in_force(projection or plan.projection, versions, plan.periods, plan.restated)
    return Spans(replaced(spans.frame, pl.Series(SIGN, np.full(len(spans.frame), sign, np.int8))), spans.starts)


def _difference(new: pl.DataFrame, old: pl.DataFrame) -> pl.DataFrame:
    """Most spans stay as they were, or only stop earlier. Of those, just the periods that differ are left."""
    known = new[OFFSET].is_in(old[OFFSET].implode())
    spans = concatenated([where(new, known), old])
    # Spans of one side never overlap, so one version's content and start are found at most once on each.
    content, offsets = without(spans, STOP, SIGN).hash_rows().to_numpy(), spans[OFFSET].to_numpy()
    order = content.argsort()
    pairs = np.flatnonzero(begins(content[order]) | begins(offsets[order]))
    stops, signs = spans[STOP].to_numpy()[order], spans[SIGN].to_numpy()[order]
    rows, gains = order[pairs], np.add.reduceat(stops * signs, pairs)
    shorter, longer = np.minimum.reduceat(stops, pairs), np.maximum.reduceat(stops, pairs)
    firsts = np.where(np.diff(pairs, append=len(order)) == 1, spans[FIRST].to_numpy()[rows], shorter)
    kept = np.flatnonzero(gains)
    kept = kept[rows[kept].argsort()]
    differing = replaced(
        gathered(spans, rows_at(rows[kept])),
        pl.Series(FIRST, firsts[kept]),
        pl.Series(STOP, longer[kept]),
        pl.Series(SIGN, np.sign(gains[kept]).astype(np.int8)),
    )
    return concatenated([where(new, ~known), differing])
