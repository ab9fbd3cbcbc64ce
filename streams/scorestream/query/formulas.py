"""Computes the scores of a formula, cell by cell, from those of its components."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from scorestream.engine.numbering import rows_at
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import COUNT, VALUE
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import components_of
from scorestream.model.expressions.evaluate import compute
from scorestream.model.expressions.formula import Component, Formula, parse_formula
from scorestream.model.expressions.tree import Call, fields, walk
from scorestream.query.query import REASON, STATUS
from scorestream.query.score_frames import ScoreFrame, Status, aligned, period_rows


def formula_frame(formula: Formula, parts: Mapping[Component, ScoreFrame]) -> ScoreFrame:
    """The score frames are of one window. The formula has each cell that one of them has."""
    frames = list(parts.values())
    own = _evaluated(formula, {part: frame.periods[VALUE] for part, frame in parts.items()})
    status = pl.max_horizontal(frame.periods[STATUS] for frame in frames)
    refusals = (pl.when(frame.periods[STATUS] == Status.WITHHELD).then(frame.periods[REASON]) for frame in frames)
    reason = pl.coalesce(*refusals, _all_reasons(frames))
    periods = period_rows(pl.DataFrame([frames[0].periods[PERIOD], own]), pl.col(VALUE), 0, status, reason)

    if not (listed := {part: frame.cells for part, frame in parts.items() if frame.cells is not None}):
        return ScoreFrame(periods)
    cells, positions = aligned(list(listed.values()))
    values = {part: frame.at(VALUE, cells) for part, frame in parts.items()}
    for (part, theirs), at in zip(listed.items(), positions, strict=True):
        values[part].scatter(rows_at(at), theirs[VALUE])
    return ScoreFrame(
        periods, cells.hstack([_evaluated(formula, values), pl.Series(COUNT, np.zeros(len(cells), np.int64))])
    )


@memoized
def is_ratio(d: Definitions, indicator: str) -> bool:
    """Whether it is an average, divides by a score, or rests on one that does. Such scores cannot be averaged."""
    if (formula := d.indicators[indicator].formula) is None:
        return d.indicators[indicator].aggregate == "average"
    return _divides(parse_formula(formula)) or any(is_ratio(d, part.indicator) for part in components_of(d, indicator))


def _divides(formula: Formula) -> bool:
    return any(isinstance(node, Call) and node.op == "/" and fields(node.args[1]) for node in walk(formula.tree))


def _evaluated(formula: Formula, values: Mapping[Component, pl.Series]) -> pl.Series:
    frame = pl.DataFrame({str(index): values[part] for index, part in enumerate(formula.components)})
    return compute(formula.tree, frame).alias(VALUE)


def _all_reasons(frames: list[ScoreFrame]) -> pl.Expr:
    """Those of the components, each once."""
    given = [frame.periods[REASON] for frame in frames if frame.periods[REASON].count()]
    if len(given) < 2:
        return pl.lit(given[0] if given else None, pl.String)
    parts = pl.concat_str(given, separator="; ", ignore_nulls=True).str.split("; ")
    return parts.list.unique(maintain_order=True).list.join("; ").replace("", None)
