"""Works out the history functions for each version of a record, from that version and those before it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.conditions import certainly, possibly, unknown_flag
from scorestream.engine.history import EARLIEST, UNTIL, joined_names, lacks, with_names
from scorestream.engine.numbering import Numbers
from scorestream.engine.periods import Periods
from scorestream.engine.scripts import compiled
from scorestream.engine.spans import FIRST
from scorestream.engine.versions import AT, RECORD, UNKEPT, UNKNOWN, lists
from scorestream.model.expressions.past import clock
from scorestream.model.expressions.tree import DTYPES, Call, Field, Node, Past, fields

SINCE = "::since"  # from when the version counts: its own time, or `created_at` for the earliest

_Flags = NDArray[np.bool_]


def with_past(versions: pl.DataFrame, wanted: Iterable[Past], now: int | None) -> pl.DataFrame:
    """A `history` with SINCE, and a column for each function. Those that others read come first in `wanted`.

    A function is in UNKNOWN or UNKEPT from the first version on in which such a field bears on it.
    No hours after `now` are counted.
    """
    for field in wanted:
        judged = _Judged(versions, field, now)
        versions = versions.with_columns(judged.values().cast(DTYPES[field.type]).alias(field.column))
        for column, doubts in ((UNKNOWN, judged.unknown), (UNKEPT, judged.unkept)):
            if versions[column].count():
                named = pl.when(pl.Series(judged.lasting(doubts()))).then(pl.lit(field.column))
                versions = versions.with_columns(with_names(column, named))
    return versions


def past_steps(versions: pl.DataFrame, wanted: Iterable[Past], periods: Periods) -> pl.DataFrame:
    """For `spans.with_steps`: the functions' values from each version's period on, given the result of `with_past`."""
    wanted = list(wanted)
    names = [field.column for field in wanted]
    steps = versions.select(RECORD, SINCE, *names, *(_only(versions, column, names) for column in (UNKNOWN, UNKEPT)))
    # A stay ends with a deletion. That shows where a later version reaches back into the time between.
    gaps = versions.select((~pl.col(EARLIEST).shift(-1)) & (pl.col(UNTIL) < pl.col(AT).shift(-1))).to_series()
    if gaps.any():
        ended = steps.with_columns(versions.select(pl.max_horizontal(SINCE, UNTIL).alias(SINCE))).filter(gaps)
        deleted_at = ended[SINCE]
        running = {(one.subject, one.calendar): pl.col(one.column) for one in wanted if one.function == "running"}
        ended = _up_to(periods.now, ended, SINCE).with_columns(
            deleted_at,
            *(column & False for column in running.values()),
            *(
                pl.col(one.column) + running[one.subject, one.calendar] * _clock_at(SINCE, one)
                for one in wanted
                if one.function == "hours_while"
            ),
        )
        rows = np.concatenate([np.arange(len(steps)), gaps.arg_true().to_numpy()])  # each goes after its version
        steps = pl.concat([steps, ended])[rows.argsort(kind="stable")]
    return steps.with_columns(periods.of(steps[SINCE]).alias(FIRST)).drop(SINCE)


class _Judged:
    """One function over the versions."""

    def __init__(self, versions: pl.DataFrame, field: Past, now: int | None) -> None:
        self._versions, self._field, self._now = versions, field, now
        self._rows, self._earliest = np.arange(len(versions)), versions[EARLIEST].to_numpy()
        self._read = fields(field.subject)

    def values(self) -> pl.Series:
        if self._field.function == "times_changed":
            subject = self._field.subject
            value = pl.col(subject.column) if isinstance(subject, Field) else compiled(subject)
            return pl.Series(self._running_sum(self._flags(value.ne_missing(value.shift())) & ~self._earliest))
        if self._field.function == "running":
            return pl.Series(self._met)
        return pl.Series(self._base()) if self._field.function == "hours_while" else self._time()

    def unknown(self) -> _Flags:
        """The versions in which an unknown value might change the outcome."""
        flags = {unknown_flag(field).column: lists(UNKNOWN, [field.column]) for field in self._read}
        frame, subject = self._versions.with_columns(**flags), self._field.subject
        if self._field.function == "times_changed":
            return self._flags(pl.any_horizontal(*flags), frame)
        return self._holds(possibly(subject), frame) & ~self._holds(certainly(subject), frame)

    def unkept(self) -> _Flags:
        return self._flags(lacks(field.name for field in self._read))

    def lasting(self, doubts: _Flags) -> _Flags:
        """The versions for which those doubts bear on the function."""
        if self._field.function == "first_time":
            doubts = doubts & (self._running_sum(self._met & ~doubts) == 0)
        return self._running_sum(doubts) > 0

    def _base(self) -> Numbers:
        """The microseconds of the stays that have ended, less the clock at the start of one that is running."""
        ends = self._versions.select(SINCE, pl.max_horizontal(SINCE, UNTIL).alias(UNTIL))
        clocks = _up_to(self._now, ends, SINCE, UNTIL).select(_clock_at(name, self._field) for name in ends.columns)
        start, end = (column.to_numpy() for column in clocks)
        stays = np.where(self._met, end - start, 0)
        return self._running_sum(stays) - np.where(self._met, end, 0)

    def _time(self) -> pl.Series:
        unbroken = self._flags(pl.col(UNTIL).shift() >= pl.col(AT)) & ~self._earliest
        rises = self._met & ~(np.roll(self._met, 1) & unbroken)
        if self._field.function == "first_time":
            rises &= self._running_sum(rises) == 1
        last = np.maximum.accumulate(np.where(rises, self._rows, 0))
        return self._versions[SINCE][last].set(pl.Series(self._running_sum(rises) == 0), None)

    @cached_property
    def _met(self) -> _Flags:
        return self._holds(self._field.subject, self._versions)

    @cached_property
    def _first_rows(self) -> Numbers:
        return np.maximum.accumulate(np.where(self._earliest, self._rows, 0))

    def _running_sum(self, amounts: NDArray[np.integer | np.bool_]) -> Numbers:
        """Within each record. The sum over all records may wrap around, which cancels out."""
        sums = amounts.cumsum(dtype=np.int64)
        found: Numbers = sums - (sums - amounts)[self._first_rows]
        return found

    def _holds(self, condition: Node, frame: pl.DataFrame) -> _Flags:
        return self._flags(compiled(condition), frame)

    def _flags(self, test: pl.Expr, frame: pl.DataFrame | None = None) -> _Flags:
        frame = self._versions if frame is None else frame
        return frame.select(test.fill_null(False)).to_series().to_numpy()


def _up_to(now: int | None, frame: pl.DataFrame, *times: str) -> pl.DataFrame:
    return frame if now is None else frame.with_columns(pl.col(times).clip(upper_bound=now))


def _clock_at(column: str, field: Past) -> pl.Expr:
    return compiled(clock(Call("widen", (Field(column, "integer"),), "datetime"), field.calendar))


def _only(versions: pl.DataFrame, column: str, names: list[str]) -> pl.Expr:
    """One of the NAME_LISTS, without its other names."""
    if not versions[column].count():
        return pl.col(column)
    return joined_names(pl.when(lists(column, [name])).then(pl.lit(name)) for name in names).alias(column)
