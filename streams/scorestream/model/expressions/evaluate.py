"""Turns the tree into a Polars expression. No record's data makes it raise: what cannot be computed is null."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any

import polars as pl

from scorestream.model.expressions import calendars, kernels
from scorestream.model.expressions.tree import DTYPES, Call, Constant, Field, Node

# Operations that read each argument once, and need nothing else.
_DIRECT: dict[str, Callable[..., pl.Expr]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "and": pl.all_horizontal,
    "or": pl.any_horizontal,
    "not": operator.invert,
    "coalesce": pl.coalesce,
    "least": pl.min_horizontal,
    "greatest": pl.max_horizontal,
    "micros": pl.Expr.to_physical,
    "day_number": lambda day: day.to_physical().cast(pl.Int64),
    "lower": lambda text: text.str.to_lowercase(),
    "upper": lambda text: text.str.to_uppercase(),
    "length": lambda text: text.str.len_chars().cast(pl.Int64),
    "concat": pl.concat_str,
    "list_length": lambda items: items.list.len().cast(pl.Int64),
    "list_lower": lambda items: items.list.eval(pl.element().str.to_lowercase()),
}
_MOST_MONTHS = 12 * 10_001
_PARTS = {"isoyear": "iso_year", "doy": "ordinal_day", "dow": "weekday", "isodow": "weekday"}


def to_polars(node: Node) -> pl.Expr:
    """Reads `Field.column` and `Bound.column`, and gives `DTYPES[node.type]`.

    A tree of constants alone gives a scalar, which `with_columns` and `filter` spread over the rows.
    """
    if isinstance(node, Constant):
        return _literal(node)
    if not isinstance(node, Call):
        return pl.col(node.column)
    if node.op in _DIRECT:
        return _DIRECT[node.op](*map(to_polars, node.args))
    if node.op == "is_null":
        return reduce(operator.or_, (to_polars(part).is_null() for part in _null_with(node.args[0])))
    if node.op == "case":
        return _case([to_polars(arg) for arg in node.args])
    if node.op == "in":
        options = pl.Series([_value(option) for option in node.args[1:]], dtype=DTYPES[node.args[0].type])
        return to_polars(node.args[0]).is_in(options.implode())
    if node.op == "widen":
        return to_polars(node.args[0]).cast(DTYPES[node.type])
    if node.op == "open_micros":
        return calendars.open_micros(to_polars(node.args[0]), _value(node.args[1]))
    if node.op == "-" and all(_is_instant(arg) for arg in node.args):
        return to_polars(node.args[0]) - to_polars(node.args[1])
    return _with_arguments(node)


def compute(node: Node, frame: pl.DataFrame) -> pl.Series:
    """Each row's value, one operation at a time: Polars takes seconds to plan a formula 200 levels deep."""
    if isinstance(node, Call):
        inner = [
            compute(arg, frame).alias(f"::{index}") for index, arg in enumerate(node.args) if isinstance(arg, Call)
        ]
        args = (Field(f"::{index}", arg.type) if isinstance(arg, Call) else arg for index, arg in enumerate(node.args))
        node, frame = replace(node, args=tuple(args)), frame.hstack(inner)
    return frame.with_columns(_as_result(node))["::result"]


@lru_cache(maxsize=1024)
def _as_result(node: Node) -> pl.Expr:
    return to_polars(node).alias("::result")


def _is_instant(node: Node) -> bool:
    """Whether it counts microseconds within the calendar's years, so that no difference can overflow."""
    return isinstance(node, Call) and node.op in ("micros", "open_micros") and node.args[0].type == "datetime"


def _null_with(node: Node) -> list[Node]:
    """Simpler nodes, of which one is null just where this one is. So an age need not be computed to be tested."""
    match node:
        case Call("micros", (time,)):
            return [time]
        case Call("-", times) if all(map(_is_instant, times)):
            return [part for time in times for part in _null_with(time)]
        case Call("/", (Call("widen", (whole,)), Constant(float(divisor)))) if whole.type == "integer" and divisor >= 1:
            return _null_with(whole)
    return [node]


def _literal(node: Constant) -> pl.Expr:
    if node.type in ("datetime", "duration"):
        return pl.lit(node.value, pl.Int64).cast(DTYPES[node.type])
    return pl.lit(node.value, DTYPES[node.type])


def _value(node: Node) -> Any:
    if not isinstance(node, Constant):
        raise TypeError(f"expected a constant: {node}")
    return node.value


def _case(args: Sequence[pl.Expr]) -> pl.Expr:
    result = args[-1]
    for condition, value in reversed(list(zip(args[:-1:2], args[1::2], strict=True))):
        result = pl.when(condition).then(value).otherwise(result)
    return result


def _with_arguments(node: Call) -> pl.Expr:
    """Guards read an argument several times. Copies would multiply at each level, so deep arguments are named."""
    args = [to_polars(arg) for arg in node.args]
    deep = [index for index, arg in enumerate(node.args) if _is_deep(arg)]
    if not deep:
        return _apply(node, args)
    named = [index for index, arg in enumerate(node.args) if not isinstance(arg, Constant)]
    held = pl.struct(args[index].alias(str(index)) for index in named)
    result = _apply(node, [pl.field(str(index)) if index in named else arg for index, arg in enumerate(args)])
    return held.struct.with_fields(result.alias("result")).struct.field("result")


