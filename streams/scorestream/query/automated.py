"""The scores of an indicator that aggregates a source."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

import polars as pl

from scorestream.engine import totals
from scorestream.engine.cell_limit import within_limit
from scorestream.engine.deltas import net, roll_up
from scorestream.engine.numbering import as_elements
from scorestream.engine.plan import DOMAIN, PERIOD, ROWS
from scorestream.engine.running_sums import AnswerPeriods, RunningSums
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.delta_sources import DeltaSource, delta_sources
from scorestream.query.estimates import (
    cleaned_before,
    incomplete_before,
    lacking_inputs,
    outdated_before,
    undated_before,
    unknown_elements,
    unknown_values,
)
from scorestream.query.query import Query, check_size, every_period
from scorestream.query.score_frames import ScoreFrame, Status, frame_from, joined, period_rows, status_of
from scorestream.query.selection import selected
from scorestream.query.snapshot import Snapshot
from scorestream.query.withholding import withheld


def automated_frame(snapshot: Snapshot, source: str, query: Query) -> ScoreFrame:
    return joined([_from_deltas(snapshot, deltas, query) for deltas in delta_sources(snapshot, source, query)])


def empty_value(indicator: Indicator) -> float | None:
    """What aggregating nothing gives."""
    counts_or_sums = indicator.kind == "automated" and indicator.aggregate in ("count", "sum", "count_distinct")
    return 0.0 if counts_or_sums else None


def nil_value(indicator: Indicator) -> float | None:
    """The score that is shown for a cell without records."""
    return empty_value(indicator) if indicator.value_when_nil is None else float(indicator.value_when_nil)


def recorded_periods(snapshot: Snapshot, source: str, domains: Collection[str] | None = None) -> range:
    """From the first period with a record to the last so far in which the totals changed; empty if there is none."""
    chosen = None if domains is None else frozenset(domains)
    return snapshot.once(("recorded", source, chosen), partial(_recorded_periods, snapshot, source, chosen))


def _recorded_periods(snapshot: Snapshot, source: str, domains: frozenset[str] | None) -> range:
    plan = snapshot.generation.plan(source)

    def totals_of(deltas: pl.DataFrame) -> pl.DataFrame:
        if domains is not None and DOMAIN in deltas.columns:
            deltas = deltas.filter(pl.col(DOMAIN).is_in(list(domains)))
        return net([deltas.drop(DOMAIN, strict=False)], []).select(PERIOD, ROWS)

    stored = pl.concat(snapshot.stored(source).summaries(plan.grouping(()), ("totals", domains), totals_of))
    stored = stored.filter(pl.col(PERIOD) <= plan.periods.holding(snapshot.now))
    # An undated record may count from the very first period, which the data does not name.
    if (named := stored.filter(pl.col(PERIOD) > 0) if plan.projection.backfilled else stored).is_empty():
        return range(0)
    first, last = named.select(first=pl.col(PERIOD).min(), last=pl.col(PERIOD).max()).row(0)
    return range(first, last + bool(stored[ROWS].sum()))  # if none are left, the last change only took them away


def _from_deltas(snapshot: Snapshot, deltas: DeltaSource, query: Query) -> ScoreFrame:
    plan, tally, by = deltas.plan, deltas.plan.tallies[query.indicator], query.cell[1:]
    reasons, empty = withheld(snapshot, deltas, query), empty_value(snapshot.definitions.indicators[query.indicator])
    unknown = unknown_values(snapshot, deltas, query)
    early = (
        *outdated_before(snapshot, plan),
        *cleaned_before(snapshot, plan),
        *lacking_inputs(snapshot, plan, query),
        *unknown_elements(snapshot, query),
        *incomplete_before(snapshot, plan),
        *undated_before(snapshot, snapshot.generation.plan(plan.source), query.indicator),
    )
    work = partial(_periods, snapshot, deltas, empty, reasons, unknown, early)
    periods = work() if reasons or unknown else snapshot.once((deltas, "periods", empty, early), work)
    # A withheld period may hold far too many cells to work out.
    wanted = AnswerPeriods(deltas.window, reasons if by else (), partial(check_size, query.window))
    sums = _balances(snapshot, deltas, query)
    return frame_from(periods, totals.scores(tally, sums, by, replace(plan.periods, now=snapshot.now), wanted), by)


def _balances(snapshot: Snapshot, deltas: DeltaSource, query: Query) -> RunningSums:
    """Indicators that are read from one grouping share its balances."""
    tally, by = deltas.plan.tallies[query.indicator], query.cell[1:]
    grouping, dimensions = deltas.plan.grouping(query.breakdowns, tally), (*by, *tally.dimensions)

    def work() -> RunningSums:
        if deltas.delta_log is None:
            stored = selected(snapshot, query, deltas.of(grouping))
        else:
            chosen = selected(snapshot, query, within_limit(deltas.delta_log, grouping))
            stored = roll_up(chosen, dimensions, deltas.plan.groupings[grouping])
        return RunningSums(as_elements(stored, by), dimensions, deltas.window)

    return snapshot.cache.recall((deltas, grouping, replace(query, indicator="")), None, work)


def _periods(
    snapshot: Snapshot,
    deltas: DeltaSource,
    empty: float | None,
    withheld: dict[int, str],
    unknown: dict[int, str],
    early: Iterable[tuple[int, str]],
) -> pl.DataFrame:
    """`early` has reasons that hold for all periods before one."""
    plan, period = deltas.plan, pl.col(PERIOD)
    refusal, unknown_reason = (
        period.replace_strict(reasons, default=None) if reasons else pl.lit(None, pl.String)
        for reasons in (withheld, unknown)
    )
    before = (pl.when(period < first).then(pl.lit(reason)) for first, reason in early)
    estimate = pl.concat_str(unknown_reason, *before, separator="; ", ignore_nulls=True).replace("", None)
    status = (
        pl.when(refusal.is_not_null())
        .then(status_of(Status.WITHHELD))
        .when(period >= plan.periods.holding(snapshot.watermark(plan)))
        .then(status_of(Status.LIVE))
        .when(estimate.is_not_null())
        .then(status_of(Status.ESTIMATED))
        .otherwise(status_of(Status.FINAL))
    )
    return period_rows(every_period(deltas.window), empty, 0, status, pl.coalesce(refusal, estimate))
