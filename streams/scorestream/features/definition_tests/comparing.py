"""Compares the scores that a case expects with those in its store."""

import math
from collections import defaultdict
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal

from scorestream.errors import UsageError
from scorestream.features.definition_tests.cases import Expectation, Expected, Score
from scorestream.query.parsing import parse_query
from scorestream.query.period_names import named_periods
from scorestream.query.query import Query
from scorestream.query.rows import Row, rows
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot
from scorestream.query.variants import varied

Cells = dict[tuple[str, ...], Score]  # by their elements

_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def expected_cells(snapshot: Snapshot, expectation: Expectation) -> tuple[Query, dict[str, Cells]]:
    """What it asks, and what it gives for each period, by the period's name."""
    first, _, last = expectation.periods.partition(" to ")
    query = parse_query(snapshot, first=first, last=last or first, **expectation.choices)
    periods, given = periods_of(snapshot.definitions, query.indicator, query.series), expectation.scores
    if not query.window or named_periods(periods, last or first, snapshot.now)[-1] > periods.holding(snapshot.now):
        raise UsageError(f"{expectation.periods} goes past the case's 'now'")
    scores = given if isinstance(given, list) else [given] * len(query.window)
    if len(scores) != len(query.window):
        raise UsageError(f"{expectation.periods} covers {len(query.window)} periods, and the list has {len(scores)}")
    return query, {periods.name(at): dict(_cells(one)) for at, one in zip(query.window, scores, strict=True)}


def differences(snapshot: Snapshot, expectation: Expectation) -> Iterator[str]:
    """Under `--by`, an element that is left out must have no records, and one without records counts as 0 or none."""
    snapshot = varied(snapshot, expectation.choices["indicator"], *expectation.variant)
    query, expected = expected_cells(snapshot, expectation)
    found: dict[str, list[Row]] = defaultdict(list)
    for row in rows(snapshot, query):
        found[row.name].append(row)
    for period, cells in expected.items():
        place = f"{expectation.request}, {period}"
        for row in found[period]:
            elements = () if row.is_withheld else row.elements
            labels = tuple(element.label for element in elements)
            score = cells.pop(labels, None) or cells.pop(tuple(element.value or "" for element in elements), None)
            if score is None or not _agrees(score, row):
                yield f"{', '.join((place, *labels))}: expected {_written(score)}, got {_shown(row)}"
        for labels, score in cells.items():
            if not labels or Decimal(score.number or 0):
                yield f"{', '.join((place, *labels))}: expected {_written(score)}, got no records"


def _cells(expected: Expected, elements: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Score]]:
    if isinstance(expected, Score):
        yield elements, expected
    else:
        for element, inner in expected.items():
            yield from _cells(inner, (*elements, element))


def _agrees(score: Score, row: Row) -> bool:
    """A whole number must be met exactly, and a fraction to as many places as it is written with."""
    if (score.status or row.is_withheld) and score.status != row.status:
        return False
    if score.number is None or row.value is None:
        return score.number is None and row.value is None
    if "." not in score.number:
        return math.isclose(row.value, float(score.number), rel_tol=1e-15, abs_tol=1e-9)
    return Decimal(repr(row.value)).quantize(Decimal(score.number), context=_ROUNDING) == Decimal(score.number)


def _written(score: Score | None) -> str:
    return "no records" if score is None else _words(score.number, score.status)


def _shown(row: Row) -> str:
    number = None if row.value is None else f"{row.value:.15g}"
    return _words(number, row.status) + (f" ({row.reason})" if row.reason else "")


def _words(number: str | None, status: str | None) -> str:
    return "withheld" if status == "withheld" else f"{number or 'none'} {status or ''}".strip()
