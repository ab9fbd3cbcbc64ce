"""CAST on columns. A value that cannot be converted gives null."""

import polars as pl

from scorestream.expressions import numbers, zones
from scorestream.expressions.dtypes import DTYPES
from scorestream.expressions.literals import TRUTHS
from scorestream.expressions.tree import Type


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
        return numbers.round_to(value, 0, source).cast(pl.Int64, strict=False).cast(DTYPES[target])
    if (source, target) == ("float", "decimal"):
        value = numbers.within_decimals(value)  # Polars raises on 29 digits even where it is told not to
    converted = value.cast(DTYPES[target], strict=False)
    return numbers.finite(converted) if target == "float" else converted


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


def read_datetime(text: pl.Expr, zone: str) -> pl.Expr:
    """ISO 8601. `zone` applies to a time that carries no offset."""
    text = text.str.strip_chars().str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1} 00:00")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)($|[Z+-])", "${1} ${2}:00${3}")
    text = text.str.extract(r"^(\d{4}-.*)").str.replace("T", " ", literal=True)
    wall = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    placed = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", time_zone="UTC", strict=False)
    return pl.coalesce(placed.dt.replace_time_zone(None), zones.local_to_utc(wall, zone))
