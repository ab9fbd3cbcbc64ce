"""CSV and TSV text to grids of cells, with the line on which each row starts.

Polars parses the cells, but it pads short rows and loses count at a stray quote. So the text is first cut into rows,
and only rows of the right shape reach it.
"""

import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import polars as pl

from scorestream.connectors.files import opening
from scorestream.connectors.files.opening import LONGEST_RECORD, TOO_LONG, FileError, as_text
from scorestream.connectors.files.tabular import HEAD_ROWS, WantedFields, find_header, matches, records, usual_width
from scorestream.connectors.formats.batches import RAGGED
from scorestream.engine.versions import OFFSET

_SEPARATORS = ",;\t|"
_HEAD = 1 << 20  # characters searched for the header
_CELLS_AT_ONCE = 250  # a pattern that counts many more outgrows the regex engine's cache, and then its size limit
_QUOTED = r'"[^"]*(?:""[^"]*)*'  # without its closing quote
_is_quoted = re.compile(f'{_QUOTED}"').fullmatch


@dataclass(frozen=True)
class Dialect:
    separator: str

    @cached_property
    def _mark(self) -> str:
        return rf"\x{ord(self.separator):02x}"

    @cached_property
    def _cell(self) -> str:
        # A quote opens a cell only at its start, and one that is never closed runs to the end of the text.
        return rf'(?: *{_QUOTED}"?)?[^{self._mark}\n]*'

    def rows(self, text: str, first_line: int) -> pl.DataFrame:
        """OFFSET and `text`, with its line end. The last row may be incomplete."""
        row = rf"{self._cell}(?:{self._mark}{self._cell})*\n?"
        whole = pl.Series("text", [text])
        pieces = whole.str.extract_all(row) if '"' in text else whole.str.split("\n", inclusive=True)
        rows = pieces.explode().to_frame().filter(pl.col("text") != "")
        lines = pl.col("text").str.count_matches("\n", literal=True).cast(pl.Int64)
        return rows.select((lines.cum_sum() - lines + first_line).alias(OFFSET), "text")

    def is_blank(self) -> pl.Expr:
        return pl.col("text").str.contains(rf'\A(?:[\s{self._mark}]|"")*\z')

    def is_regular(self, width: int) -> pl.Expr:
        cell = rf'(?:{_QUOTED}"|[^"{self._mark}\n]*)'
        runs, left = divmod(width - 1, _CELLS_AT_ONCE)
        rest = pl.col("text")
        for _ in range(runs):  # takes that many cells off a row, or all of it if it has too few
            rest = rest.str.replace(rf"\A(?:(?:{cell}{self._mark}){{{_CELLS_AT_ONCE}}}|(?s:.*))", "")
        return rest.str.contains(rf"\A{cell}(?:{self._mark}{cell}){{{left}}}\n\z")

    def cells(self, row: str) -> list[str]:
        """The cells of one row. Quotes that do not enclose a whole cell are part of its text."""
        found = re.findall(rf"({self._cell})(?:{self._mark}|\n)", row if row.endswith("\n") else row + "\n")
        cells = [cell.strip() for cell in found]
        return [cell[1:-1].replace('""', '"').strip() if _is_quoted(cell) else cell for cell in cells]

    def has_open_quote(self, row: str) -> bool:
        """Whether a quote swallows a line end without enclosing a whole cell."""
        found = re.findall(rf"({self._cell})(?:{self._mark}|\n|\Z)", row)
        return any("\n" in cell and not _is_quoted(cell.strip()) for cell in found)


@dataclass(frozen=True)
class _Layout:
    dialect: Dialect
    header: list[str]
    header_line: int


Ragged = list[tuple[int, str]]  # the line and text of rows with more or fewer cells than the header


def read_delimited(stream: IO[bytes], encoding: str, wanted: WantedFields) -> Iterator[pl.DataFrame]:
    """The records, with OFFSET. Ragged rows keep their places among them, as a text in RAGGED."""
    layout = _layout(next(_blocks(stream, encoding, _HEAD), ""), wanted)
    if layout is None:
        return
    ragged: Ragged = []
    frames = records(_grids(_blocks(stream, encoding, opening.BLOCK), layout, ragged), layout.header, wanted)
    wanted.found.separator = layout.dialect.separator
    for frame in frames:
        due = bisect(ragged, (frame[OFFSET][-1],))
        yield pl.concat([frame, _ragged_frame(ragged[:due])], how="diagonal").sort(OFFSET) if due else frame
        del ragged[:due]
    if ragged:
        yield _ragged_frame(ragged)


def _ragged_frame(ragged: Ragged) -> pl.DataFrame:
    return pl.DataFrame(ragged, schema={OFFSET: pl.Int64(), RAGGED: pl.String()}, orient="row")


def _blocks(stream: IO[bytes], encoding: str, size: int) -> Iterator[str]:
    stream.seek(0)
    try:
        with as_text(stream, encoding) as text:
            while block := text.read(size) + text.readline(LONGEST_RECORD):
                yield unicodedata.normalize("NFC", block.replace("\ufeff", ""))
    except UnicodeError as error:
        raise FileError(
            f"it is not {encoding} text ({error}); set the table's `encoding`: "
            "ServiceNow and Excel save CSV as windows-1252, and Excel's Unicode text is utf-16"
        ) from None
    except LookupError:
        raise FileError(f"the table's `encoding`, {encoding!r}, is not a known text encoding") from None


