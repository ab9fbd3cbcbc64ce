"""The cleaner's rules, runs and chunks as columns and rows, for the command, the API and the page alike."""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from scorestream.clock import SECOND, utc
from scorestream.errors import UsageError
from scorestream.features.cleaner import tables
from scorestream.features.cleaner.runs import active_rules
from scorestream.features.cleaner.tables import CleanerRun, RuleJob
from scorestream.model.definitions.model import Definitions

Rows = tuple[Sequence[str], list[Sequence[object]]]


def rule_list(connection: sa.Connection, d: Definitions) -> Rows:
    active, jobs, last = active_rules(connection, d), tables.every_job(connection), tables.last_runs(connection)
    return ("rule", "database", "table", "active", "deleted", "chunks_failed", "last_run", "last_state"), [
        (
            name,
            rule.database,
            rule.table,
            name in active,
            job.deleted,
            job.chunks_failed,
            run and run.id,
            run and run.state,
        )
        for name, rule in d.cleaner.rules.items()
        for job, run in [(jobs.get(name, RuleJob(name)), last.get(name))]
    ]


def run_list(runs: Iterable[CleanerRun]) -> Rows:
    counts = ("chunks", "chunks_done", "chunks_failed", "deleted", "message")
    return ("run", "rule", "state", "began_at", "seconds", *counts), [
        (
            run.id,
            run.rule,
            run.state,
            utc(run.began_at),
            (run.alive_at - run.began_at) / SECOND,
            *(getattr(run, name) for name in counts),
        )
        for run in runs
    ]


def chunk_list(connection: sa.Connection, run: int) -> Rows:
    """Without their bounds, which may be keys of the user's rows."""
    if not tables.latest_runs(connection, id=run):
        raise UsageError(f"there is no cleaner run {run}")
    chunks = tables.chunks_of(connection, run)
    return ("chunk", "state", "deleted", "message"), [(c.number, c.state, c.deleted, c.message) for c in chunks]


def count_list(d: Definitions, counts: Mapping[str, int]) -> Rows:
    return ("rule", "table", "would_delete"), [(name, d.cleaner.rules[name].table, n) for name, n in counts.items()]
