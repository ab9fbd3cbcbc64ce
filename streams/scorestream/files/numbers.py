"""Working out a text table's decimal mark where the definitions do not give it.

Only the whole file can tell what `1,234` means, and a message on a topic has left its file behind. So numbers are
rewritten here, with a point, before they are typed or sent.
"""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from scorestream.engine.versions import OFFSET
from scorestream.expressions.tree import Type
from scorestream.files.opening import FileError

_OTHER = {".": ",", ",": "."}
EITHER_WAY = r"^[-+−]?[1-9]\d{0,2}[%s]\d{3}$"  # noqa: RUF001
_SPACE = r" '’\u00a0\u202f"  # noqa: RUF001


def with_decimal_points(
    frames: Iterable[pl.DataFrame], columns: Mapping[str, Type], separator: str
) -> Iterator[pl.DataFrame]:
    """Stops at a number that reads either way. Cells that are no numbers pass unchanged."""
    marks = _Marks(separator)
    for frame in frames:
        numbers = {name: kind for name, kind in columns.items() if kind in ("integer", "decimal") and name in frame}
        for name in numbers:
            marks.learn(frame[name])
        yield frame.with_columns(marks.rewritten(frame, name, kind) for name, kind in numbers.items())


def number_pattern(mark: str) -> str:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{_OTHER[mark]}{_SPACE}]\d{{3}})+)"
    return rf"^[-+−]?{whole}([{mark}]\d+)?([eE][-+]?\d+)?$"  # noqa: RUF001


class _Marks:
    """What the file's numbers have shown so far."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._decimal: set[str] = set()
        self._grouping: set[str] = set()

    def learn(self, cells: pl.Series) -> None:
        cells = cells.filter(cells.str.contains("[.,]"))
        for mark, other in _OTHER.items():
            telling = cells.filter(
                cells.str.contains(number_pattern(mark)) & ~cells.str.contains(number_pattern(other))
            )
            if telling.len():
                self._decimal.add(mark)
            if telling.str.contains(other, literal=True).any():
                self._grouping.add(other)

    def rewritten(self, frame: pl.DataFrame, name: str, kind: Type) -> pl.Expr:
        cell = pl.col(name)
        mark = self._mark()
        if unsure := self._unsure(mark, kind):
            for line, value in frame.filter(cell.str.contains(EITHER_WAY % unsure)).select(OFFSET, name).head(1).rows():
                raise FileError(
                    f"line {line}: {name} is {value}, which may be a fraction or thousands; "
                    "set the table's `decimal_mark` to '.' or ','"
                )
        marks = sorted(self._decimal | {mark}, reverse=True)
        plain = [
            pl.when(cell.str.contains(number_pattern(mark))).then(
                cell.str.replace_all(f"[{_OTHER[mark]}{_SPACE}]", "").str.replace(mark, ".", literal=True)
            )
            for mark in marks
        ]
        return pl.coalesce(*plain, cell).alias(name) if frame[name].str.contains(f"[,.{_SPACE}]").any() else cell

    def _mark(self) -> str:
        if len(self._decimal) == 1:
            return next(iter(self._decimal))
        return "," if self._separator == ";" else "."

    def _unsure(self, mark: str, kind: Type) -> str:
        """The marks that leave a number such as 1.234 open."""
        if len(self._decimal) > 1:
            return ".,"
        other = _OTHER[mark]
        if kind == "integer" and not self._decimal:
            return ".,"
        settled = other in self._grouping or kind == "integer"
        return "" if settled else other
