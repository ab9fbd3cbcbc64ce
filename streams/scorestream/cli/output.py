"""What commands print: results on stdout as a table, CSV or JSON, and notes and progress on stderr."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated

import typer

from scorestream.progress import OnProgress
from scorestream.spreadsheets import csv_cell


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class Figure(str):
    """A number that is formatted already. A table aligns it as one."""


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[object]], form: Format = Format.table) -> None:
    """None is an empty cell. Text stays text: it cannot steer a terminal, nor run in a spreadsheet."""
    if form == Format.json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    elif form == Format.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(map(csv_cell, row) for row in (columns, *rows))
    else:
        _print_table(columns, list(rows))


def print_json(content: object) -> None:
    import orjson

    print(orjson.dumps(content, default=str, option=orjson.OPT_INDENT_2).decode())


def note(*lines: str) -> None:
    """Remarks for the person at the terminal, on stderr."""
    from scorestream.logs import printable

    for line in lines:
        print(printable(line), file=sys.stderr)


def rounded(value: float) -> str:
    """As a table shows it."""
    return f"{value:,.2f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value + 0.0:.3g}"


def _print_table(columns: Sequence[str], rows: list[Sequence[object]]) -> None:
    from rich.cells import cell_len

    from scorestream.logs import printable

    def shown(value: object) -> str:
        if isinstance(value, float):
            return rounded(value)
        return f"{value:,}" if type(value) is int else printable("" if value is None else str(value))

    padded = []
    for values in zip(columns, *rows, strict=True):
        cells = list(map(shown, values))
        lengths = {cell: cell_len(cell) for cell in set(cells)}
        width, is_numeric = max(lengths.values()), not {int, float, Figure}.isdisjoint(map(type, values))
        pad = str.rjust if is_numeric else str.ljust
        wide = {cell: pad(cell, len(cell) + width - length) for cell, length in lengths.items()}
        padded.append(map(wide.__getitem__, cells))
    sys.stdout.writelines("  ".join(row).rstrip() + "\n" for row in zip(*padded, strict=True))


@contextmanager
def progress(label: str) -> Iterator[OnProgress]:
    """The bar goes when the block ends."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("".join(filter(str.isprintable, label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
