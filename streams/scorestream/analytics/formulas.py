"""The scores of a formula, cell by cell from those of its components."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from scorestream.analytics.query import REASON, STATUS, Query, answer_schema
from scorestream.definitions.formula import Component, Formula, Number, components
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import VALUE
from scorestream.errors import UsageError
from scorestream.expressions.numbers import divide

_OPERATIONS: Mapping[str, Callable[..., pl.Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
}


def formula_scores(formula: Formula, query: Query, scores: Callable[[Query], pl.DataFrame]) -> pl.DataFrame:
    columns = {part: f"#{number}" for number, part in enumerate(dict.fromkeys(components(formula)))}
    parts = {column: scores(replace(query, indicator=part.indicator)) for part, column in columns.items()}
    stacked = pl.concat(parts.values())
    states = stacked.group_by(PERIOD).agg(pl.col(REASON).max(), pl.col(STATUS).max())
    cells = stacked.select(query.cell).unique().join(states, on=PERIOD)
    for column, part in parts.items():
        cells = cells.join(
            part.select(*query.cell, pl.col(VALUE).alias(column)), on=query.cell, how="left", nulls_equal=True
        )
    cells = cells.with_columns(_evaluated(formula, columns).alias(VALUE))
    return pl.concat([pl.DataFrame(schema=answer_schema(query.by)), cells.drop(*parts)], how="diagonal")


def _evaluated(formula: Formula, columns: Mapping[Component, str]) -> pl.Expr:
    if isinstance(formula, Number):
        return pl.lit(formula.value, pl.Float64)
    if isinstance(formula, Component):
        return pl.col(columns[formula])
    if formula.op not in _OPERATIONS:
        raise UsageError(f"'{formula.op}' is not supported in formulas yet")
    return _OPERATIONS[formula.op](*(_evaluated(arg, columns) for arg in formula.args))
