"""Scores of an earlier moment that were not stored. They are computed again, and say so where they may have moved."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.model.definitions.names import columns_in
from scorestream.model.definitions.resolve import columns_read_by
from scorestream.query.closed.past import PastSnapshot
from scorestream.query.delta_sources import element_node
from scorestream.query.query import REASON, STATUS, Query, TooLarge
from scorestream.query.score_frames import ScoreFrame, Status, joined, status_of, withheld
from scorestream.query.selection import covered, has_domains
from scorestream.query.variants import obstacle_to

_Read = Callable[[Query], ScoreFrame]


def withheld_unless_readable(past: PastSnapshot, query: Query, read: _Read) -> ScoreFrame:
    try:
        check_readable(past, query)
        return read(query)
    except TooLarge:
        raise
    except UsageError as error:
        return withheld(query.window, _reason(past, str(error)))


def check_readable(past: PastSnapshot, query: Query) -> None:
    """Raises `UsageError` if the definitions of that time cannot answer it."""
    d, frequency = past.definitions, past.variant.frequency
    if lacking := [name for name in query.breakdowns if name not in d.breakdowns]:
        raise UsageError(f"there was no breakdown {lacking[0]!r} then")
    if covered(d, query.domain) is not None and not has_domains(d, query.indicator):
        raise UsageError("it was not kept by domain then")
    if past.variant.shifts and past.variant.shifts not in d.shifts:
        raise UsageError(f"there were no shifts {past.variant.shifts!r} then")
    if frequency and (obstacle := obstacle_to(d, query.indicator, frequency)):
        raise UsageError(obstacle)


def with_doubts(past: PastSnapshot, read: _Read, query: Query) -> ScoreFrame:
    """For an automated or manual indicator, whose own scores `read` computes."""
    window, gone = query.window, cleaned_before(past, query.indicator)
    periods = Periods.of_indicator(past.definitions, query.indicator)
    kept = min(window.stop, max(window.start, periods.starts.search_sorted(gone) if gone else 0))
    frames = (
        [withheld(lost, _reason(past, "the cleaner has removed its records"))]
        if (lost := window[: kept - window.start])
        else []
    )
    if kept < window.stop:
        frame = read(replace(query, window=range(kept, window.stop)))
        doubt = doubt_about(past, query)
        frames.append(_estimated(frame, _reason(past, doubt)) if doubt else frame)
    return joined(frames)


def cleaned_before(past: PastSnapshot, indicator: str) -> int:
    """Its periods that start before this instant can no longer be computed, though they could at the moment."""
    source, name, present = past.definitions.indicators[indicator].source, past.present_name(indicator), past.present
    gone = past.cleaned_before(past.generation.plan(source).projection) if source else 0
    if indicator in past.moment.entered and name in present.definitions.indicators:
        gone = max(gone, present.cutoff(name) or 0)
    return gone if gone > (past.cutoff(indicator) or 0) else 0


def doubt_about(past: PastSnapshot, query: Query) -> str | None:
    """Why the versions may not give the score that they gave then."""
    d = past.definitions
    source = d.indicators[query.indicator].source
    tables = {part.table for part in past.generation.plan(source).projection.walk()} if source else set()
    for name in query.breakdowns:
        if source:  # one that no indicator lists may read further tables
            read = columns_in(d.tables, d.sources[source].table, element_node(d, name, source))
            tables |= {table for table, _ in read}
        if origin := d.breakdowns[name].elements_from:
            tables |= {origin.table, *(table for table, _ in columns_read_by(d, d.breakdowns[name], name))}
    return past.doubt(tables)


def _reason(past: PastSnapshot, cause: str) -> str:
    return f"this was not stored {'at the closing' if past.closing else 'then'}, and {cause}"


def _estimated(frame: ScoreFrame, reason: str) -> ScoreFrame:
    """With the reason added to its ended periods that have a score."""
    doubted = pl.col(STATUS) <= Status.ESTIMATED
    both = pl.concat_str(REASON, pl.lit(reason), separator="; ", ignore_nulls=True)
    changes = {STATUS: status_of(Status.ESTIMATED), REASON: both}
    columns = (pl.when(doubted).then(new).otherwise(name).alias(name) for name, new in changes.items())
    return replace(frame, periods=frame.periods.with_columns(columns))
