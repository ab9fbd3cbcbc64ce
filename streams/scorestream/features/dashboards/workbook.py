"""Writes a report as a spreadsheet: a summary, and a sheet for each tile that is more than a figure."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from io import BytesIO
from math import isfinite
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import xlsxwriter

from scorestream.clock import to_datetime
from scorestream.features.dashboards.board import Board
from scorestream.features.dashboards.figures import Figure
from scorestream.features.dashboards.tiles import FilledTile, breakdown_title
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.comparing import precise_enough
from scorestream.query.rows import Row
from scorestream.wording import heading, sentence

_MOST_DIGITS = 15  # that a spreadsheet keeps of a number
_FIRST_YEAR = 1900  # that it has dates for
_MOST_ROWS = 1_000_000


class _Amount(NamedTuple):
    value: float | None
    indicator: Indicator


class _Book:
    """Each value is written by its type, so that no text becomes a formula, a link or a number."""

    def __init__(self, file: BytesIO) -> None:
        self.book = xlsxwriter.Workbook(file, {"in_memory": True, "remove_timezone": True})
        self._style = cache(lambda **properties: self.book.add_format(properties))
        self._names = {"history"}  # Excel keeps that name for itself

    def sheet(
        self, title: str, above: Sequence[Sequence[object]], columns: Sequence[str], rows: Iterable[Sequence[object]]
    ) -> None:
        """The title and the lines `above` stand over the table."""
        sheet = self.book.add_worksheet(self._name(title))
        top = len(above) + 2
        for at, row in enumerate([[title], *above, [], columns]):
            for column, value in enumerate(row):
                self._write(sheet, at, column, value, bold=at in (0, top), align="left")
        widths, at = [len(name) + 4 for name in columns], top
        for at, row in zip(range(top + 1, _MOST_ROWS), rows, strict=False):
            for column, value in enumerate(row):
                self._write(sheet, at, column, value)
                widths[column] = max(widths[column], len(value) + 2 if isinstance(value, str) else 17 if value else 0)
        for column, width in enumerate(widths):
            sheet.set_column(column, column, min(60, width))
        if at > top:
            sheet.autofilter(top, 0, at, len(columns) - 1)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)

    def _write(self, sheet: Any, row: int, column: int, value: object, **style: object) -> None:
        if isinstance(value, _Amount):
            places, value = value.indicator.precision, value.value
            if places is not None:
                style["num_format"] = f"#,##0.{'0' * places}".rstrip(".")
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value, self._style(**style))
        elif (isinstance(value, float) and isfinite(value)) or (
            isinstance(value, int) and abs(value) < 10**_MOST_DIGITS
        ):
            sheet.write_number(row, column, value, self._style(**style))
        elif isinstance(value, date) and value.year >= _FIRST_YEAR:
            shown = "yyyy-mm-dd hh:mm" if isinstance(value, datetime) else "yyyy-mm-dd"
            sheet.write_datetime(row, column, value, self._style(num_format=shown, **style))
        elif value is not None:
            sheet.write_string(
                row,
                column,
                _inert(str(value)),
                self._style(num_format="@" if len(str(value)) < 256 else "General", **style),
            )

    def _name(self, title: str) -> str:
        stem = " ".join(re.sub(r"[\[\]:*?/\\'\x00-\x1f\U00010000-\U0010ffff]", " ", title).split()) or "Sheet"
        names = (stem[:31].strip() if count == 1 else f"{stem[:27]} {count}" for count in range(1, 100))
        name = next(name for name in names if name.lower() not in self._names)
        self._names.add(name.lower())
        return name


def _inert(text: str) -> str:
    """XlsxWriter copies a text of this shape into the file as XML."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text


def workbook(board: Board, made: datetime) -> bytes:
    file, chosen = BytesIO(), board.selection
    book = _Book(file)
    about: list[Sequence[object]] = [["Period", chosen.in_words(chosen.at)]]
    about += [["Compared with", chosen.in_words(chosen.other)]] if chosen.other is not None else []
    about += [*(["Only", words] for words in board.scope), ["Time zone", chosen.periods.zone], ["Made", made]]
    about += (["Note", sentence(line)] for line in (*board.warnings, *board.reasons))
    tables = [tile for tile in board.tiles if tile.readings and tile.tile.kind != "figure"]
    for tile in board.tiles:
        lines = [tile.tile.text] if tile.tile.text else [tile.problem] if tile.problem else []
        about += ([tile.title or "Text", line] for line in (lines if tile in tables else [*lines, *tile.remarks]))
    figures = [tile for tile in board.tiles if tile.readings and tile.tile.kind == "figure"]
    book.sheet(board.title, about, _columns([]), (_cells(tile.readings[0].total, tile.title) for tile in figures))
    for tile in tables:
        remarks = [[sentence(line)] for line in tile.remarks]
        if tile.records:
            found = tile.records
            count = f"{len(found.rows):,} of {found.count:,} records; the score is {found.score.status}"
            book.sheet(tile.title, [*remarks, [sentence(count)]], [*map(heading, tile.fields)], _records(tile))
        else:
            by = [breakdown_title(chosen.snapshot.definitions, name) for name in tile.tile.by]
            book.sheet(tile.title, remarks, _columns(by), (_cells(one, one.reading.title) for one in tile.figures))
    book.book.close()
    return file.getvalue()


def _columns(by: Sequence[str]) -> list[str]:
    compared = ("Compared period", "Compared score", "Compared status", "Change")
    return ["Indicator", "Period", *by, "Score", "Unit", "Status", *compared, "Target", "On target", "Reason"]


def _cells(figure: Figure, title: str) -> list[object]:
    row, compared, periods = figure.row, figure.compared, figure.reading.periods

    def start(row: Row) -> date:
        local = to_datetime(periods.start(row.period)).astimezone(ZoneInfo(periods.zone))
        return local if periods.frequency in ("hourly", "shift") else local.date()

    finer = precise_enough(figure.indicator, figure.value, figure.target)
    value, before, change, target = (
        _Amount(amount, finer) for amount in (figure.value, figure.before, figure.change, figure.target)
    )
    unit = (figure.indicator.unit or "").replace("{0}", "").strip() or None
    return [
        *(title, start(row), *(element.label for element in row.elements), value, unit, row.status),
        *(compared and start(compared), before, compared and compared.status, change),
        *(target, None if figure.gap is None else figure.gap >= 0, row.reason),
    ]


def _records(tile: FilledTile) -> Iterator[list[object]]:
    """A record list has its times and decimals as text."""
    for record in tile.records.rows.iter_rows(named=True) if tile.records else ():
        yield [_typed(record[name], kind) for name, kind in tile.fields.items()]


def _typed(value: Any, kind: str) -> object:
    with suppress(TypeError, ValueError):  # it is empty, or lies outside the calendar
        if kind in ("datetime", "date"):
            return (datetime if kind == "datetime" else date).fromisoformat(value)
        if kind == "decimal" and len(re.sub(r"\D", "", value).strip("0")) <= _MOST_DIGITS:
            return float(value)
    return value
