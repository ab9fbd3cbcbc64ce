"""Sorts an answer's rows by value, and keeps the first few."""

from dataclasses import dataclass
from itertools import groupby, islice
from typing import Literal, get_args

import polars as pl

from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import VALUE
from scorestream.errors import UsageError
from scorestream.query.query import Query
from scorestream.query.rows import Row, rows
from scorestream.query.snapshot import Snapshot

Sort = Literal["highest", "lowest"]


@dataclass(frozen=True)
class Ranking:
    """Among each period's elements, or without breakdowns among the periods. `top` alone takes the highest."""

    top: int | None = None
    sort: Sort | None = None

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise UsageError("top must be 1 or more")
        if self.sort not in (None, *get_args(Sort)):
            raise UsageError(f"sort is 'highest' or 'lowest', not {self.sort!r}")

    def __bool__(self) -> bool:
        return bool(self.top or self.sort)

    def rows(self, snapshot: Snapshot, query: Query, answer: pl.DataFrame) -> list[Row]:
        """Equal values keep their usual order, and rows without a value come last."""
        if not self:
            return rows(snapshot, query, answer)
        sign = 1 if self.sort == "lowest" else -1
        if self.top and query.by:  # only the rows that may be kept are labelled
            rank = (pl.col(VALUE) * sign).fill_null(float("inf")).rank("min")
            answer = answer.filter(rank.over(PERIOD) <= self.top)
        groups = groupby(rows(snapshot, query, answer), lambda row: row.period if query.by else 0)
        ranked = (sorted(group, key=lambda row: (row.value is None, sign * (row.value or 0))) for _, group in groups)
        return [row for group in ranked for row in islice(group, self.top)]
