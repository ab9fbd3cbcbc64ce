"""Guessing the types of a sample's fields. A schema's hold; otherwise a value's look suggests one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from scorestream.connectors.formats.values.fields import type_field
from scorestream.connectors.formats.values.numbers import EITHER_MARK
from scorestream.features.starter.dates import PLACEHOLDER, ZERO_TIME, Dates, guess_dates, is_time_name
from scorestream.features.starter.names import has_word, listed, own_fields
from scorestream.features.starter.sample import FILE, Sample
from scorestream.model.definitions.names import name_fault
from scorestream.model.definitions.table import FieldType, Table
from scorestream.model.expressions.tree import DECIMAL_PLACES

_NULL_WORDS = r"(?i)^(\?|--?|—|null|n/a|#n/a|na|none|nan|nat|\\N|\(blank\))$"
_LOOKS: dict[FieldType, str] = {
    "boolean": r"(?i)^(true|false|yes|no)$",
    "list": r'^\[(\]|["\d].*\])$',
    "duration": r"^(1970-\d\d-\d\d \d\d:\d\d:\d\d|P[\dT].*[DHMS]|\d+:\d\d:\d\d)$",
    "integer": r"^-?(0|[1-9]\d{0,17})$",
}
_IS_NAME = re.compile(r"(?i:(^|[\W_])(id|key|number|no|code|zip|phone|versions?(/s)?))$|[a-z](Id|ID)$")
_NOT_OWN = re.compile(r"^__|\.display_value$")
_LISTS = "tags|labels|components|component s|keywords"
_TOO_LARGE = rf"^-?\d{{{39 - DECIMAL_PLACES}}}"
_NUMBER = r"^-?\d[\d.,]*$"
_FEW_STRAYS = 3
_TRIED = 20_000  # distinct values a field
_GLANCE = 50  # of those, which settle most misfits


@dataclass(frozen=True)
class Typing:
    cells: pl.DataFrame  # with `null_values` as null
    own: list[str]  # the fields that describe the record itself
    types: dict[str, FieldType]  # of the fields that are not text
    times: pl.DataFrame  # those of `own` that are or may be times, as read
    settings: dict[str, Any]  # of the table
    is_order_sure: bool
    doubts: list[str]


def guess_types(sample: Sample, now: int, date_order: str | None) -> Typing:
    fields = [name for name in sample.cells.columns if not name_fault(name) and not _NOT_OWN.search(name)]
    distinct = {name: sample.cells[name].drop_nulls().unique(maintain_order=True).head(_TRIED) for name in fields}
    is_null = {name: found.str.contains(f"{_NULL_WORDS}|{PLACEHOLDER}") for name, found in distinct.items()}
    values = {name: kept for name, found in distinct.items() if len(kept := found.filter(~is_null[name]))}

    # A schema may call a time a text or a number.
    untold = {name: found for name, found in values.items() if sample.types.get(name, "text") in ("text", "integer")}
    given = {n: one.filter(~one.str.contains(ZERO_TIME)) for n, one in untold.items() if _look(one) != "duration"}
    dates = guess_dates({name: found for name, found in given.items() if len(found)}, sample, now, date_order)
    others, settings, doubts = _by_look({n: v for n, v in values.items() if n not in sample.types | dates.types})
    declared = {
        n: sample.types[n] for n in fields if n in sample.types and not distinct[n].str.contains(_TOO_LARGE).any()
    }
    every = others | declared | dates.types
    types = {name: every[name] for name in fields if every.get(name, "text") != "text"}
    doubts += _strays({name: found for name, found in values.items() if name not in every}, sample.cells)

    # A field such as `resolved_at` may have no value yet.
    blank = [name for name in fields if name not in values and name not in every and is_time_name(name)]
    blank = [name for name in blank if not has_word("by|code|notes?|reason|id", name)]
    words = {name: distinct[name].filter(is_null[name]).to_list() for name in (*types, *blank)}
    dated = (name for name in values if types.get(name) in ("date", "datetime"))
    zeros = {name: own for name in dated if (own := dates.zeros(values[name]))}
    doubts += [f"{listed(found)} in {name!r} is taken to mean no time" for name, found in zeros.items()]
    cells, nulls = _without_nulls(sample.cells, words, zeros)
    own = own_fields(fields)
    timed = [name for name in own if types.get(name) in ("date", "datetime") or name in blank]
    times = pl.DataFrame([_times(dates, cells[name], sample.types.get(name)) for name in timed])
    settings = dates.settings | settings | {"null_values": nulls}
    return Typing(cells, own, types, times, settings, dates.is_order_sure, dates.doubts + doubts)


def _without_nulls(
    cells: pl.DataFrame, words: dict[str, list[str]], zeros: dict[str, list[str]]
) -> tuple[pl.DataFrame, list[str] | dict[str, list[str]]]:
    """Also gives `null_values`, which is by field if a zero is among them."""
    if zeros:
        by_field = {name: own for name, found in words.items() if (own := sorted(found + zeros.get(name, [])))}
        return cells.with_columns(cells[name].replace(own, None) for name, own in by_field.items()), by_field
    nulls = sorted(set[str]().union(*words.values()))
    return cells.with_columns(pl.exclude(FILE).replace(nulls, None)) if nulls else cells, nulls


def _strays(values: dict[str, pl.Series], cells: pl.DataFrame) -> Iterator[str]:
    """A doubt for each field of text that would be a number but for a few words."""
    for name, found in values.items():
        strays = found.filter(~found.str.contains(_NUMBER))
        are_few = 0 < len(strays) <= min(_FEW_STRAYS, len(found) / 2) and not _IS_NAME.search(name)
        if are_few and cells[name].is_in(strays.implode()).sum() < cells[name].count() / 2:
            words = listed([one[:40] for one in strays])
            yield (
                f"{name!r} is left as text, since it holds {words} among its numbers; "
                "to add it up, give it a type under fields, and list in null_values what means no value"
            )


def _by_look(values: dict[str, pl.Series]) -> tuple[dict[str, FieldType], dict[str, Any], list[str]]:
    """The types of fields that are no times, the table's settings that they need, and doubts."""
    looks = {name: kind for name, found in values.items() if (kind := _look(found))}
    mark, decimals, doubts = _decimals({name: found for name, found in values.items() if name not in looks})
    types = {name: kind for name, kind in looks.items() if _fits(values[name], kind)}
    types = {name: kind for name, kind in types.items() if kind != "integer" or not _IS_NAME.search(name)}
    types |= dict.fromkeys(decimals, "decimal")
    types |= {name: "list" for name, found in values.items() if name not in types and _is_list(found)}
    # One separator serves the whole table, and a list that is JSON needs none.
    tagged = [found for name, found in values.items() if has_word(_LISTS, name) and name not in types]
    separator = next(
        (one for one in ";|" if any(found.str.contains(one, literal=True).any() for found in tagged)), None
    )
    if separator and "list" not in (kind for name, kind in types.items() if name not in looks):
        types |= {found.name: "list" for found in tagged}
        return types, {"decimal_mark": mark, "list_separator": separator}, doubts
    return types, {"decimal_mark": mark}, doubts


