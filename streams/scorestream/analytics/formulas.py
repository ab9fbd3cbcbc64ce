"""The scores of a formula, cell by cell from those of its components."""

import operator
from collections.abc import Callable, Mapping
from functools import partial

import polars as pl

from scorestream.analytics.query import REASON, STATUS
from scorestream.analytics.sheets import Sheet, Status, aligned, period_rows
from scorestream.definitions.components import components_of
from scorestream.definitions.memo import memoized
from scorestream.definitions.model import Definitions
from scorestream.engine.numbering import rows_at
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import COUNT, VALUE
from scorestream.expressions.evaluate import COMPARISONS
from scorestream.expressions.formula import Component, Formula, Number, Operation, components, parse_formula
from scorestream.expressions.kernels import divide, finite, remainder, round_to


def _extreme(pick: Callable[..., pl.Expr], *args: pl.Expr) -> pl.Expr:
    return pl.when(pl.all_horizontal(arg.is_not_null() for arg in args)).then(pick(*args))


_NUMBERS: Mapping[str, Callable[..., pl.Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": partial(remainder, type="float"),
    "power": pl.Expr.pow,
    "abs": pl.Expr.abs,
    "floor": pl.Expr.floor,
    "ceil": pl.Expr.ceil,
    "sqrt": pl.Expr.sqrt,
    "ln": pl.Expr.log,
    "min": partial(_extreme, pl.min_horizontal),
    "max": partial(_extreme, pl.max_horizontal),
    "coalesce": pl.coalesce,
    "if": lambda test, then, otherwise: pl.when(test).then(then).when(~test).then(otherwise),
}
_CONDITIONS: Mapping[str, Callable[..., pl.Expr]] = {
    **COMPARISONS,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "is_null": pl.Expr.is_null,
}


def formula_sheet(formula: Formula, parts: Mapping[Component, Sheet]) -> Sheet:
    """The sheets are of one window. The formula has each cell that one of them has."""
    sheets = list(parts.values())
    own = sheets[0].periods.select(PERIOD)
    own = own.with_columns(_evaluated(formula, {part: sheet.periods[VALUE] for part, sheet in parts.items()}, len(own)))
    status = pl.max_horizontal(sheet.periods[STATUS] for sheet in sheets)
    reason = pl.when(status == Status.WITHHELD.value).then(pl.coalesce(sheet.periods[REASON] for sheet in sheets))
    periods = period_rows(own, pl.col(VALUE), 0, status, reason)

    if not (listed := {part: sheet.cells for part, sheet in parts.items() if sheet.cells is not None}):
        return Sheet(periods)
    cells, places = aligned(list(listed.values()))
    values = {part: sheet.at(VALUE, cells) for part, sheet in parts.items()}
    for (part, theirs), at in zip(listed.items(), places, strict=True):
        values[part].scatter(rows_at(at), theirs[VALUE])
    return Sheet(periods, cells.with_columns(_evaluated(formula, values, len(cells)), pl.lit(0, pl.Int64).alias(COUNT)))


@memoized
def is_ratio(d: Definitions, indicator: str) -> bool:
    """Whether it is an average, divides by a score, or rests on one that does. Such scores cannot be averaged."""
    if (formula := d.indicators[indicator].formula) is None:
        return d.indicators[indicator].aggregate == "average"
    return _divides(parse_formula(formula)) or any(is_ratio(d, part.indicator) for part in components_of(d, indicator))


def _divides(formula: Formula) -> bool:
    if not isinstance(formula, Operation):
        return False
    return (formula.op == "/" and any(components(formula.args[1]))) or any(map(_divides, formula.args))


def _evaluated(formula: Formula, values: Mapping[Component, pl.Series], length: int) -> pl.Series:
    """One operation at a time: as one expression, each guard against infinity would double all that is below it."""
    if isinstance(formula, Number):
        return pl.repeat(formula.value, length, dtype=pl.Float64, eager=True).alias(VALUE)
    if isinstance(formula, Component):
        return values[formula]
    frame = pl.DataFrame({str(place): _evaluated(arg, values, length) for place, arg in enumerate(formula.args)})
    args = [pl.col(name) for name in frame.columns]
    if formula.op in _CONDITIONS:
        result = _CONDITIONS[formula.op](*args)
    elif formula.op == "round":
        places = formula.args[1]
        result = round_to(args[0], int(places.value or 0) if isinstance(places, Number) else 0, "float")
    else:
        result = finite(_NUMBERS[formula.op](*args))
    return frame.select(result.alias(VALUE)).to_series()
