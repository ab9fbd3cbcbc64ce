"""Finds the records behind a score, or behind a formula's components, by the steps that scoring takes."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from scorestream.engine.deltas import counted
from scorestream.engine.numbering import decoded
from scorestream.engine.plan import Plan, plan_source
from scorestream.engine.versions import UNKEPT
from scorestream.errors import UsageError
from scorestream.model.definitions.resolve import components_of
from scorestream.model.expressions.tree import Field
from scorestream.query.candidates import candidates, has_index
from scorestream.query.delta_sources import counts_every_backfill
from scorestream.query.query import Query
from scorestream.query.scores import component_query
from scorestream.query.selection import selected
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known

_MATCHED = "::matched"


def plan_for(snapshot: Snapshot, source: str, query: Query | None, also: Iterable[Field] = ()) -> Plan:
    """Without a query, for the source's own records."""
    periods = replace(snapshot.generation.plan(source).periods, now=snapshot.now)
    groupings = {query.indicator: [query.breakdowns]} if query else {}
    return plan_source(snapshot.definitions, source, groupings, also=also, periods=periods)


def members(snapshot: Snapshot, plan: Plan, query: Query) -> pl.DataFrame:
    """The spans that the query's one period counts, with the fields that the plan reads: each once, or once a cell."""
    every = counts_every_backfill(snapshot.generation.plan(plan.source), query.indicator)
    spans = spans_of(snapshot, plan, query.window.start, every_backfill=every)
    # As a column, since Polars cannot filter a frame of several chunks by a constant.
    spans = spans.with_columns(plan.measures[plan.tallies[query.indicator].matched].alias(_MATCHED))
    spans = spans.filter(pl.col(_MATCHED) == 1).drop(_MATCHED)
    dimensions = {name: plan.dimensions[name] for name in (UNKEPT, *plan.grouping(query.breakdowns))}
    return selected(snapshot, query, spans.with_columns(**dimensions))


def spans_of(snapshot: Snapshot, plan: Plan, period: int, *, every_backfill: bool = False) -> pl.DataFrame:
    """Those that meet the source's own condition in that period."""
    window = range(period, period + 1)

    def work() -> pl.DataFrame:
        records = candidates(snapshot, plan.source, window) if has_index(snapshot, plan.source) else None
        portions = snapshot.kept_versions(plan, window, records)
        parts = (spans for portion in portions for spans in counted(plan, portion, window, snapshot.run_script))
        return pl.concat(map(decoded, parts), how="diagonal")

    # The next page of a list needs the same.
    slot = ("spans", snapshot.builds[plan.source].id, plan.fingerprint, period)
    now = snapshot.now if period >= plan.periods.holding(snapshot.now) else None
    found = snapshot.reader.cache.recall(
        slot, (now, snapshot.segments(plan.source), snapshot.unscored_heads(plan)), work
    )
    return found if every_backfill else snapshot.without_later_backfill(plan.source, found)


def leaves(snapshot: Snapshot, query: Query) -> list[Query]:
    """The query itself, or for a formula those for its components at any depth, each for one period."""
    if len(query.window) != 1:
        raise UsageError("records belong to one period")
    known("indicator", query.indicator, snapshot.definitions.indicators)
    return _leaves(snapshot, replace(query, by=()))


def _leaves(snapshot: Snapshot, query: Query) -> list[Query]:
    d = snapshot.definitions
    if (
        query.series
        or not d.indicators[query.indicator].collect_records
        or not (parts := components_of(d, query.indicator))
    ):
        return [query]
    return [leaf for part in parts for leaf in _leaves(snapshot, component_query(snapshot, query, part))]
