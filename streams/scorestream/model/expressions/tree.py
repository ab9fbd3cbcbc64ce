"""Defines the one typed syntax tree that SQL expressions, encoded queries and formulas all become.

Nodes are immutable and hashable, carry all that evaluation needs (zones, calendars), and have a stable `repr`.

The engine finds spans by looking into these operations, so parsers reduce to them wherever they can. Any other
operation over both a field and a period bound is evaluated period by period.

| Operation | Arguments |
|---|---|
| `and`, `or` | two or more booleans |
| `not`, `is_null` | one |
| `=`, `<>`, `<`, `<=`, `>`, `>=` | two of one type |
| `+`, `-`, `*`, `/` | two numbers of one type, or times and durations; `/` gives a float, and null for a zero divisor |
| `widen` | a number, as the call's wider numeric type |
| `micros` | a datetime or duration, as an integer |
| `open_micros` | a datetime and a constant calendar: its open microseconds since a fixed origin, as an integer |
| `case` | condition, value, condition, value, ..., and the value otherwise |
| `coalesce`, `least`, `greatest` | two or more of one type; nulls are skipped |
| `script` | a constant name, then the fields and bounds that it reads; the engine supplies the result |

Only formulas have `min`, `max` and `if`. Unlike `least`, `greatest` and `case`, they give null for a null argument or
condition.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl

Type = Literal["text", "integer", "decimal", "float", "boolean", "date", "datetime", "duration", "list"]

DECIMAL_PLACES = 10

# How each type is held in a frame. Datetimes are in UTC and carry no zone.
DTYPES: dict[Type, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int64(),
    "decimal": pl.Decimal(38, DECIMAL_PLACES),
    "float": pl.Float64(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
    "duration": pl.Duration("us"),
    "list": pl.List(pl.String()),
}

COMPARISONS = frozenset({"=", "<>", "<", "<=", ">", ">="})

CHANGED_AT = "::changed_at"
PREVIOUS_CHANGED_AT = "::previous_changed_at"


@dataclass(frozen=True)
class Constant:
    value: Hashable
    type: Type


@dataclass(frozen=True)
class Field:
    """A record's field, reached through the references in `via`, or as it was in the `previous` version."""

    name: str
    type: Type
    via: tuple[str, ...] = ()
    previous: bool = False

    @property
    def column(self) -> str:
        return "::".join((*(("", "previous") if self.previous else ()), *self.via, self.name))


@dataclass(frozen=True)
class Bound:
    name: Literal["period_start", "period_end", "as_of"]
    type: Type = "datetime"

    @property
    def column(self) -> str:
        return f"::{self.name}"


@dataclass(frozen=True)
class Call:
    op: str
    args: tuple["Node", ...]
    type: Type


Node = Constant | Field | Bound | Call

TRUE = Constant(True, "boolean")


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, parents first."""
    yield node
    if isinstance(node, Call):
        for arg in node.args:
            yield from walk(arg)


def fields(node: Node) -> set[Field]:
    return {part for part in walk(node) if isinstance(part, Field)}


def bounds(node: Node) -> set[Bound]:
    return {part for part in walk(node) if isinstance(part, Bound)}
