"""What is asked of an indicator, and the shape of the answer."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from scorestream.definitions.series import Series
from scorestream.engine.plan import PERIOD, dimension
from scorestream.engine.totals import COUNT, VALUE

STATUS = "::status"  # live, final, estimated or withheld
REASON = "::reason"  # why it is withheld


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