def _is_list(found: pl.Series) -> bool:
    """The reader joins columns of one name with commas, and no space."""
    if has_word(_LISTS, found.name):
        return found.str.contains(",", literal=True).any()
    is_joined = found.str.contains(r"\S,\S").any() and not found.str.contains(", ", literal=True).any()
    return is_joined and not has_word("id|key|number|no", found.name) and not found.str.contains(r"^\W*[\d,]+$").any()


def _times(dates: Dates, cells: pl.Series, declared: FieldType | None) -> pl.Series:
    """Null also for a time that stands for "never"."""
    settings = {}
    if declared in ("date", "datetime") and cells.str.contains(r"^-?\d+$").any():
        digits = cells.str.len_bytes().median() or 0  # the schema has the unit, but so has the size of a recent time
        unit = "days" if declared == "date" else "ms" if digits < 15 else "us" if digits < 18 else "ns"  # type: ignore[operator]
        settings = {"epoch_unit": unit}
    times = dates.read(cells, **settings)
    return times.set(times >= datetime(2100, 1, 1), None)


def _look(found: pl.Series) -> FieldType | None:
    return next((kind for kind, pattern in _LOOKS.items() if found.str.contains(pattern).all()), None)


def _decimals(values: dict[str, pl.Series]) -> tuple[str | None, list[str], list[str]]:
    """The decimal mark where one is needed, the fields that it reads, and any doubt about it."""
    values = {name: found for name, found in values.items() if not found.str.contains(r"^(0\d|\+)").any()}
    numbers = {mark: _numbers({n: v for n, v in values.items() if not _IS_NAME.search(n)}, mark) for mark in ".,"}
    mark = "," if len(numbers[","]) > len(numbers["."]) else "."
    marked = [name for name in numbers[mark] if values[name].str.contains(f",|{EITHER_MARK}").any()]
    doubts = []
    if marked and numbers["."] == numbers[","]:
        doubts = [f"the numbers in {listed(marked)} fit either decimal mark; it is taken to be a point"]
    return mark if marked else None, numbers[mark], doubts


def _numbers(values: dict[str, pl.Series], mark: str) -> list[str]:
    """The fields that hold only numbers with this decimal mark. All are tried at once, as there may be thousands."""
    names, table = set(values), Table(key=("key",), decimal_mark=mark)
    for count in (_GLANCE, _TRIED):
        if tried := {name: values[name].head(count) for name in names}:
            owners = pl.concat(pl.Series([name]).new_from_index(0, len(cells)) for name, cells in tried.items())
            misfits = type_field(pl.concat(tried.values()).rechunk(), table, "", "decimal")[1]
            names -= set(owners.filter(misfits).unique())
    return [name for name in values if name in names]


def _fits(found: pl.Series, kind: FieldType) -> bool:
    return not type_field(found, Table(key=("key",)), found.name, kind)[1].any()
