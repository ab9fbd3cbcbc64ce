"""Reads text cells as typed fields, for messages and files alike, and explains those that do not fit."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from scorestream.connectors.formats import faults, jsontext
from scorestream.connectors.formats.values import durations, numbers, times
from scorestream.connectors.formats.values.spelling import Spelling, is_last_time, spelling_of
from scorestream.engine.cell_limit import MAX_CELLS
from scorestream.engine.columns import repeated, selected
from scorestream.engine.versions import SEPARATOR
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.literals import TRUTHS
from scorestream.model.expressions.tree import DTYPES, Type

# Ends the text of a JSON object or array in a field that holds one value. Unicode sets it aside for such use.
NESTED_MARK = "\ufdd0"

_STRIPPED = pl.all().str.strip_chars()
_NESTED = pl.all().str.ends_with(NESTED_MARK)
_EMPTY = pl.Series([""])
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/]=)")
_NAMED_MONTH = re.compile(r"[0-9]\W+[^\W\d]{2,}\W+[0-9]")
_COUNT = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def unknown(reason: str) -> str:
    """A cell that fits no type, for a field whose value a change does not give. The reason follows the field's name."""
    return reason + NESTED_MARK


def type_field(cells: pl.Series, table: Table, name: str, type: Type) -> tuple[pl.Series, pl.Series]:
    """Text cells as a field of `table`: the values, and a mask of the cells that do not fit, whose values are null."""
    filled = unless_empty(cells.to_frame(name), table)[0].alias(cells.name)
    values = read(filled, type, spelling_of(table, name, type))
    return values, values.is_null() & filled.is_not_null()


def unless_empty(cells: pl.DataFrame, table: Table) -> list[pl.Series]:
    """Each field's cells without the space around them; null for one that holds no value."""
    columns, given = [], table.null_values
    for bare in selected(cells, [_STRIPPED]).get_columns():
        words = given.get(bare.name, ()) if isinstance(given, dict) else given
        empty = bare.is_in(["", *map(str.strip, words)]) if words else bare == _EMPTY
        columns.append(bare.set(empty, None) if empty.any() else bare)
    return columns


def without_nested(cells: pl.DataFrame) -> set[str]:
    """The columns that `read` would give as they are, as text."""
    return {nested.name for nested in cells.select_seq(_NESTED).get_columns() if not nested.any()}


def read(cells: pl.Series, type: Type, spelling: Spelling) -> pl.Series:
    """Null where a cell is null or does not fit.

    A quick reading takes the form that programs write. A thorough one takes each distinct cell that is left.
    """
    if type == "text":
        nested = cells.str.ends_with(NESTED_MARK)
        return cells.set(nested, None) if nested.sum() else cells
    if cells.null_count() == len(cells):
        return repeated(cells.name, None, DTYPES[type], len(cells))
    values, thorough = _quick(cells, type, spelling)
    if values.null_count() > cells.null_count():
        left = cells.filter(values.is_null()).drop_nulls().unique()
        positions = cells.replace_strict(left, pl.int_range(len(left), eager=True), default=None)
        values = values.zip_with(values.is_not_null(), thorough(left).gather(positions))
    return values.alias(cells.name)


def _quick(cells: pl.Series, type: Type, spelling: Spelling) -> tuple[pl.Series, Callable[[pl.Series], pl.Series]]:
    """The quick reading, and the thorough one to go with it."""
    mark = spelling.decimal_mark
    match type:
        case "integer":
            return cells.cast(pl.Int64, strict=False), partial(numbers.spelled_integers, mark=mark)
        case "datetime":
            sample = cells.first(ignore_nulls=True)
            return times.datetimes(cells, str(sample), spelling), partial(times.spelled_datetimes, spelling=spelling)
        case "date":
            return times.dates(cells), partial(times.spelled_dates, spelling=spelling)
        case "duration":
            return durations.durations(cells), partial(durations.spelled_durations, spelling=spelling)
        case "boolean":
            true = cells == "true"
            return true.set(~true & (cells != "false"), None), _spelled_booleans
        case "list":
            return pl.Series(dtype=DTYPES["list"]).clear(len(cells)), partial(_short_lists, spelling=spelling)
    dtype = DTYPES[type]
    return numbers.decimals(cells, mark).cast(dtype), lambda left: numbers.spelled_decimals(left, mark).cast(dtype)


def _spelled_booleans(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)


def _short_lists(cells: pl.Series, spelling: Spelling) -> pl.Series:
    lists = _lists(cells, spelling)
    return pl.select(pl.when(lists.list.len() <= MAX_CELLS).then(lists)).to_series()


