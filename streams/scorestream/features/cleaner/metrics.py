"""Metrics of what the cleaner's rules have done."""

from collections.abc import Iterator
from enum import unique

from scorestream.clock import SECOND
from scorestream.features.cleaner import tables
from scorestream.features.cleaner.runs import active_rules
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.metrics.names import Metrics, Sample


@unique
class CleanerMetric(Metrics):
    CLEANER_RULE_ACTIVE = "gauge", "rule", "1 unless the rule is switched off"
    CLEANER_DELETED_ROWS_TOTAL = "counter", "rule", "Rows that the rule has deleted"
    CLEANER_FAILED_CHUNKS_TOTAL = "counter", "rule", "Its chunks that failed"
    CLEANER_PENDING_CHUNKS = "gauge", "rule", "Chunks that its open run has left"
    CLEANER_LAST_RUN_FAILED = "gauge", "rule", "1 if its latest run ended in an error or a time-out"
    CLEANER_LAST_RUN_TIMESTAMP_SECONDS = "gauge", "rule", "When that run began"


def samples(snapshot: Snapshot) -> Iterator[Sample]:
    d, connection = snapshot.definitions, snapshot.connection
    if not d.cleaner.rules:
        return
    active, jobs, last = active_rules(connection, d), tables.every_job(connection), tables.last_runs(connection)
    for rule in d.cleaner.rules:
        job = jobs.get(rule, tables.RuleJob(rule))
        yield CleanerMetric.CLEANER_RULE_ACTIVE, (rule,), rule in active
        yield CleanerMetric.CLEANER_DELETED_ROWS_TOTAL, (rule,), job.deleted
        yield CleanerMetric.CLEANER_FAILED_CHUNKS_TOTAL, (rule,), job.chunks_failed
        if run := last.get(rule):
            yield CleanerMetric.CLEANER_PENDING_CHUNKS, (rule,), run.chunks - run.chunks_done if run.is_open else 0
            yield CleanerMetric.CLEANER_LAST_RUN_FAILED, (rule,), run.state in ("error", "timeout")
            yield CleanerMetric.CLEANER_LAST_RUN_TIMESTAMP_SECONDS, (rule,), run.began_at / SECOND
