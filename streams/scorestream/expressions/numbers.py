"""Arithmetic on columns that gives null where Polars would raise, wrap around or produce NaN."""

import operator
from collections.abc import Callable

import polars as pl

from scorestream.clock import DAY
from scorestream.expressions.dtypes import DECIMAL_PLACES, DTYPES
from scorestream.expressions.tree import Type

_OPERATORS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_LARGEST_DECIMAL = 9.99e27
# A little more than the years 1 to 9999, so that the last day can be shifted into any zone.
FIRST_DAY, LAST_DAY = -719_162 - 366, 2_932_896 + 366


def finite(value: pl.Expr) -> pl.Expr:
    return pl.when(value.is_finite()).then(value)


def from_whole(value: pl.Expr, type: Type) -> pl.Expr:
    """An integer of any width as an integer, duration, date or datetime."""
    if type in ("date", "datetime"):
        unit = 1 if type == "date" else DAY
        value = pl.when(value.is_between(FIRST_DAY * unit, LAST_DAY * unit)).then(value)
    return value.cast(pl.Int64, strict=False).cast(DTYPES[type], strict=False)


def wide(value: pl.Expr) -> pl.Expr:
    return value.to_physical().cast(pl.Int128)


def calculate(op: str, left: pl.Expr, right: pl.Expr, type: Type) -> pl.Expr:
    """`+`, `-` or `*`, with a result of the given type."""
    apply = _OPERATORS[op]
    if type == "float":
        return finite(apply(left, right))
    if type == "decimal":
        fits = apply(left.cast(pl.Float64), right.cast(pl.Float64)).abs() < _LARGEST_DECIMAL
        return apply(pl.when(fits).then(left), right).cast(DTYPES[type])
    return from_whole(apply(wide(left), wide(right)), type)


def divide(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    # Polars multiplies by the reciprocal of a constant divisor, so that 49 / 49 is not 1. This one is a full column.
    left = left.cast(pl.Float64)
    return finite(left / (left * 0 + right.cast(pl.Float64)))


def remainder(left: pl.Expr, right: pl.Expr, type: Type) -> pl.Expr:
    """With the sign of the dividend, as in SQL."""
    if type == "integer":
        left, right = wide(left), wide(right)
    rest = left.abs() % pl.when(right != 0).then(right.abs()).otherwise(1)
    rest = pl.when(right != 0).then(pl.when(left < 0).then(0 - rest).otherwise(rest))
    return finite(rest) if type == "float" else rest.cast(DTYPES[type])


def absolute(value: pl.Expr, type: Type) -> pl.Expr:
    return value.abs() if type in ("decimal", "float") else from_whole(wide(value).abs(), type)


def within_decimals(value: pl.Expr) -> pl.Expr:
    return pl.when(value.cast(pl.Float64).abs() < _LARGEST_DECIMAL).then(value)


def roundable(value: pl.Expr, type: Type) -> pl.Expr:
    """Without the decimals that rounding would carry past the last digit."""
    return within_decimals(value) if type == "decimal" else value


def round_to(value: pl.Expr, places: int, type: Type) -> pl.Expr:
    """Halves go away from zero. `places` is not negative."""
    if type == "integer" or (type == "decimal" and places >= DECIMAL_PLACES):
        return value
    return roundable(value, type).round(places, mode="half_away_from_zero")
