"""Computes and casts Polars columns, giving null where Polars would raise, wrap around or produce NaN."""

import operator
from collections.abc import Callable

import polars as pl

from scorestream.clock import DAY
from scorestream.model.expressions import calendars
from scorestream.model.expressions.literals import TRUTHS
from scorestream.model.expressions.tree import DECIMAL_PLACES, DTYPES, Type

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
    elif type == "float":
        right = left * 0 + right  # a full column, as in `divide`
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


def convert(value: pl.Expr, source: Type, target: Type) -> pl.Expr:
    """A duration can only be made, from a number of microseconds. `read_datetime` makes datetimes."""
    if target == "text":
        return _to_text(value, source)
    if source == "text":
        value = value.str.strip_chars()
        if target == "boolean":
            return value.str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)
        if target == "date":
            return value.str.extract(r"^(\d{4}-\d\d-\d\d)(?:[T ]|$)").str.to_date("%Y-%m-%d", strict=False)
        if target == "integer":
            value, source = value.cast(DTYPES["decimal"], strict=False), "decimal"
    if target == "boolean":
        return value != 0
    if source == "boolean":
        value, source = value.cast(pl.Int64), "integer"
    if target in ("integer", "duration"):
        return round_to(value, 0, source).cast(pl.Int64, strict=False).cast(DTYPES[target])
    if (source, target) == ("float", "decimal"):
        value = within_decimals(value)  # Polars raises on 29 digits even where it is told not to
    converted = value.cast(DTYPES[target], strict=False)
    return finite(converted) if target == "float" else converted


def _to_text(value: pl.Expr, source: Type) -> pl.Expr:
    if source == "list":
        return value.list.join(",")
    if source == "datetime":
        return value.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    if source == "decimal":
        return value.cast(pl.String).str.strip_chars_end("0").str.strip_suffix(".")
    if source == "float":
        return value.cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    return value.cast(pl.String)


def local_text(moment: pl.Expr, zone: str) -> pl.Expr:
    """The wall clock. The second occurrence of a repeated time has its offset, so that each text names one instant."""
    wall = calendars.utc_to_local(moment, zone)
    text = convert(wall, "datetime", "text")
    if zone == "UTC":
        return text
    offset = moment.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.to_string("%:z")
    return pl.when(calendars.local_to_utc(wall, zone) == moment).then(text).otherwise(text + offset)


def read_datetime(text: pl.Expr, zone: str) -> pl.Expr:
    """ISO 8601. `zone` applies to a time that carries no offset."""
    text = text.str.strip_chars().str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1} 00:00")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)($|[Z+-])", "${1} ${2}:00${3}")
    text = text.str.extract(r"^(\d{4}-.*)").str.replace("T", " ", literal=True)
    wall = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    placed = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", time_zone="UTC", strict=False)
    return pl.coalesce(placed.dt.replace_time_zone(None), calendars.local_to_utc(wall, zone))
