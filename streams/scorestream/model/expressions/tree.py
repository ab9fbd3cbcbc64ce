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

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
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

    @property
    def label(self) -> str:
        """As users write it, apart from `previous`."""
        return ".".join((*self.via, self.name.removeprefix("::")))

    @property
    def brief(self) -> str:
        """How a reason names it."""
        return self.label

    @property
    def is_derived(self) -> bool:
        """Whether the engine works it out from other fields."""
        return type(self) is not Field

    @property
    def when_lacking(self) -> str:
        """The subject of a sentence which says that it was not kept."""
        return f"a field behind '{self.brief}'" if self.is_derived else f"the field '{self.name}'"


@dataclass(frozen=True, kw_only=True)
class Past(Field):
    """A history function, whose value the engine supplies as a column. `past.py` makes them."""

    function: str
    subject: "Node"  # the condition or value by which each version is judged
    calendar: Constant | None
    written: str = field(compare=False, repr=False)

    @property
    def label(self) -> str:
        return self.written

    @property
    def brief(self) -> str:
        names = sorted({part.name for part in with_inputs([self]) if not isinstance(part, Past)})
        return f"{self.written.partition('(')[0]}({', '.join(names)})"


@dataclass(frozen=True, kw_only=True)
class Rollup(Field):
    """An aggregate over the records of `table` whose `link` holds this record's key. The engine supplies it too."""

    table: str
    link: tuple[str, ...]
    aggregate: str
    condition: "Node"
    value: "Node | None"  # None for a count

    @property
    def nodes(self) -> tuple["Node", ...]:
        """What it evaluates for each child."""
        return (self.condition,) if self.value is None else (self.condition, self.value)

    @property
    def inputs(self) -> set[Field]:
        """The children's fields that those read."""
        return {one for node in self.nodes for one in fields(node)}

    @property
    def children(self) -> str:
        """Names the way to its children, as `via` names references."""
        return "::".join(("", self.table, *self.link))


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


def with_inputs(read: Iterable[Field]) -> Iterator[Field]:
    """The fields, and ahead of each history function those that it reads."""
    for one in read:
        if isinstance(one, Past):
            yield from with_inputs(sorted(fields(one.subject), key=lambda part: part.name))
        yield one


def bounds(node: Node) -> set[Bound]:
    return {part for part in walk(node) if isinstance(part, Bound)}
