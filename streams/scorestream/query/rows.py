"""Turns an answer into rows to show: named, labelled, formatted and in order."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import groupby
from typing import NamedTuple

import polars as pl

from scorestream.engine.plan import PERIOD, dimension
from scorestream.engine.totals import VALUE
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.elements import Catalogue, catalogue
from scorestream.query.query import REASON, STATUS, Query
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Snapshot

_NUMBER = r"^-?[0-9]+(?:\.[0-9]+)?"

_BARS = "▁▂▃▄▅▆▇█"
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)  # room for the largest float


DOCUMENT_KEYS = ("period", "elements", "labels", "value", "formatted", "status", "reason")


class Element(NamedTuple):
    value: str | None  # None for Unmatched
    label: str  # to show; the value itself where the breakdown has no label for it

    @property
    def cell(self) -> str | None:
        """For CSV, where Unmatched is empty."""
        return None if self.value is None else self.label


class Row(NamedTuple):
    period: int
    name: str  # the period's
    elements: tuple[Element, ...]  # one for each of the query's `by`
    value: float | None
    formatted: str  # with precision and unit
    status: str
    reason: str | None  # why it is withheld, or why its value is an estimate

    @property
    def is_withheld(self) -> bool:
        return self.status == "withheld"

    def as_document(self, by: Sequence[str]) -> dict[str, object]:
        """For JSON, with the members DOCUMENT_KEYS. Elements are nested, since a breakdown may be called `status`."""
        cell = [] if self.is_withheld else list(zip(by, self.elements, strict=True))
        elements, labels = {name: one.value for name, one in cell}, {name: one.label for name, one in cell}
        members = (self.name, elements, labels, self.value, self.formatted, self.status, self.reason)
        return dict(zip(DOCUMENT_KEYS, members, strict=True))


_WHOLE_PERIOD = Element(None, "")  # a withheld period has one row, which is not that of Unmatched


def rows(snapshot: Snapshot, query: Query, answer: pl.DataFrame | None = None) -> list[Row]:
    """By period, then by element. `answer` is `scores(snapshot, query)`, or a part of it, if that is at hand."""
    d = snapshot.definitions
    answer = scores(snapshot, query) if answer is None else answer
    indicator, periods = d.indicators[query.indicator], periods_of(d, query.indicator, query.series)
    positions, elements = [], []
    for breakdown in query.by:
        column = answer[dimension(breakdown)]
        found = ordered(catalogue(snapshot, breakdown), column.unique())
        values = pl.Series([element.value for element in found], dtype=pl.String)
        position = column.replace_strict(values, pl.int_range(len(found), eager=True))
        positions.append(position.cast(pl.Int64).set(answer[STATUS] == "withheld", len(found)))
        elements.append([*found, _WHOLE_PERIOD])
    if query.by or not answer[PERIOD].is_sorted():
        answer = answer.with_columns(positions).sort(query.cell)
    numbers, scored = answer[PERIOD].to_list(), answer[VALUE].to_list()
    names = {period: periods.name(period) for period in set(numbers)}
    texts = {value: formatted(indicator, value) for value in set(scored)}
    columns = [
        map(of.__getitem__, answer[position.name].to_list()) for of, position in zip(elements, positions, strict=True)
    ]
    cells = zip(*columns, strict=True) if columns else [()] * len(answer)
    states = answer[STATUS].to_list(), answer[REASON].to_list()
    return list(
        map(Row, numbers, map(names.__getitem__, numbers), cells, scored, map(texts.__getitem__, scored), *states)
    )


def flat_table(by: Sequence[str], found: Iterable[Row]) -> tuple[list[str], list[tuple[object, ...]]]:
    """The columns and rows for CSV and data frames, with a column for each breakdown."""
    table: list[tuple[object, ...]] = [
        (row.name, *(element.cell for element in row.elements), row.value, row.status) for row in found
    ]
    return ["period", *by, "value", "status"], table


def why_withheld(answer: pl.DataFrame) -> str | None:
    """The reason of an answer's first withheld row, if it has one."""
    return next(iter(answer[REASON].filter(answer[STATUS] == "withheld")), None)


def reasons_in_words(found: Iterable[Row]) -> list[str]:
    """A line for each run of periods that share a status and a reason."""
    periods = sorted({row.period: row for row in found}.values(), key=lambda row: row.period)
    runs = (list(run) for _, run in groupby(periods, lambda row: (row.status, row.reason)))
    return [
        f"{f'{first.name} to {rest[-1].name} are' if rest else f'{first.name} is'} {first.status}: {first.reason}"
        for first, *rest in runs
        if first.reason
    ]


def ordered(elements: Catalogue, values: Iterable[str | None]) -> list[Element]:
    """Those that the definitions list in that order, then others by label with 2 before 10, and Unmatched last."""
    positions = {value: position for position, value in enumerate(elements.listed)}
    found = [Element(value, elements.label(value)) for value in values]
    keys = pl.DataFrame(
        {
            "position": [None if value is None else positions.get(value, len(positions)) for value, _ in found],
            "label": [label.casefold() for _, label in found],
            "value": [value for value, _ in found],
        },
        {"position": pl.Int64, "label": pl.String, "value": pl.String},
    )
    order = keys.select(pl.arg_sort_by("position", *_natural(pl.col("label")), "value", nulls_last=True)).to_series()
    return [found[at] for at in order.to_list()]


def _natural(label: pl.Expr) -> list[pl.Expr]:
    """The number that it begins with, and the rest with its runs of digits padded to one length."""
    padded = label.str.replace(_NUMBER, "").str.replace_all("[0-9]+", "\x01" + "0" * 20 + "${0}")
    return [label.str.extract(_NUMBER, 0).cast(pl.Float64), padded.str.replace_all("\x010*([0-9]{20})", "\x01${1}")]


def formatted(indicator: Indicator, value: float | None) -> str:
    """With the indicator's precision and unit; empty for no value."""
    if value is None:
        return ""
    number, unit = _digits(value, indicator.precision), indicator.unit
    if not unit:
        return number
    if "{0}" in unit:
        return "-" * number.startswith("-") + unit.replace("{0}", number.removeprefix("-"))
    return number + unit if unit == "%" else f"{number} {unit}"


def trend(indicator: Indicator, before: float | None, after: float | None) -> str | None:
    """`better` or `worse` by the indicator's direction; None without one, or without a change."""
    if indicator.direction == "none" or before is None or after is None or before == after:
        return None
    return "better" if (after > before) == (indicator.direction == "maximize") else "worse"


def sparkline(values: Sequence[float | None], width: int) -> str:
    """Bars from the lowest value to the highest, and a space for none. If there are too many, neighbours share one."""
    step = -(-len(values) // width) or 1
    runs = ([value for value in values[at : at + step] if value is not None] for at in range(0, len(values), step))
    means = [sum(value / len(run) / 2 for value in run) if run else None for run in runs]  # halved against overflow
    present = [mean for mean in means if mean is not None]
    low, high = min(present, default=0), max(present, default=0)
    return "".join(
        " " if mean is None else _BARS[round((mean - low) / (high - low or 1) * (len(_BARS) - 1))] for mean in means
    )


def _digits(value: float, precision: int | None) -> str:
    """Without a precision: up to two places, or three significant digits below 1."""
    exact = Decimal(repr(value))
    places = precision if precision is not None else min(10, max(2, 2 - exact.adjusted()))
    rounded = exact.quantize(Decimal(10) ** -places, context=_ROUNDING)
    text = f"{rounded or abs(rounded):,f}"
    return text if precision is not None else text.rstrip("0").rstrip(".")
