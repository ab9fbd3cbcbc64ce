"""Reading jobs and their logs, for commands, pages and metrics."""

from typing import NamedTuple, get_args

from scorestream.errors import UsageError
from scorestream.query.snapshot import Snapshot
from scorestream.storage import differences, jobs
from scorestream.storage.jobs import Job, Kind, LogLine

_LARGEST_ID = 2**31 - 1


def list_jobs(snapshot: Snapshot, limit: int = 20, kind: str | None = None, before: int | None = None) -> list[Job]:
    """Newest first. `before` is a job's id, to page on."""
    if kind is not None and kind not in get_args(Kind):
        raise UsageError(f"there is no kind of job {kind!r}; the kinds are {', '.join(get_args(Kind))}")
    before = None if before is None else max(0, min(before, _LARGEST_ID))
    return jobs.latest(snapshot.connection, snapshot.now, max(0, min(limit, jobs.MOST_KEPT)), kind, before)


def show_job(snapshot: Snapshot, number: int) -> tuple[Job, list[LogLine]]:
    job = jobs.find(snapshot.connection, number, snapshot.now) if 0 < number <= _LARGEST_ID else None
    if job is None:
        raise UsageError(f"there is no job {number}; 'scorestream jobs' lists them")
    lines = jobs.log_of(snapshot.connection, number)
    if job.state == "stopped" and job in jobs.unfinished(snapshot.connection, snapshot.now):
        lines.append(LogLine(job.alive_at, "error", "Its process has given no sign of life since then"))
    return job, lines


class Differences(NamedTuple):
    rows: list[tuple[object, ...]]  # of `differences.COLUMNS`
    total: int
    notes: list[str]  # why the list is not whole


def job_differences(snapshot: Snapshot, number: int, limit: int | None = None, skip: int = 0) -> Differences:
    """The scores that a recollection changed, or as a dry run would change."""
    job, _ = show_job(snapshot, number)
    if job.kind != "recollection":
        raise UsageError(f"job {number} is no recollection; 'scorestream audit' lists the changes to final scores")
    kept, changed = differences.count(snapshot.connection, number), job.inserts + job.updates + job.deletes
    notes = []
    if kept < changed:
        gone = f"they are kept for the last {differences.JOBS_KEPT} recollections that had any, and until an erasure"
        notes = [
            f"only the first {kept:,} of {changed:,} differences are kept"
            if kept
            else f"its differences are gone: {gone}"
        ]
    return Differences(differences.read(snapshot.connection, number, limit, skip), kept, notes)


def count_jobs(snapshot: Snapshot) -> dict[tuple[str, str], int]:
    """By kind and state."""
    return jobs.counts(snapshot.connection, snapshot.now)
