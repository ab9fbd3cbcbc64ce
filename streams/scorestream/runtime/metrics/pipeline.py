"""Lag, freshness, dead letters, limits, jobs and recollection, for the whole installation."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

import polars as pl

from scorestream.clock import SECOND
from scorestream.query.limit_use import limit_use
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.jobs.history import count_jobs, list_jobs
from scorestream.runtime.metrics.names import Metric, Sample
from scorestream.runtime.operations.status import Phase, Rebuild, TableState, TableStatus, status
from scorestream.storage import dead_letters, jobs

_LIMITS_KEPT = 60 * SECOND  # judging them reads every period, and for a runaway breakdown every version


def pipeline_samples(snapshot: Snapshot) -> Iterator[Sample]:
    state, d = status(snapshot, limits=False), snapshot.definitions
    yield Metric.GENERATION, (), state.generation
    for table in state.tables:
        yield from _table(snapshot, table)
    for source in state.sources:
        yield Metric.SOURCE_SHARDS_BEHIND, (source.name,), source.shards_behind
        if d.tables[source.table].topics and (until := snapshot.builds[source.name].scored.watermark):
            # A pull is meant to trail the clock by this much, which must not fire the alert on lag.
            read = (d.tables[part.table].pull for part in snapshot.generation.plan(source.name).projection.walk())
            if trail := max((pull.overlap + pull.every for pull in read if pull), default=0):
                until = min(until + trail * SECOND, snapshot.now)
            yield Metric.SOURCE_SCORED_TIMESTAMP_SECONDS, (source.name,), until / SECOND
    for group in dead_letters.groups(snapshot.connection, dismissed=False):
        yield Metric.DEAD_LETTERS, (group.table, group.cause), group.count
    yield from snapshot.reader.cache.recall(
        "limit metrics",
        (state.generation, snapshot.now // _LIMITS_KEPT),
        lambda: [sample for source in d.sources for sample in _limits(snapshot, source)],
    )
    yield from _jobs(snapshot)
    yield from _recollection(state.rebuild)


def _table(snapshot: Snapshot, table: TableStatus) -> Iterator[Sample]:
    for state in get_args(TableState):
        yield Metric.TABLE_STATE, (table.name, state), state == table.state
    yield Metric.TABLE_VERSIONS, (table.name,), table.versions
    if table.lag is not None:
        yield Metric.TABLE_LAG_MESSAGES, (table.name,), table.lag
        for cluster, lag in table.lag_by_cluster.items():
            yield Metric.TABLE_CLUSTER_LAG_MESSAGES, (table.name, cluster), lag
    if table.read_until and (table.lag is not None or table.state == "stale"):
        yield Metric.TABLE_READ_TIMESTAMP_SECONDS, (table.name,), table.read_until / SECOND
    errors = ("max_errors", "", f"table '{table.name}'")
    yield Metric.LIMIT_ALLOWED, errors, snapshot.definitions.limits.max_errors
    yield Metric.LIMIT_USED, errors, table.recent_errors


def _limits(snapshot: Snapshot, source: str) -> Iterator[Sample]:
    used, current = pl.col("used"), snapshot.generation.plan(source).periods.holding(snapshot.now)
    figures = {
        Metric.LIMIT_ALLOWED: pl.col("allowed").first(),
        Metric.LIMIT_USED: used.filter(pl.col("period") == current).sum(),
        Metric.LIMIT_PEAK: used.max(),
        Metric.LIMIT_BREACHED_PERIODS: (used > pl.col("allowed")).sum(),
    }
    uses = limit_use(snapshot, None, source).group_by("limit", "subject")
    for limit, subject, *values in uses.agg(figure.alias(metric.name) for metric, figure in figures.items()).rows():
        for metric, value in zip(figures, values, strict=True):
            yield metric, (limit, source, subject), value


def _jobs(snapshot: Snapshot) -> Iterator[Sample]:
    counts = count_jobs(snapshot)
    for key in product(get_args(jobs.Kind), get_args(jobs.State)):
        yield Metric.JOBS, key, counts.get(key, 0)
    for kind in sorted({kind for kind, _ in counts}):
        [job] = list_jobs(snapshot, 1, kind)
        yield Metric.LAST_JOB_FAILED, (kind,), job.state in ("stopped", "collected with errors")
        yield Metric.LAST_JOB_DURATION_SECONDS, (kind,), job.seconds
        yield Metric.LAST_JOB_TIMESTAMP_SECONDS, (kind,), job.began_at / SECOND


def _recollection(rebuild: Rebuild | None) -> Iterator[Sample]:
    for phase in ("none", *get_args(Phase)):
        yield Metric.RECOLLECTION_PHASE, (phase,), phase == (rebuild.phase if rebuild else "none")
    yield Metric.RECOLLECTION_PROGRESS_RATIO, (), rebuild.done / max(1, rebuild.total) if rebuild else 1
