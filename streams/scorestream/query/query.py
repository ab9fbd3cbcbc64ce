"""What is asked of an indicator, and the shape of the answer."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import polars as pl

from scorestream.engine.plan import PERIOD, dimension
from scorestream.engine.totals import COUNT, VALUE
from scorestream.errors import UsageError
from scorestream.model.expressions.series import Series

STATUS = "::status"  # live, final, estimated or withheld
REASON = "::reason"  # why it is withheld, or why its value is an estimate

MAX_PERIODS = 200_000
MAX_ROWS = 1_000_000
SMALL = 20_000  # rows

_small_only = ContextVar("small_only", default=False)


class TooLarge(UsageError):
    """The answer would pass MAX_PERIODS or MAX_ROWS. A shorter range gives a smaller one."""


class NotSmall(Exception):
    """Within `small_only`, work on more than SMALL rows was about to begin."""


@dataclass(frozen=True)
class Query:
    indicator: str
    window: range  # of the answer's periods: the indicator's, or those that a `By` series gives
    by: tuple[str, ...] = ()
    elements: tuple[tuple[str, str | None], ...] = ()  # breakdown and element; None is Unmatched
    domain: tuple[str, ...] | None = None  # only the records in these domains or below them; None for all records
    series: Series | None = None
    children: bool = False  # an element includes all that are below it

    @property
    def breakdowns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.by, *(breakdown for breakdown, _ in self.elements))))

    @property
    def cell(self) -> list[str]:
        """The columns that name a row of the answer."""
        return [PERIOD, *map(dimension, self.by)]


def answer_schema(by: Iterable[str]) -> pl.Schema:
    """Without `by`, an answer has a row a period. With it, a row for each cell that holds a record, and for a
    withheld period a single row without elements.
    """
    elements = {dimension(breakdown): pl.String() for breakdown in by}
    return pl.Schema(
        {
            PERIOD: pl.Int32(),
            **elements,
            VALUE: pl.Float64(),
            COUNT: pl.Int64(),
            STATUS: pl.String(),
            REASON: pl.String(),
        }
    )


def every_period(window: range) -> pl.DataFrame:
    return pl.int_range(window.start, window.stop, dtype=pl.Int32, eager=True).to_frame(PERIOD)


def check_size(window: range, rows: int = 0) -> None:
    """A single period is always answered: it cannot be asked for in parts."""
    if len(window) > MAX_PERIODS:
        raise TooLarge(f"that takes {len(window):,} periods, and the limit is {MAX_PERIODS:,}; choose a shorter range")
    check_rows(max(len(window), rows if len(window) > 1 else min(rows, MAX_ROWS)))


def check_rows(rows: int, advice: str = "choose a shorter range or fewer elements") -> None:
    """Call it before making that many rows."""
    if rows > MAX_ROWS:
        raise TooLarge(f"that takes more than {MAX_ROWS:,} rows; {advice}")
    if rows > most_rows():
        raise NotSmall


def most_rows() -> int:
    """As many as `check_rows` lets pass."""
    return SMALL if _small_only.get() else MAX_ROWS


@contextmanager
def small_only() -> Iterator[None]:
    """Within it, the checks of size also raise `NotSmall`."""
    token = _small_only.set(True)
    try:
        yield
    finally:
        _small_only.reset(token)
