"""The cleaner's rules, runs and chunks as columns and rows, for the command, the API and the page alike."""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from scorestream.clock import DAY, HOUR, MINUTE, SECOND, utc
from scorestream.errors import UsageError
from scorestream.features.cleaner import tables
from scorestream.features.cleaner.runs import active_rules, next_run
from scorestream.features.cleaner.tables import CleanerRun, RuleJob
from scorestream.model.definitions.cleaner import CleanerRule
from scorestream.model.definitions.model import Definitions

Rows = tuple[Sequence[str], list[Sequence[object]]]


def rule_list(connection: sa.Connection, now: int, d: Definitions) -> Rows:
    active, jobs, last = active_rules(connection, d), tables.every_job(connection), tables.last_runs(connection)
    columns = ("rule", "database", "table", "active", "deleted", "chunks_failed", "last_run", "last_state")
    upcoming = utc(next_run(connection, now) // MINUTE * MINUTE)
    return (*columns, "age", "condition", "next_run"), [
        (
            name,
            rule.database,
            rule.table,
            name in active,
            job.deleted,
            job.chunks_failed,
            run and run.id,
            run and run.state,
            _age(rule),
            _condition(rule),
            upcoming if name in active else None,
        )
        for name, rule in d.cleaner.rules.items()
        for job, run in [(jobs.get(name, RuleJob(name)), last.get(name))]
    ]


def _age(rule: CleanerRule) -> str:
    if not rule.age:
        return f"preset {rule.preset}"
    units = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
    word, size = next((word, size) for word, size in units.items() if rule.age * SECOND % size == 0)
    count = rule.age * SECOND // size
    return f"{count:,} {word}{'s' * (count != 1)}" + (f", by {rule.match}" if rule.match else "")


def _condition(rule: CleanerRule) -> str | None:
    only = f"only {', '.join(rule.only)}" if rule.only else None
    return "; ".join(filter(None, [rule.where, rule.query, only])) or None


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
