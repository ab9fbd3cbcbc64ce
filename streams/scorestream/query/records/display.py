"""Record lists and word counts as commands and the API present them."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import zone_of
from scorestream.query.records.columns import BEFORE, VALUE, shown_fields, typed
from scorestream.query.records.lists import Comparison, RecordList
from scorestream.query.records.why import Explanation
from scorestream.query.records.words import WordCount
from scorestream.query.rows import Row


def stated(score: Row) -> str:
    return (
        f"{score.formatted or 'no value'} in {score.name} ({score.status}{f': {score.reason}' if score.reason else ''})"
    )


def score_document(score: Row) -> dict[str, object]:
    """The score that a list of records belongs to, for JSON."""
    return {"period": score.name, "value": score.value, "status": score.status, "reason": score.reason}


def table_of_contributions(found: Explanation, labelled: bool = False) -> tuple[list[str], list[tuple[object, ...]]]:
    """With `labelled`, elements are given as people read them, Unmatched included."""
    return ["breakdown", "element", "before", "after", "contribution"], [
        (one.breakdown, one.element.label if labelled else one.element.cell, one.before, one.after, one.contribution)
        for one in found.contributions
    ]


def summary(found: RecordList | Comparison, most: int) -> str:
    """A line with the score and the full counts."""
    chosen = "".join(f" {breakdown}={element or ''}" for breakdown, element in found.query.elements)
    subject = f"{found.query.indicator}{chosen}" + (f" ({found.query.series})" if found.query.series else "")
    if found.refusal:
        return f"{subject} has no record list: {found.refusal}"
    if isinstance(found, RecordList):
        line = f"{subject}: {stated(found.score)}, from {found.count:,} record{'s' * (found.count != 1)}"
    else:
        counts = ", ".join(f"{count:,} {movement.replace('_', ' ')}" for movement, count in found.counts.items())
        line = f"{subject}: from {stated(found.before)} to {stated(found.after)}; {counts}"
    line += f"; the list is cut at {most:,} (max_snapshot_records)" if found.cut else ""
    line += f"; {found.mismatch}" if found.mismatch else ""
    return line + (f"; not kept at the time, and so empty: {', '.join(found.unknown)}" if found.unknown else "")


def table_of(
    lists: Sequence[RecordList | Comparison], formula: bool, as_text: bool = False
) -> tuple[list[str], list[list[Any]]]:
    """The lists as one. With `as_text`, a field's number is shown as it is, rather than as an amount."""
    names = dict.fromkeys(name for found in lists for name in found.rows.columns)
    columns = [*(["indicator", "period"] if formula else []), *sorted(names, key=lambda name: name in (BEFORE, VALUE))]
    table = []
    for found in lists:
        score = found.score if isinstance(found, RecordList) else found.after
        for row in found.rows.iter_rows(named=True):
            row = {"indicator": found.query.indicator, "period": score.name} | row
            cells = ((row.get(name), as_text and name not in (BEFORE, VALUE)) for name in columns)
            table.append([str(cell) if text and cell is not None else cell for cell, text in cells])
    return columns, table


def has_caveat(found: RecordList | Comparison) -> bool:
    """Whether its `summary` says more than its rows do."""
    scores = [found.score] if isinstance(found, RecordList) else [found.before, found.after]
    return bool(
        found.refusal
        or found.cut
        or found.unknown
        or found.mismatch
        or found.mismatch
        or any(score.reason for score in scores)
    )


def frame_of(d: Definitions, indicator: str, lists: Sequence[RecordList | Comparison]) -> pl.DataFrame:
    """As `table_of`, with the fields in their own types."""
    frames = []
    for found in (one for one in lists if not one.refusal):
        name, score = found.query.indicator, found.score if isinstance(found, RecordList) else found.after
        shown, zone = shown_fields(d, name, d.indicators[name].source or ""), zone_of(d, indicator)
        rows = found.rows.with_columns(
            typed(one, shown[one.name].type, zone) for one in found.rows if one.name in shown
        )
        about = {"indicator": name, "period": score.name} if d.indicators[indicator].formula else {}
        frames.append(rows.select(*(pl.repeat(text, pl.len()).alias(key) for key, text in about.items()), pl.all()))
    frame = pl.concat(frames, how="diagonal_relaxed")
    return frame[sorted(frame.columns, key=lambda name: name in (BEFORE, VALUE))]


def table_of_terms(
    terms: Sequence[WordCount], by: Sequence[str], labelled: bool = False
) -> tuple[list[str], list[tuple[object, ...]]]:
    """With `labelled`, elements are given as people read them, Unmatched included."""
    return [*by, "term", "kind", "occurrences", "records"], [
        (
            *(one.label if labelled else one.cell for one in term.elements),
            term.text,
            "phrase" if term.phrase else "word",
            term.occurrences,
            term.records,
        )
        for term in terms
    ]