def _is_deep(node: Node) -> bool:
    return isinstance(node, Call) and any(isinstance(arg, Call) for arg in node.args)


def _apply(node: Call, args: Sequence[pl.Expr]) -> pl.Expr:
    first = args[0]
    match node.op:
        case "+" | "-" | "*":
            return kernels.calculate(node.op, first, args[1], node.type)
        case "/":
            return kernels.divide(first, args[1])
        case "%":
            return kernels.remainder(first, args[1], node.type)
        case "abs":
            return kernels.absolute(first, node.type)
        case "round":
            return kernels.round_to(first, _value(node.args[1]), node.type)
        case "floor":
            return kernels.roundable(first, node.type).floor()
        case "ceil":
            return kernels.roundable(first, node.type).ceil()
        case "power":
            return kernels.finite(first.pow(args[1]))
        case "sqrt" | "ln":
            return kernels.finite(first.sqrt() if node.op == "sqrt" else first.log())
        case "min" | "max":
            pick = pl.min_horizontal if node.op == "min" else pl.max_horizontal
            return pl.when(pl.all_horizontal(arg.is_not_null() for arg in args)).then(pick(args))
        case "if":
            return pl.when(first).then(args[1]).when(~first).then(args[2])
        case "cast":
            return kernels.convert(first, node.args[0].type, node.type)
        case "add_days":
            return kernels.calculate("+", first, args[1], "date")
        case "add_months":
            months = pl.when(args[1].is_between(-_MOST_MONTHS, _MOST_MONTHS)).then(args[1])
            return kernels.from_whole(first.dt.offset_by(pl.format("{}mo", months)).to_physical(), node.type)
        case "contains":
            return first.str.contains(args[1], literal=True)
        case "starts_with":
            return first.str.starts_with(args[1])
        case "ends_with":
            return first.str.ends_with(args[1])
        case "substring":
            return _substring(*args)
        case "list_contains":
            return pl.when(args[1].is_not_null()).then(first.list.contains(args[1]))
        case "script":
            raise TypeError("a script's result must be supplied before evaluation")
    return _apply_settings(node.op, first, *map(_value, node.args[1:]))


def _substring(text: pl.Expr, start: pl.Expr, length: pl.Expr) -> pl.Expr:
    """Positions count from 1; those before it hold nothing."""
    most = 2**31
    start = start.clip(-most, most) - 1
    size = (length.clip(0, most) + start.clip(upper_bound=0)).clip(0)
    return pl.when((length >= 0) & start.is_not_null()).then(text.str.slice(start.clip(0), size))


def _apply_settings(op: str, value: pl.Expr, *settings: Any) -> pl.Expr:
    """Operations on one value, whose other arguments are constants."""
    match op, settings:
        case "list_only", members:
            return value.list.filter(pl.element().is_in(pl.Series(members, dtype=pl.String).implode()))
        case "matches", (pattern,):
            return value.str.contains(pattern)
        case "regexp_extract", (pattern, group):
            return value.str.extract(pattern, group)
        case "replace", (old, new):
            return value.str.replace_all(old, new, literal=True) if old else value
        case "trim", (characters, side):
            value = value if side == "trailing" else value.str.strip_chars_start(characters)
            return value if side == "leading" else value.str.strip_chars_end(characters)
        case "split_part", (separator, position):
            part = value.str.split(separator).list.get(position - (position > 0), null_on_oob=True)
            return pl.when(value.is_not_null()).then(part.fill_null(""))
        case "right", (length,):
            return value.str.tail(length)
        case "read_datetime", (zone,):
            return kernels.read_datetime(value, zone)
        case "utc_to_local", (zone,):
            return calendars.utc_to_local(value, zone)
        case "local_text", (zone,):
            return kernels.local_text(value, zone)
        case "named_time", pairs:
            return value.to_physical().replace_strict(pairs[::2], pairs[1::2], default=None, return_dtype=pl.String)
        case "local_to_utc", (zone,):
            return calendars.local_to_utc(value, zone)
        case "day_start", (zone, after_midnight):
            return calendars.day_start(value, zone, after_midnight)
        case "day_of", (zone, after_midnight):
            return calendars.day_of(value, zone, after_midnight)
        case "floor_time", (zone, unit):
            return kernels.from_whole(
                value.to_physical() - calendars.utc_to_local(value, zone).to_physical() % unit, "datetime"
            )
        case "week_start", (first_day,):
            return kernels.from_whole(value.to_physical() - (value.dt.weekday() - 1 - first_day) % 7, "date")
        case "month_start", (length, first_month):
            back = (value.dt.month().cast(pl.Int32) - first_month) % length
            return value.dt.month_start().dt.offset_by(pl.format("-{}mo", back))
        case "extract", (part,):
            number: pl.Expr = getattr(value.cast(DTYPES["datetime"]).dt, _PARTS.get(part, part))().cast(pl.Int64)
            return number % 7 if part == "dow" else number
    raise TypeError(f"unknown operation '{op}'")
