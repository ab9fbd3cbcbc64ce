"""An answer as rows to show: named, labelled, formatted and in order."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from scorestream.analytics.display import formatted
from scorestream.analytics.elements import Catalogue, catalogue
from scorestream.analytics.query import REASON, STATUS, Query
from scorestream.analytics.scores import periods_of, scores
from scorestream.analytics.snapshot import Snapshot
from scorestream.engine.plan import PERIOD, dimension
from scorestream.engine.totals import VALUE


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
    reason: str | None  # why it is withheld


_WHOLE_PERIOD = Element(None, "")  # a withheld period has one row, which is not that of Unmatched


def rows(snapshot: Snapshot, query: Query, answer: pl.DataFrame | None = None) -> list[Row]:
    """By period, then by element. `answer` is `scores(snapshot, query)`, or a part of it, if that is at hand."""
    d = snapshot.definitions
    answer = scores(snapshot, query) if answer is None else answer
    indicator, periods = d.indicators[query.indicator], periods_of(d, query.indicator, query.series)
    elements, places = [], []
    for breakdown in query.by:
        column = dimension(breakdown)
        found = ordered(catalogue(snapshot, breakdown), answer[column].unique())
        elements.append({element.value: element for element in found})
        values = pl.Series([element.value for element in found], dtype=pl.String)
        places.append(pl.col(column).replace_strict(values, range(len(found)), return_dtype=pl.Int64))
    names = {period: periods.name(period) for period in answer[PERIOD].unique()}
    texts = {value: formatted(indicator, value) for value in answer[VALUE].unique()}
    return [
        Row(
            period,
            names[period],
            tuple(_WHOLE_PERIOD if reason else of[element] for of, element in zip(elements, cell, strict=True)),
            value,
            texts[value],
            status,
            reason,
        )
        for period, *cell, value, status, reason in answer.sort(PERIOD, *places)
        .select(*query.cell, VALUE, STATUS, REASON)
        .iter_rows()
    ]


def ordered(elements: Catalogue, values: Iterable[str | None]) -> list[Element]:
    """Those that the definitions list in that order, then others by label with 2 before 10, and Unmatched last."""
    places = {value: place for place, value in enumerate(elements.listed)}

    def key(element: Element) -> tuple[object, ...]:
        if element.value is None:
            return (len(places) + 1,)
        return places.get(element.value, len(places)), _natural(element.label), element.value

    return sorted((Element(value, elements.label(value)) for value in values), key=key)


def _natural(label: str) -> list[str | float]:
    parts = re.split(r"(^-?[0-9]+(?:\.[0-9]+)?|[0-9]+)", label.casefold())
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
