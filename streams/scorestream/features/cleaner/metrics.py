"""What the cleaner's rules have done."""

from collections.abc import Iterator

from scorestream.clock import SECOND
from scorestream.features.cleaner import tables
from scorestream.features.cleaner.runs import active_rules
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.metrics.names import Metric, Sample


def cleaner_samples(snapshot: Snapshot) -> Iterator[Sample]:
    d, connection = snapshot.definitions, snapshot.connection
    if not d.cleaner.rules:
        return
    active, jobs, last = active_rules(connection, d), tables.every_job(connection), tables.last_runs(connection)
    for rule in d.cleaner.rules:
        job = jobs.get(rule, tables.RuleJob(rule))
        yield Metric.CLEANER_RULE_ACTIVE, (rule,), rule in active
        yield Metric.CLEANER_DELETED_ROWS_TOTAL, (rule,), job.deleted
        yield Metric.CLEANER_FAILED_CHUNKS_TOTAL, (rule,), job.chunks_failed
        if run := last.get(rule):
            yield Metric.CLEANER_PENDING_CHUNKS, (rule,), run.chunks - run.chunks_done if run.is_open else 0
            yield Metric.CLEANER_LAST_RUN_FAILED, (rule,), run.state in ("error", "timeout")
            yield Metric.CLEANER_LAST_RUN_TIMESTAMP_SECONDS, (rule,), run.began_at / SECOND
