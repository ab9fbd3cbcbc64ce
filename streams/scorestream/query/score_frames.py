"""Holds scores in columns while they are worked on. Formulas and series take score frames and give new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import polars as pl

from scorestream.engine.columns import concatenated, gathered, replaced, selected, without
from scorestream.engine.numbering import Numbers, as_elements, begins, rows_at, sorting
from scorestream.engine.plan import PERIOD
from scorestream.engine.running_sums import slots_of
from scorestream.engine.totals import COUNT, VALUE
from scorestream.query.query import REASON, STATUS, answer_schema, every_period


class Status(IntEnum):
    """From the most certain to the least. What rests on several scores has the highest of theirs."""

    FINAL = 0
    ESTIMATED = 1
    LIVE = 2
    WITHHELD = 3
    ABSENT = 4  # the period is left out of the answer


STATUS_NAMES = pl.Series(STATUS, [status.name.lower() for status in Status])
_PERIODS = {PERIOD: pl.Int32, VALUE: pl.Float64, COUNT: pl.Int64, STATUS: pl.UInt8, REASON: pl.String}


@dataclass(frozen=True)
class ScoreFrame:
    """`periods` has a row for each period of a window, in order. Its VALUE is that of every cell that `cells` does not
    list, and so the score itself where there are no `cells`.
    """

    periods: pl.DataFrame  # PERIOD, VALUE, COUNT, STATUS and REASON
    cells: pl.DataFrame | None = None  # PERIOD, the elements as `as_elements` gives them, VALUE and COUNT

    @property
    def dimensions(self) -> list[str]:
        return [] if self.cells is None else [name for name in self.cells.columns if name not in _PERIODS]

    def estimated_size(self) -> float:
        return self.periods.estimated_size() + (0 if self.cells is None else self.cells.estimated_size())

    def later(self, periods: int) -> "ScoreFrame":
        moved = pl.col(PERIOD) + periods
        return ScoreFrame(
            self.periods.with_columns(moved), None if self.cells is None else self.cells.with_columns(moved)
        )

    def absent_before(self, period: int) -> "ScoreFrame":
        status = pl.when(pl.col(PERIOD) < period).then(status_of(Status.ABSENT)).otherwise(STATUS)
        return replace(self, periods=self.periods.with_columns(status.alias(STATUS)))

    def with_statuses_of(self, other: "ScoreFrame") -> "ScoreFrame":
        return replace(self, periods=self.periods.with_columns(other.periods[STATUS, REASON]))

    def shown(self) -> "ScoreFrame":
        """Without absent periods, and without the scores of withheld ones. It is not to be worked on further."""
        own = self.periods[STATUS]
        if own.to_numpy().max(initial=0) < Status.WITHHELD:
            return self
        periods = self.periods.with_columns(pl.when(own < Status.WITHHELD).then(pl.col(VALUE, COUNT)))
        cells = None if self.cells is None else self.cells.filter(self.at(STATUS, self.cells) < Status.WITHHELD)
        return ScoreFrame(periods.filter(own != Status.ABSENT), cells)

    def answer(self, by: Sequence[str]) -> pl.DataFrame:
        """A frame of `answer_schema`."""
        shown = self.shown()
        rows = replaced(shown.periods, STATUS_NAMES[shown.periods[STATUS]])
        if not by:
            return rows
        parts = [pl.DataFrame(schema=answer_schema(by)), rows.filter(shown.periods[STATUS] == Status.WITHHELD)]
        if shown.cells is not None:
            statuses, reasons = STATUS_NAMES[self.at(STATUS, shown.cells)], self.at(REASON, shown.cells)
            parts.append(shown.cells.with_columns(statuses, reasons, pl.col(self.dimensions).cast(pl.String)))
        return pl.concat(parts, how="diagonal")

    def at(self, name: str, cells: pl.DataFrame) -> pl.Series:
        """A column of `periods`, for each of the cells."""
        return self.periods[name][rows_at(cells[PERIOD].to_numpy() - self.periods[PERIOD][0])]


def aligned(listed: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, list[Numbers]]:
    """The distinct cells among those of several frames, without scores, and for each frame where its own are."""
    cells = concatenated([without(one, VALUE, COUNT) for one in listed])
    periods = cells[PERIOD].to_numpy()
    window = range(periods.min(), periods.max() + 1) if len(cells) else range(0)
    order, slots = sorting(slots_of(cells, without(cells, PERIOD).columns, window))
    positions, distinct = np.empty_like(order), begins(slots)
    positions[order] = distinct.cumsum() - 1
    edges = np.cumsum([len(one) for one in listed[:-1]], dtype=int)
    return gathered(cells, rows_at(order[distinct])), np.split(positions, edges)


def status_of(status: Status) -> pl.Expr:
    return pl.lit(status.value, pl.UInt8)


def period_rows(
    frame: pl.DataFrame,
    value: pl.Expr | float | None = None,
    count: pl.Expr | int = 0,
    status: pl.Expr | None = None,
    reason: pl.Expr | None = None,
) -> pl.DataFrame:
    """A score frame's `periods`, from a frame with a row for each."""
    status = status_of(Status.ABSENT) if status is None else status
    given = (one if isinstance(one, pl.Expr) else pl.lit(one) for one in (pl.col(PERIOD), value, count, status, reason))
    return selected(frame, [one.cast(_PERIODS[name]).alias(name) for name, one in zip(_PERIODS, given, strict=True)])


def absent(window: range) -> ScoreFrame:
    return ScoreFrame(period_rows(every_period(window)))


def withheld(window: range, reason: str) -> ScoreFrame:
    return ScoreFrame(period_rows(every_period(window), status=status_of(Status.WITHHELD), reason=pl.lit(reason)))


def joined(frames: Sequence[ScoreFrame]) -> ScoreFrame:
    """Those of consecutive windows, as one."""
    if len(frames) == 1:
        return frames[0]
    cells = [frame.cells for frame in frames if frame.cells is not None]
    return ScoreFrame(pl.concat(frame.periods for frame in frames), pl.concat(cells) if cells else None)


def frame_from(periods: pl.DataFrame, cells: pl.DataFrame, by: Sequence[str]) -> ScoreFrame:
    """Without dimensions in `by`, the `cells` are the periods' own scores, where they have one."""
    scores = (cells[VALUE].cast(pl.Float64), cells[COUNT].cast(pl.Int64))
    if by:
        return ScoreFrame(periods, replaced(as_elements(cells, by), *scores))
    positions = rows_at(cells[PERIOD].to_numpy() - periods[PERIOD][0])
    return ScoreFrame(replaced(periods, *(periods[own.name].clone().scatter(positions, own) for own in scores)))
