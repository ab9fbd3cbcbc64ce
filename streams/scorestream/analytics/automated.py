"""The scores of an indicator that aggregates a source."""

import polars as pl

from scorestream.analytics.ledgers import Ledger, ledgers
from scorestream.analytics.query import REASON, STATUS, Query, answer_schema, every_period
from scorestream.analytics.snapshot import Snapshot
from scorestream.analytics.verdicts import withheld
from scorestream.definitions.indicator import Indicator
from scorestream.engine import totals
from scorestream.engine.plan import PERIOD, Plan, dimension
from scorestream.engine.totals import COUNT, VALUE


def automated_scores(snapshot: Snapshot, source: str, query: Query) -> pl.DataFrame:
    parts = [_from_ledger(snapshot, ledger, query) for ledger in ledgers(snapshot, source, query)]
    return pl.concat([pl.DataFrame(schema=answer_schema(query.by)), *parts])


def nil_value(indicator: Indicator) -> float | None:
    """The score of a cell that holds no record."""
    if indicator.value_when_nil is not None:
        return float(indicator.value_when_nil)
    return 0.0 if indicator.aggregate in ("count", "sum", "count_distinct") else None


def status(snapshot: Snapshot, plan: Plan) -> pl.Expr:
    """That of each PERIOD, unless it is withheld."""
    periods, d = plan.periods, snapshot.definitions
    first_live = periods.holding(snapshot.builds[plan.source].scored.read_until)
    days = filter(None, (d.tables[part.table].complete_from for part in plan.reach.walk()))
    first_whole = max((periods.first_from(day) for day in days), default=0)
    period = pl.col(PERIOD)
    ended = pl.when(period < first_whole).then(pl.lit("estimated")).otherwise(pl.lit("final"))
    return pl.when(period < first_live).then(ended).otherwise(pl.lit("live"))


def _from_ledger(snapshot: Snapshot, ledger: Ledger, query: Query) -> pl.DataFrame:
    plan, tally = ledger.plan, ledger.plan.tallies[query.indicator]
    entries = ledger.entries(plan.cut(query.breakdowns, tally))
    for breakdown in {breakdown for breakdown, _ in query.elements}:
        chosen = pl.Series([element for name, element in query.elements if name == breakdown], dtype=pl.String)
        entries = entries.filter(pl.col(dimension(breakdown)).is_in(chosen.implode(), nulls_equal=True))
    cells = totals.scores(tally, entries, query.cell[1:], plan.periods, ledger.window)
    if not query.by:
        nil = pl.lit(nil_value(snapshot.definitions.indicators[query.indicator]), pl.Float64)
        cells = every_period(ledger.window).join(cells, on=PERIOD, how="left", maintain_order="left")
        cells = cells.with_columns(pl.when(pl.col(COUNT) > 0).then(VALUE).otherwise(nil), pl.col(COUNT).fill_null(0))
    cells = cells.with_columns(status(snapshot, plan).alias(STATUS), pl.lit(None, pl.String).alias(REASON))
    refused = withheld(snapshot.definitions, ledger, query.indicator, query.breakdowns)
    if len(refused):
        refused = refused.with_columns(pl.lit("withheld").alias(STATUS))
        cells = pl.concat([cells.join(refused, on=PERIOD, how="anti"), refused], how="diagonal")
    return cells
