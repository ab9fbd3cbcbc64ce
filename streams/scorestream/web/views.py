"""The views under an indicator's trend. Each gives the values of its template, `views/<name>.html`."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import breakdowns_of, precomputed_groupings
from scorestream.query.closed.adjustments import adjustments
from scorestream.query.query import Query
from scorestream.query.records.columns import BEFORE, MOVEMENT, PERIOD, VALUE
from scorestream.query.records.lists import (
    MOVEMENTS,
    Comparison,
    Movement,
    RecordList,
    RecordPage,
    periods_behind,
    record_lists,
)
from scorestream.query.records.why import other_period, why
from scorestream.query.records.words import indexed_source, words
from scorestream.query.rows import Element, Row, rows
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot
from scorestream.web.charts import share

PAGE = 20
SHADES = 6

_MATRIX_ROWS, _MATRIX_COLUMNS = 20, 12

Values = dict[str, Any]


@dataclass(frozen=True)
class Asked:
    snapshot: Snapshot
    query: Query  # for the chosen period
    window: range  # of the trend
    trend: list[Row]
    by: str | None
    across: str | None
    compare: str | None
    movement: Movement | None
    page: int

    @property
    def breakdowns(self) -> tuple[str, ...]:
        return breakdowns_of(self.snapshot.definitions, self.query.indicator)

    @property
    def free(self) -> list[str]:
        """Those that no element is chosen of come first."""
        return sorted(self.breakdowns, key=lambda name: name in self.query.breakdowns)

    def cells(self, *by: str) -> list[Row]:
        for name in by:
            if name not in self.breakdowns:
                raise UsageError(f"this indicator has no breakdown {name!r}")
        found = rows(self.snapshot, replace(self.query, by=by))
        if found and found[0].is_withheld:
            raise UsageError(f"withheld: {found[0].reason}")
        return found


def offered(d: Definitions, indicator: str, closed: bool) -> list[str]:
    breakdowns, found = breakdowns_of(d, indicator), d.indicators[indicator]
    has_records = found.kind != "manual" and found.collect_records
    applies = {
        "breakdown": bool(breakdowns),
        "matrix": len(breakdowns) > 1,
        "records": has_records,
        "comparison": has_records or bool(breakdowns),
        "words": indexed_source(d, indicator) is not None,
        "scores": True,
        "adjustments": closed,
    }
    return [name for name, shown in applies.items() if shown]


def breakdown(asked: Asked) -> Values:
    by = asked.by or asked.free[0]
    found = asked.cells(by)
    if not asked.snapshot.definitions.breakdowns[by].fixed_elements:
        found.sort(key=lambda row: (row.value is None, -(row.value or 0)))
    largest = max((abs(row.value or 0) for row in found), default=0)
    return {"by": by, "bars": _paged(asked, found), "largest": largest, "paging": (asked.page, PAGE, len(found))}


def matrix(asked: Asked) -> Values:
    pairs = [
        grouping
        for grouping in precomputed_groupings(asked.snapshot.definitions, asked.query.indicator)
        if len(grouping) == 2
    ]
    by = asked.by or (pairs[0][0] if pairs else asked.free[0])
    partners = [name for grouping in pairs if by in grouping for name in grouping]
    across = next(name for name in (asked.across, *partners, *asked.free) if name and name != by)
    cells = {row.elements: row for row in asked.cells(by, across)}
    down, along = _heaviest(cells, 0, _MATRIX_ROWS), _heaviest(cells, 1, _MATRIX_COLUMNS)
    shown = {cell: row for cell, row in cells.items() if cell[0] in down and cell[1] in along}
    values = {cell: row.value for cell, row in shown.items() if row.value is not None}
    low, high = min([0, *values.values()]), max(values.values(), default=0)
    return {
        "by": by,
        "across": across,
        "down": down,
        "along": [row.elements[0] for row in asked.cells(across) if row.elements[0] in along],
        "cells": shown,
        "shades": {cell: round(share(value, low, high) * (SHADES - 1)) for cell, value in values.items()},
        "left_out": len(cells) - len(shown),
    }


def records(asked: Asked) -> Values:
    lists = record_lists(asked.snapshot, asked.query, RecordPage((asked.page - 1) * PAGE, PAGE))
    most = asked.snapshot.definitions.limits.max_snapshot_records
    longest = max((found.count for found in lists), default=0)
    own, run = (
        periods_of(asked.snapshot.definitions, asked.query.indicator),
        periods_behind(asked.snapshot, asked.query),
    )
    behind = {"from": own.name(run[0]), "to": own.name(run[-1])} if asked.query.series and run else {}
    return {"lists": lists, "most": most, "behind": behind, "paging": (asked.page, PAGE, min(most, longest))}


def comparison(asked: Asked) -> Values:
    snapshot, query = asked.snapshot, asked.query
    other = other_period(snapshot, query, asked.compare or "usual")
    if is_itself := other == query.window.start:
        other = other_period(snapshot, query, "previous")
    if other > periods_of(snapshot.definitions, query.indicator, query.series).holding(snapshot.now):
        raise UsageError(f"{asked.compare} is in the future")
    found = why(snapshot, query, other, page=RecordPage((asked.page - 1) * PAGE, PAGE), movements=MOVEMENTS)
    longest = {way: max((one.counts.get(way, 0) for one in found.records), default=0) for way in MOVEMENTS}
    movement = asked.movement or next((way for way in MOVEMENTS if longest[way]), MOVEMENTS[0])
    moved = [
        one if one.refusal else replace(one, rows=one.rows.filter(**{MOVEMENT: movement}).drop(MOVEMENT))
        for one in found.records
    ]
    most = snapshot.definitions.limits.max_snapshot_records
    largest = max((abs(one.contribution) for one in found.contributions), default=0)
    return {
        "why": replace(found, records=moved),
        "largest": largest,
        "other": found.before if found.before.period == other else found.after,
        "is_itself": is_itself,
        "movement": movement,
        "most": most,
        "paging": (asked.page, PAGE, min(most, longest[movement])),
    }


def word_counts(asked: Asked) -> Values:
    found = words(asked.snapshot, asked.query, top=PAGE * 2)
    if found.refusal:
        raise UsageError(f"withheld: {found.refusal}")
    return {"terms": found.terms, "largest": max((term.occurrences for term in found.terms), default=0)}


def scores(asked: Asked) -> Values:
    return {"scores": _paged(asked, asked.trend[::-1]), "paging": (asked.page, PAGE, len(asked.trend))}


def adjusted(asked: Asked) -> Values:
    found = adjustments(asked.snapshot, replace(asked.query, window=asked.window))[::-1]
    return {"adjustments": found[(asked.page - 1) * PAGE :][:PAGE], "paging": (asked.page, PAGE, len(found))}


VIEWS = {view.__name__: view for view in (breakdown, matrix, records, comparison, scores)} | {
    "words": word_counts,
    "adjustments": adjusted,
}


def record_columns(d: Definitions, found: RecordList | Comparison) -> list[str]:
    """The fields that are kept only to be read come first. A count's records all have the value 1."""
    indicator = d.indicators[found.query.indicator]
    kept = d.tables[d.sources[indicator.source or ""].table].keep
    first = (PERIOD, BEFORE, VALUE, *(() if isinstance(kept, str) else kept))
    shown = [name for name in found.rows.columns if indicator.aggregate != "count" or name not in (BEFORE, VALUE)]
    return sorted(shown, key=lambda name: name not in first)


def _paged(asked: Asked, found: list[Row]) -> list[Row]:
    return found[(asked.page - 1) * PAGE :][:PAGE]


def _heaviest(cells: dict[tuple[Element, ...], Row], side: int, most: int) -> dict[Element, None]:
    """In the order of the cells."""
    weights: dict[Element, float] = defaultdict(float)
    for cell, row in cells.items():
        weights[cell[side]] += abs(row.value or 0)
    kept = set(sorted(weights, key=lambda element: -weights[element])[:most])
    return dict.fromkeys(element for element in weights if element in kept)
