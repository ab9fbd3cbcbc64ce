"""Guessing the types of a sample's fields. A value's look suggests a type, and the decoder has the last word."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from scorestream.connectors.formats.values.fields import type_field
from scorestream.connectors.formats.values.numbers import EITHER_MARK
from scorestream.features.starter.sample import Sample
from scorestream.model.definitions.table import FieldType, Table, TimeUnit
from scorestream.model.expressions.tree import DECIMAL_PLACES

_NULL_WORDS = ["?", "-", "NULL", "null", "N/A", "n/a", "NA", "None", "\\N"]
_DATE = r"\d{1,4}[-/. ]\w{1,9}[-/. ]+\d{1,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
_LOOKS: dict[FieldType, str] = {
    "boolean": r"(?i)^(true|false|yes|no)$",
    "list": r'^\[(\]|["\d].*\])$',
    "duration": r"^(1970-\d\d-\d\d \d\d:\d\d:\d\d|P[\dT].*[DHMS]|\d+:\d\d:\d\d)$",
    "date": rf"^({_DATE})$",
    "datetime": rf"^(\w{{3}}, )?({_DATE})",
    "integer": r"^-?(0|[1-9]\d{0,17})$",
}
_IS_NAME = re.compile(r"(?i:(^|[\W_])(id|key|number|no|code|zip|phone|versions?(/s)?))$|[a-z](Id|ID)$")
_IS_TIME = re.compile(r"(?i:(^|[\W_])(at|on|ts|ms|created|updated|modified)|date|time|timestamp)$|[a-z](At|On)$")
_EPOCH_DIGITS: dict[TimeUnit, int] = {"s": 10, "ms": 13, "us": 16, "ns": 19}
_TOO_LARGE = rf"^-?\d{{{39 - DECIMAL_PLACES}}}"
_ORDERS = ("dmy", "mdy", "ymd")
_TRIED = 20_000  # distinct values a field
_GLANCE = 50  # of those, which settle most misfits


@dataclass(frozen=True)
class Typing:
    cells: pl.DataFrame  # with `null_values` as null
    types: dict[str, FieldType]  # of the fields that are not text
    null_values: list[str]
    date_order: str | None
    is_order_sure: bool
    decimal_mark: str | None
    epoch_units: dict[str, TimeUnit]


def guess_types(sample: Sample) -> Typing:
    distinct = {c.name: c.drop_nulls().unique(maintain_order=True).head(_TRIED) for c in sample.cells}
    values = {name: cells.filter(~cells.is_in(_NULL_WORDS)) for name, cells in distinct.items()}
    values = {name: cells for name, cells in values.items() if len(cells) and name not in sample.types}
    values = {name: cells for name, cells in values.items() if not name.startswith("__")}

    epoch_units = {name: unit for name, cells in values.items() if (unit := _epoch_unit(cells))}
    numbers = {mark: _numbers(values, mark) for mark in ".,"}
    mark = "," if len(numbers[","]) > len(numbers["."]) else "."
    looks = {
        name: kind
        for name, cells in values.items()
        if name not in epoch_units and (kind := _look(cells, is_number=name in numbers[mark]))
    }
    orders = _date_orders({name: (values[name], kind) for name, kind in looks.items() if kind in ("date", "datetime")})
    order = orders[0] if orders else None
    types = {
        name: kind for name, kind in looks.items() if _fits(values[name], kind, date_order=order, decimal_mark=mark)
    }

    null_values = [word for word in _NULL_WORDS if any(word in distinct[name] for name in (*types, *epoch_units))]
    is_marked = any(
        values[name].str.contains(f",|{EITHER_MARK}").any() for name, kind in types.items() if kind == "decimal"
    )
    types |= dict.fromkeys(epoch_units, "datetime")
    # A schema's types hold, unless the numbers have more digits than a decimal can.
    types |= {
        name: kind
        for name, kind in sample.types.items()
        if name in distinct and not distinct[name].str.contains(_TOO_LARGE).any()
    }
    return Typing(
        cells=sample.cells.with_columns(pl.all().replace(null_values, None)) if null_values else sample.cells,
        types={name: types[name] for name in sample.cells.columns if name in types},
        null_values=null_values,
        date_order=order,
        is_order_sure=len(orders) == 1,
        decimal_mark=mark if is_marked else None,
        epoch_units=epoch_units,
    )


def _all(cells: pl.Series, pattern: str) -> bool:
    return cells.str.contains(pattern).all()


def _numbers(values: dict[str, pl.Series], mark: str) -> set[str]:
    """The fields that hold only numbers with this decimal mark. All are tried at once, as there may be thousands."""
    names, table = set(values), Table(key=("key",), decimal_mark=mark)
    for count in (_GLANCE, _TRIED):
        if tried := {name: values[name].head(count) for name in names}:
            owners = pl.concat(pl.Series([name]).new_from_index(0, len(cells)) for name, cells in tried.items())
            misfits = type_field(pl.concat(tried.values()).rechunk(), table, "", "decimal")[1]
            names -= set(owners.filter(misfits).unique())
    return names


def _look(cells: pl.Series, *, is_number: bool) -> FieldType | None:
    kind = next((kind for kind, pattern in _LOOKS.items() if _all(cells, pattern)), None)
    if kind is None and is_number and not cells.str.contains(r"^(0\d|\+)").any():
        kind = "decimal"
    return None if kind in ("integer", "decimal") and _IS_NAME.search(cells.name) else kind


def _epoch_unit(cells: pl.Series) -> TimeUnit | None:
    fitting = (unit for unit, digits in _EPOCH_DIGITS.items() if _all(cells, rf"^[12]\d{{{digits - 1}}}$"))
    return next(fitting, None) if _IS_TIME.search(cells.name) else None


def _date_orders(dated: dict[str, tuple[pl.Series, FieldType]]) -> list[str]:
    """The orders that make most of the fields readable; none if no field needs one."""
    unclear = [(cells, kind) for cells, kind in dated.values() if not _fits(cells, kind)]
    fitting = {order: sum(_fits(cells, kind, date_order=order) for cells, kind in unclear) for order in _ORDERS}
    return [order for order, count in fitting.items() if 0 < count == max(fitting.values())]


def _fits(cells: pl.Series, kind: FieldType, **settings: Any) -> bool:
    table = Table(key=("key",), **settings)
    return not any(type_field(tried, table, cells.name, kind)[1].any() for tried in (cells.head(_GLANCE), cells))
