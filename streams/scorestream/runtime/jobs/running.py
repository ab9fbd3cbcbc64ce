"""Runs jobs: those that the definitions name, on demand or on a schedule, and one for each final period."""

from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.model.definitions.indicator import JobDefinition
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.schedule import next_time
from scorestream.pipeline import job_log
from scorestream.pipeline.job_log import JobLog, running
from scorestream.pipeline.materialize.materializer import republish
from scorestream.query.scores import periods_of, rests_on
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import claims, generations, jobs, reports
from scorestream.storage.database import Store
from scorestream.storage.jobs import Kind

_WHAT = {"scores": "scores", "text_index": "the text index", "both": "both scores and text index"}

MOST_PERIODS = 5_000  # of one job, whose log has lines for each
MOST_AT_ONCE = 1_000  # of a backlog's periods, the latest get a job


def run_job(reader: Reader, name: str, job: JobDefinition, kind: Kind = "on demand") -> int:
    """Collects the job's range again under the served definitions, for workers to publish. Gives the job's id."""
    with reader.store.read() as connection:
        d = generations.served(connection).definitions
    windows = {one: _window(job, periods_of(d, one), reader.clock()) for one in job.indicators or d.indicators}
    with running(reader.store, d, reader.clock, kind, name) as log:
        leaves = {leaf for one in windows for leaf in rests_on(d, one)}
        chosen = {
            source: ours
            for source, names in job_log.every_indicator(d).items()
            if (ours := [one for one in names if one in leaves])
        }
        job_log.opening(log, d, chosen, _WHAT[job.collect], job.exclude_breakdowns)
        if job.collect != "text_index":
            job_log.tally(log, republish(reader, windows, job.exclude_breakdowns).total)
        for source, names in chosen.items():
            _log_source(log, reader, d, job, source, names)
    return log.job


def _log_source(log: JobLog, reader: Reader, d: Definitions, job: JobDefinition, source: str, names: list[str]) -> None:
    with reader.snapshot() as snapshot:
        window = _window(job, snapshot.generation.plan(source).periods, snapshot.now)
        figures = job_log.PeriodSteps(snapshot, source, names, window, job.exclude_breakdowns)
        if job.collect == "text_index" and not d.sources[source].text_index:
            log.say(f"Skipping text index collection: source {source} has no text_index", "warning")
        for period in window:
            if job.collect != "text_index":
                figures.write(log, period)
            if job.collect != "scores":
                job_log.text_index(log, snapshot, source, period)


def _window(job: JobDefinition, periods: Periods, now: int) -> range:
    live = periods.holding(now)
    if job.start and job.end:
        window = range(periods.on(job.start).start, min(periods.on(job.end).stop, live + 1))
    else:
        window = range(max(0, live - job.relative_start), live - job.relative_end + 1)
    if not 0 < len(window) <= MOST_PERIODS:
        raise UsageError(f"a job covers 1 to {MOST_PERIODS:,} periods that have begun; this range has {len(window):,}")
    return window


def log_closed_periods(reader: Reader) -> None:
    """Each period is logged once, whoever calls."""
    with reader.snapshot() as snapshot:
        progress = reports.progress(snapshot.connection)
        for source, names in job_log.every_indicator(snapshot.definitions).items():
            if reached := [progress[name] for name in names if name in progress]:
                seen = claims.claimed_until(snapshot.connection, f"periods of {source}")
                first, until = min(one.first for one in reached), min(one.final_until for one in reached)
                if until > max(first, seen or first):
                    _log(snapshot, source, names, seen, range(max(first, seen or first), until))


def _log(snapshot: Snapshot, source: str, names: list[str], seen: int | None, time: range) -> None:
    d, periods, clock = snapshot.definitions, snapshot.generation.plan(source).periods, snapshot.reader.clock
    window = range(periods.holding(time.start), periods.holding(time.stop))[-MOST_AT_ONCE:]
    ended = []
    if window:
        head, figures = JobLog(clock), job_log.PeriodSteps(snapshot, source, names, window)
        job_log.opening(head, d, {source: names})
        for period in window:
            log = JobLog(clock, list(head.lines))
            log.inserts = figures.write(log, period)
            # It takes a pass over the kept versions, which a backlog cannot afford for each period.
            if len(window) == 1:
                job_log.text_index(log, snapshot, source, period)
            about = {"kind": "period", "name": f"{source} {figures.names[period]}", "began_at": snapshot.now}
            ended.append((log.lines, about | log.end(d, snapshot.now)))
    with snapshot.reader.store.write() as connection:
        if claims.claim(connection, f"periods of {source}", seen, time.stop):
            jobs.add_ended(connection, ended)


def fires(store: Store, name: str, cron: str, zone: str, now: int) -> bool:
    """True for one caller once a time in the schedule has passed. Times missed while nobody asked fire as one.

    A schedule counts from when it is first asked about. `name` is unique among all schedules, as in "job daily".
    """
    with store.read() as connection:
        seen = claims.claimed_until(connection, name)
    if seen is not None:
        due = next_time(cron, seen, zone)
        if due is None or due > now:
            return False
    with store.write() as connection:
        return claims.claim(connection, name, seen, now) and seen is not None
