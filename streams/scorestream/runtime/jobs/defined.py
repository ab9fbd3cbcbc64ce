"""Running the jobs that the definitions name."""

from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.model.definitions.indicator import JobDefinition
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline import job_steps
from scorestream.pipeline.job_log import Log, running
from scorestream.pipeline.materialize.materializer import republish
from scorestream.pipeline.materialize.scope import MOST_PERIODS
from scorestream.query.scores import periods_of, rests_on
from scorestream.query.snapshot import Reader
from scorestream.storage import generations
from scorestream.storage.jobs import Kind

_WHAT = {"scores": "scores", "text_index": "the text index", "both": "both scores and text index"}


def run_job(reader: Reader, name: str, job: JobDefinition, kind: Kind = "on demand") -> int:
    """Collects the job's range again under the served definitions, for workers to publish. Gives the job's id."""
    with reader.store.read() as connection:
        d = generations.served(connection).definitions
    windows = {one: _window(job, periods_of(d, one), reader.clock()) for one in job.indicators or d.indicators}
    with running(reader.store, d, reader.clock, kind, name) as log:
        leaves = {leaf for one in windows for leaf in rests_on(d, one)}
        chosen = {
            source: ours
            for source, names in job_steps.every_indicator(d).items()
            if (ours := [one for one in names if one in leaves])
        }
        job_steps.opening(log, d, chosen, _WHAT[job.collect], job.exclude_breakdowns)
        if job.collect != "text_index":
            job_steps.tally(log, republish(reader, windows, job.exclude_breakdowns).total)
        for source, names in chosen.items():
            _log_source(log, reader, d, job, source, names)
    return log.job


def _log_source(log: Log, reader: Reader, d: Definitions, job: JobDefinition, source: str, names: list[str]) -> None:
    with reader.snapshot() as snapshot:
        window = _window(job, snapshot.generation.plan(source).periods, snapshot.now)
        figures = job_steps.PeriodSteps(snapshot, source, names, window, job.exclude_breakdowns)
        if job.collect == "text_index" and not d.sources[source].text_index:
            log.say(f"Skipping text index collection: source {source} has no text_index", "warning")
        for period in window:
            if job.collect != "text_index":
                figures.write(log, period)
            if job.collect != "scores":
                job_steps.text_index(log, snapshot, source, period)


def _window(job: JobDefinition, periods: Periods, now: int) -> range:
    live = periods.holding(now)
    if job.start and job.end:
        window = range(periods.on(job.start).start, min(periods.on(job.end).stop, live + 1))
    else:
        window = range(max(0, live - job.relative_start), live - job.relative_end + 1)
    if not 0 < len(window) <= MOST_PERIODS:
        raise UsageError(f"a job covers 1 to {MOST_PERIODS:,} periods that have begun; this range has {len(window):,}")
    return window
