"""What the cleaner's rules have done."""

from collections.abc import Iterator

from scorestream.analytics.snapshot import Snapshot
from scorestream.cleaner.runs import active_rules
from scorestream.clock import SECOND
from scorestream.metrics.names import Metric, Sample
from scorestream.store import cleaning


def cleaner_samples(snapshot: Snapshot) -> Iterator[Sample]:
    d, connection = snapshot.definitions, snapshot.connection
    if not d.cleaner.rules:
        return
    active, jobs, last = active_rules(connection, d), cleaning.every_job(connection), cleaning.last_runs(connection)
    for rule in d.cleaner.rules:
        job = jobs.get(rule, cleaning.Job(rule))
        yield Metric.CLEANER_RULE_ACTIVE, (rule,), rule in active
        yield Metric.CLEANER_DELETED_ROWS_TOTAL, (rule,), job.deleted
        yield Metric.CLEANER_FAILED_CHUNKS_TOTAL, (rule,), job.chunks_failed
        if run := last.get(rule):
            yield Metric.CLEANER_PENDING_CHUNKS, (rule,), run.chunks - run.chunks_done if run.is_open else 0
            yield Metric.CLEANER_LAST_RUN_FAILED, (rule,), run.state in ("error", "timeout")
            yield Metric.CLEANER_LAST_RUN_TIMESTAMP_SECONDS, (rule,), run.began_at / SECOND