def _layout(head: str, wanted: WantedFields) -> _Layout | None:
    """None for a file with nothing in it."""
    told = re.match(r'"?sep=([\t !#-~])"?[,;\t]*\n', head, re.IGNORECASE)
    readings = []
    for dialect in map(Dialect, told[1] if told else _candidates(head)):
        rows = dialect.rows(head, 1).slice(1 if told else 0).filter(~dialect.is_blank()).head(HEAD_ROWS)
        if rows.is_empty():
            return None
        cells = [dialect.cells(row) for row in rows["text"]]
        at = find_header(cells, wanted)
        header = _fitted(cells[at], cells[at + 1 :])
        fitting = sum(len(row) == len(header) for row in cells[at:]) if len(header) > 1 else 0
        # Shares, since a wrong separator cuts a quoted cell of several lines into as many rows.
        most_fit, share = fitting > len(cells[at:]) / 2, fitting / len(cells)
        merit = matches(header, wanted), most_fit, _splits_best(dialect, rows["text"][at]), share, len(header)
        readings.append((merit, _Layout(dialect, header, rows[OFFSET][at])))
    return max(readings, key=lambda reading: reading[0])[1]


def _splits_best(dialect: Dialect, header: str) -> bool:
    """A wrong separator finds its header among the records, which the right one cuts into more cells."""
    unquoted = re.sub(f'{_QUOTED}"', "", header)
    return unquoted.count(dialect.separator) >= max(map(unquoted.count, _SEPARATORS))


def _candidates(head: str) -> list[str]:
    """The separators worth trying. Those that the text lacks all read it alike, so one stands for them."""
    lacking = [separator for separator in _SEPARATORS if separator not in head]
    return [separator for separator in _SEPARATORS if separator not in lacking[1:]]


def _fitted(header: list[str], rows: list[list[str]]) -> list[str]:
    """Allows for a separator at the end of the header alone, or of every row but the header."""
    width, count = usual_width(rows)
    if width == len(header) + 1 and count == len(rows) > 1 and not any(row[-1] for row in rows):
        return [*header, ""]
    return header[:width] if width and not any(header[width:]) else header


def _grids(blocks: Iterator[str], layout: _Layout, ragged: Ragged) -> Iterator[pl.DataFrame]:
    rest, line = "", 1
    block = next(blocks, "")
    while block:
        following = next(blocks, "")
        rows = layout.dialect.rows(rest + block + ("" if following or block.endswith("\n") else "\n"), line)
        if following:
            line, rest = rows.row(-1)
            rows = rows.head(-1)
            if len(rest) > LONGEST_RECORD:
                raise FileError(f"the row on line {line} {TOO_LONG}; is a quote left open?")
        yield _grid(rows.filter(pl.col(OFFSET) > layout.header_line, ~layout.dialect.is_blank()), layout, ragged)
        block = following


def _grid(rows: pl.DataFrame, layout: _Layout, ragged: Ragged) -> pl.DataFrame:
    """The rows that fit the header. The others are added to `ragged`."""
    schema = {str(index): pl.String() for index in range(len(layout.header))}
    irregular = rows.with_row_index().filter(~layout.dialect.is_regular(len(schema)))
    if irregular.height:
        mended = [_requoted(line, row, layout) for _, line, row in irregular.rows()]
        unfit = irregular.filter(pl.Series(mended, dtype=pl.String).is_null())
        if unfit.height > max(rows.height / 2, 1):
            raise _misfit(unfit[OFFSET][0], unfit["text"][0], layout, "most rows do not fit, so look at the header")
        ragged += unfit.select(OFFSET, pl.col("text").str.strip_suffix("\n")).rows()
        rows = rows.with_columns(rows["text"].scatter(irregular["index"], mended)).drop_nulls()
    # With a header of our own, Polars cannot skip a first row that starts oddly.
    text = pl.Series([layout.dialect.separator.join(schema) + "\n"]).append(rows["text"]).str.join()
    cells = pl.read_csv(text.cast(pl.Binary).item(), separator=layout.dialect.separator, schema=schema)
    return rows.select(OFFSET).hstack(cells)


def _requoted(line: int, row: str, layout: _Layout) -> str | None:
    """None for a ragged row. One that spans lines stops the file, as two stray quotes may enclose other records."""
    if layout.dialect.has_open_quote(row):
        raise FileError(f"a quote in the row on line {line} is not closed; a quote within a cell is written twice")
    cells = layout.dialect.cells(row)
    if len(cells) == len(layout.header):
        return layout.dialect.separator.join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"
    if row.count("\n") > 1:
        raise _misfit(line, row, layout, "its row spans several lines, so look at its quotes")
    return None


def _misfit(line: int, row: str, layout: _Layout, advice: str) -> FileError:
    count = len(layout.dialect.cells(row))
    return FileError(
        f"line {line} has {count} cell{'s' * (count != 1)} where the header on line {layout.header_line} has "
        f"{len(layout.header)}; {advice}, and quote any cell that holds {layout.dialect.separator!r} or a line break"
    )
