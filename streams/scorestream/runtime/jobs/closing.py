"""A job for each period of a source that has closed."""

from scorestream.pipeline import job_steps
from scorestream.pipeline.job_log import Log
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import claims, jobs, reports

MOST_AT_ONCE = 1_000  # of a backlog's periods, the latest get a job


def log_closed_periods(reader: Reader) -> None:
    """Each period is logged once, whoever calls."""
    with reader.snapshot() as snapshot:
        progress = reports.progress(snapshot.connection)
        for source, names in job_steps.every_indicator(snapshot.definitions).items():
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
        head, figures = Log(clock), job_steps.PeriodSteps(snapshot, source, names, window)
        job_steps.opening(head, d, {source: names})
        for period in window:
            log = Log(clock, list(head.lines))
            log.inserts = figures.write(log, period)
            # It takes a pass over the kept versions, which a backlog cannot afford for each period.
            if len(window) == 1:
                job_steps.text_index(log, snapshot, source, period)
            about = {"kind": "period", "name": f"{source} {figures.names[period]}", "began_at": snapshot.now}
            ended.append((log.lines, about | log.end(d, snapshot.now)))
    with snapshot.reader.store.write() as connection:
        if claims.claim(connection, f"periods of {source}", seen, time.stop):
            jobs.add_ended(connection, ended)
