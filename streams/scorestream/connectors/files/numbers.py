"""Working out a text table's decimal mark where the definitions do not give it.

Only the whole file can tell what `1,234` means, and a message on a topic has left its file behind. So numbers are
rewritten here, with a point, before they are typed or sent.
"""

from collections.abc import Mapping

import polars as pl

from scorestream.connectors.files.opening import FileError
from scorestream.connectors.formats.values.numbers import EITHER_MARK, spelled_decimals
from scorestream.engine.versions import OFFSET
from scorestream.model.expressions.tree import Type

_OTHER = {".": ",", ",": "."}
_SAMPLES = 1000  # of a batch's cells with each mark


class DecimalMarks:
    """What one file's numbers have shown so far."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._decimal: set[str] = set()
        self._grouping: set[str] = set()

    def with_points(self, frame: pl.DataFrame, columns: Mapping[str, Type]) -> pl.DataFrame:
        """The file's next rows. It refuses a number that reads either way; cells that are no numbers pass unchanged."""
        numbers = {
            name: kind
            for name, kind in columns.items()
            if kind in ("integer", "decimal") and name in frame and frame[name].str.contains("[.,]").any()
        }
        for name in numbers:
            self._learn(frame[name])
        for name, kind in numbers.items():
            self._refuse_ambiguous(frame, name, kind)
        return frame.with_columns(self._rewritten(frame[name]) for name in numbers)

    def _learn(self, cells: pl.Series) -> None:
        cells = cells.filter(cells.str.contains("[.,]") & ~cells.str.contains(EITHER_MARK))
        cells = pl.concat(cells.filter(_has(cells, mark)).head(_SAMPLES) for mark in _OTHER)
        if cells.is_empty():
            return
        fits = {mark: spelled_decimals(cells, mark).is_not_null() for mark in _OTHER}
        for mark, other in _OTHER.items():
            telling = cells.filter(fits[mark] & ~fits[other])
            if telling.len():
                self._decimal.add(mark)
            if _has(telling, other).any():
                self._grouping.add(other)

    def _refuse_ambiguous(self, frame: pl.DataFrame, name: str, kind: Type) -> None:
        if unsure := self._unsure(kind):
            cell = pl.col(name)
            found = (
                frame.select(OFFSET, cell)
                .filter(cell.str.contains(f"[{unsure}]"))
                .filter(cell.str.contains(EITHER_MARK))
            )
            if found.height:
                raise FileError(
                    f"line {found[OFFSET][0]}: {name} is {found[name][0]}, which may be a fraction or thousands; "
                    "set the table's `decimal_mark` to '.' or ','"
                )

    def _rewritten(self, cells: pl.Series) -> pl.Series:
        mark = self._mark()
        at = (cells.str.contains("[.,]") if mark == "," else _has(cells, ",")).arg_true()
        if at.is_empty():
            return cells
        spelled = cells.gather(at)
        plain = spelled_decimals(spelled, mark).cast(pl.String).str.strip_chars_end("0").str.strip_suffix(".")
        return cells.clone().scatter(at, plain.fill_null(spelled))

    def _mark(self) -> str:
        if len(self._decimal) == 1:
            return next(iter(self._decimal))
        return "," if self._separator == ";" else "."

    def _unsure(self, kind: Type) -> str:
        """The marks that leave a number such as 1.234 open."""
        if len(self._decimal) > 1 or (kind == "integer" and not self._decimal):
            return ".,"
        other = _OTHER[self._mark()]
        return "" if other in self._grouping or kind == "integer" else other


def _has(cells: pl.Series, mark: str) -> pl.Series:
    return cells.str.contains(mark, literal=True)
