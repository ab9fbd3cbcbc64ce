"""Excel workbooks, as the text that each cell stands for."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO

import fastexcel
import polars as pl
from defusedxml import ElementTree

from scorestream.connectors.files.opening import FileError
from scorestream.connectors.files.serials import SERIAL, as_dates
from scorestream.connectors.files.tabular import (
    HEAD_ROWS,
    WantedFields,
    field_names,
    find_header,
    matches,
    records,
    trimmed,
)
from scorestream.connectors.files.workbook_trial import why_unsafe
from scorestream.engine.versions import OFFSET
from scorestream.model.expressions.tree import Type

LARGEST = 1 << 30  # bytes, unpacked: a sheet is read whole

_BATCH = 50_000
_SMALL, _MOST_PACKED = 64 << 20, 100  # bytes and times: real sheets pack to about a tenth
# fastexcel reads two kinds of cell as empty: errors such as #DIV/0!, and formulas that were never calculated.
_CELL = rb'<c r="([A-Z]+)(\d+)"'
_ERROR = re.compile(_CELL + rb'[^>]* t="e"[^>]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)?<v>([^<]*)</v>')
_UNCALCULATED = re.compile(_CELL + rb'(?![^>]* t="str")[^>]*><f>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>')
_FROM_1904 = re.compile(rb'date1904="(?:1|true)"')  # its serials count from that year


def read_workbook(stream: IO[bytes], wanted: WantedFields, decimal_mark: str | None) -> Iterator[pl.DataFrame]:
    """Reads the one sheet whose header names most of the wanted fields. OFFSET is its row number."""
    content = stream.read(LARGEST + 1)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        _check_size(content, archive)
        book = fastexcel.read_excel(content)
        index, sheet, header, header_row = _find_table(book, wanted)
        grid = _grid(sheet, _faults(archive, index)).filter(pl.col(OFFSET) > header_row)
        kinds = [wanted.columns.get(name) for name in field_names(header, wanted)]
        if "duration" in kinds:
            spans = book.load_sheet(index, header_row=None, skip_rows=0, dtypes="duration").to_polars()
            grid = grid.with_columns(_as_spans(grid, spans.slice(header_row), kinds))
        if archive and "xl/workbook.xml" in archive.namelist() and _FROM_1904.search(archive.read("xl/workbook.xml")):
            times = (grid[:, at] for at, kind in enumerate(kinds, 1) if kind in ("date", "datetime"))
            grid = grid.with_columns(as_dates(cells, cells.str.contains(SERIAL), "1462d") for cells in times)
        has_commas = decimal_mark is None and _has_decimal_commas(grid, kinds)
        if decimal_mark == "," or has_commas:
            serials = book.load_sheet(index, header_row=None, skip_rows=0, dtypes="datetime").to_polars()
            grid = grid.with_columns(_with_commas(grid, serials.slice(header_row), kinds))
    except (fastexcel.FastExcelError, ElementTree.ParseError) as error:
        raise FileError(f"it cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    wanted.found.separator = ";" if has_commas or decimal_mark == "," else None
    return records(grid.iter_slices(_BATCH), header, wanted)


def _check_size(content: bytes, archive: zipfile.ZipFile | None) -> None:
    unpacked = max(len(content), sum(member.file_size for member in archive.infolist()) if archive else 0)
    if unpacked > LARGEST:
        raise FileError(f"a workbook may unpack to {LARGEST >> 30} GB at most; save it as CSV")
    if unpacked > max(_SMALL, _MOST_PACKED * len(content)):
        raise FileError(f"it unpacks to more than {_MOST_PACKED} times its size; save it as CSV")
    if reason := why_unsafe(content, unpacked):
        raise FileError(reason)


def _find_table(book: fastexcel.ExcelReader, wanted: WantedFields) -> tuple[int, fastexcel.ExcelSheet, list[str], int]:
    """The sheet's index, the sheet, its header and the header's row number."""
    found = []
    for index in range(len(book.sheet_names)):
        sheet = book.load_sheet(index, header_row=None, skip_rows=0, dtypes="string")
        grid = _grid(sheet, [])
        head = grid.filter(pl.any_horizontal(False, pl.exclude(OFFSET).is_not_null())).head(HEAD_ROWS)
        if rows := [[cell or "" for cell in row] for row in head.drop(OFFSET).rows()]:
            at = find_header(rows, wanted)
            found.append((matches(rows[at], wanted), grid.height, index, sheet, rows[at], head[OFFSET][at]))
    if not found:
        raise FileError("the workbook is empty")
    best = max(found, key=lambda each: each[:2])
    rivals = [repr(book.sheet_names[index]) for matched, _, index, *_ in found if matched == best[0]]
    if best[0] >= max(len(wanted.used), 1) and len(rivals) > 1:
        raise FileError(f"the sheets {' and '.join(rivals)} fit the table alike; save each that counts as its own file")
    return best[2:]


def _grid(sheet: fastexcel.ExcelSheet, faults: list[tuple[int, int, str]]) -> pl.DataFrame:
    grid = sheet.to_polars()
    for column in sheet.available_columns():
        if found := {row: text for at, row, text in faults if at == column.absolute_index and row < grid.height}:
            grid = grid.with_columns(grid[column.name].scatter(list(found), list(found.values())))
    return trimmed(grid.with_row_index(OFFSET, 1).cast({OFFSET: pl.Int64}))


def _faults(archive: zipfile.ZipFile | None, index: int) -> list[tuple[int, int, str]]:
    """The column, row and text of each cell that has no value though it is not empty, counting from 0."""
    if archive is None or "xl/workbook.xml" not in archive.namelist():
        return []
    sheet = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall("{*}sheets/{*}sheet")[index]
    link = next(value for name, value in sheet.attrib.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(found.attrib["Target"] for found in links if found.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    cells = _ERROR.findall(xml) if b' t="e"' in xml else []
    cells += [(*at, b"=" + formula) for *at, formula in _UNCALCULATED.findall(xml)] if b"<f>" in xml else []
    return [(_column_index(letters), int(row) - 1, text.decode()) for letters, row, text in cells]


def _column_index(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _as_spans(grid: pl.DataFrame, spans: pl.DataFrame, kinds: list[Type | None]) -> Iterator[pl.Expr]:
    """A cell formatted as hours and minutes would otherwise read as a day in 1900."""
    for name, kind in zip(grid.columns[1:], kinds, strict=True):
        if kind == "duration":
            yield pl.coalesce(pl.lit(spans[name]).dt.to_string("iso"), name).alias(name)


def _has_decimal_commas(grid: pl.DataFrame, kinds: list[Type | None]) -> bool:
    """Whether numbers were typed as text, such as 1,5 or 1.234,567."""
    numbers = [name for name, kind in zip(grid.columns[1:], kinds, strict=True) if kind in ("integer", "decimal")]
    return any(grid[name].str.contains(r"\d,(\d{1,2}|\d{4,})\D*$|\.\d{3},\d").any() for name in numbers)


def _with_commas(grid: pl.DataFrame, serials: pl.DataFrame, kinds: list[Type | None]) -> Iterator[pl.Expr]:
    """Writes number cells with a decimal comma. A cell of text, which has no serial date, is in that form already."""
    for name, kind in zip(grid.columns[1:], kinds, strict=True):
        if kind in ("integer", "decimal"):
            cell = pl.col(name)
            yield (
                pl.when(pl.lit(serials[name]).is_null() & cell.str.contains(r"^-?\d{1,3}\.\d{3}$|,|\..*\."))
                .then(cell)
                .otherwise(cell.str.replace(".", ",", literal=True))
            )