def _lists(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Elements that each end in SEPARATOR, a JSON array, or separated text; each element once, and none empty."""
    text = cells.str.strip_chars(" \t\r\n")
    braced = text.str.contains(r'^\{[^"]*\}$')  # as PostgreSQL writes an array
    text = (text.str.slice(1).str.head(-1).str.replace_all(",", SEPARATOR) + SEPARATOR).zip_with(braced, text)
    is_split = text.str.ends_with(SEPARATOR)
    text = text.set((text.str.starts_with('{"') & ~is_split) | text.str.ends_with(NESTED_MARK), None)
    elements = text.str.split(SEPARATOR).zip_with(is_split, text.str.split(spelling.list_separator))
    arrays = text.str.contains(r'(?s)^\[\s*(?:(?:["{0-9]|null).*)?\]$').fill_null(False)
    if arrays.any():
        documents = '{"elements":' + text.str.replace_all("\n", "\r").set(~arrays, "null") + "}"
        elements = jsontext.parse(documents, {"elements": DTYPES["list"]})[0]["elements"].zip_with(arrays, elements)
    element = pl.element().str.strip_chars()
    return elements.list.eval(element.filter(element != "")).list.unique(maintain_order=True)


def explain(misfits: pl.Series, name: str, type: Type, spelling: Spelling) -> Iterator[tuple[str, str]]:
    """A cause and a reason for each of a field's cells that `read` left null."""
    ambiguous = misfits.is_null()
    if type in ("date", "datetime") and spelling.date_order is None:
        ambiguous = times.need_date_order(misfits, spelling.locale)
    elif type in ("integer", "decimal", "duration") and spelling.decimal_mark is None:
        by_point, by_comma = (read(misfits, type, Spelling(decimal_mark=mark, unit=spelling.unit)) for mark in ".,")
        ambiguous = by_point.is_not_null() & by_comma.is_not_null()
    infinite = is_last_time(misfits, spelling.unit).is_not_null() & (type in ("date", "datetime"))
    lengths = _lists(misfits, spelling).list.len() if type == "list" else [None] * len(misfits)
    for cell, is_ambiguous, is_infinite, length in zip(misfits, ambiguous, infinite, lengths, strict=True):
        if length:
            yield faults.MISFIT, f"{name} has {length:,} items, and a list holds at most {MAX_CELLS:,}"
        elif cell.endswith(NESTED_MARK) and cell[0] not in "[{":
            yield faults.MISFIT, f"{name} {cell[:-1]}"
        elif cell.endswith(NESTED_MARK):
            advice = "an array; declare the field a list" if cell[0] == "[" else f"an object; read {name}.MEMBER"
            yield faults.MISFIT, f"{name} is {faults.shown(cell[:-1])}, which is not one value but {advice}"
        elif is_infinite:
            yield faults.MISFIT, f"{name} is {faults.shown(cell)}, an infinite time, which cannot date a change"
        else:
            yield _explained(cell.removesuffix(numbers.NUMBER_MARK), name, type, spelling, is_ambiguous)


def _explained(cell: str, name: str, type: Type, spelling: Spelling, ambiguous: bool) -> tuple[str, str]:
    start = f"{name} is {faults.shown(cell)}"
    timed = type in ("date", "datetime", "duration")
    if ambiguous and type in ("date", "datetime"):
        advice = "the order of day and month is ambiguous; set the table's date_order to dmy, mdy or ymd"
        return faults.AMBIGUOUS_DATE, f"{start}: {advice}"
    if ambiguous:
        advice = 'its mark may start a fraction or separate thousands; set the table\'s decimal_mark to "." or ","'
        return faults.AMBIGUOUS_NUMBER, f"{start}: {advice}"
    if timed and spelling.unit is None and _COUNT.fullmatch(cell):
        return (
            faults.NO_UNIT,
            f"{start}, a number of unknown unit; set the table's epoch_unit to days, s, ms, us, ns or excel",
        )
    reason = f"{start}, which is not {'an' if type == 'integer' else 'a'} {type}"
    if type in ("integer", "decimal") and _BASE64.fullmatch(cell):
        reason += (
            "; a base64 decimal has no scale without its schema: send schemas, or set decimal.handling.mode=string"
        )
    elif timed and spelling.unit and _COUNT.fullmatch(cell):
        reason += f" when counted in {'excel' if spelling.serial else spelling.unit}; see the table's epoch_unit"
    elif type in ("date", "datetime") and not spelling.locale and _NAMED_MONTH.search(cell):
        reason += "; if its month's name is not English, set the table's locale"
    elif type in ("date", "datetime") and spelling.date_order:
        reason += f" (date_order is {spelling.date_order})"
    elif type in ("integer", "decimal") and spelling.decimal_mark:
        reason += f" (decimal_mark is {spelling.decimal_mark!r})"
    return faults.MISFIT, reason
