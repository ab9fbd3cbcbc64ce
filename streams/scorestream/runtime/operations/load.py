"""The job behind `scorestream collect`: loads files and scores them, with no broker."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from scorestream.clock import Clock
from scorestream.connectors.files.opening import name_of
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline import job_log
from scorestream.pipeline.ingest.intake import Intake
from scorestream.pipeline.job_log import JobLog, running
from scorestream.pipeline.materialize.materializer import Materialized
from scorestream.pipeline.rebuild.adoption import adopt, settle
from scorestream.pipeline.score import Scorer
from scorestream.pipeline.steps import catch_up
from scorestream.progress import OnProgress
from scorestream.query.limit_use import near_limits
from scorestream.query.snapshot import Reader
from scorestream.runtime.jobs.running import log_closed_periods
from scorestream.runtime.operations.file_intake import (
    LoadResult,
    digest_of,
    errors_named,
    on_disk,
    take_in,
    warnings_captured,
)
from scorestream.runtime.operations.table_loads import TableLoads
from scorestream.storage import dead_letters, generations, inputs, jobs, streams
from scorestream.storage.database import Store
from scorestream.storage.generations import Generation

Progress = Callable[[str], AbstractContextManager[OnProgress | None]]


class LoadFailed(ScorestreamError):
    def __init__(self, failures: Iterable[str], results: list[LoadResult]) -> None:
        super().__init__("; ".join(failures))
        self.results = results


def load_files(
    store: Store,
    definitions: Definitions,
    files: Sequence[tuple[str | Path, str]],
    clock: Clock,
    progress: Progress = lambda _: nullcontext(),
    *,
    strict: bool = False,
    revert: bool = False,
    snapshot_at: int | None = None,
) -> list[LoadResult]:
    """Adds each file to its table and scores it. A file is known by its content, so a second time adds nothing.

    With `snapshot_at`, a table's files are together all that it held at that instant.

    If a file fails, what was read before it is kept and scored, but no period of its table becomes final. Where it
    passes max_errors, is mostly rejected, or is not faultless under `strict`, the other files are loaded before
    `LoadFailed` is raised; past max_errors, only those of other tables.
    """
    if snapshot_at is not None and snapshot_at > clock():
        raise UsageError("a snapshot's time cannot be in the future")
    if snapshot_at is not None and (kept := [t for _, t in files if definitions.tables[t].deletes == "ignore"]):
        raise UsageError(f"a snapshot deletes what it lacks, but table '{kept[0]}' has 'deletes: ignore'")
    began, results = clock(), [LoadResult(name_of(path), table) for path, table in files]
    name = ", ".join(result.name for result in results)[:200] or "no file"
    with running(store, definitions, clock, "collection", name) as log, ExitStack() as stack:
        job_log.opening(log, definitions, job_log.every_indicator(definitions))
        paths = [on_disk(path, stack) for path, _ in files]
        digests: dict[str, list[str]] = {}
        for path, result in zip(paths, results, strict=True):
            digests.setdefault(result.table, []).append(digest_of(path))
        _refuse_during_replay(store)
        generation = adopt(store, definitions, clock, replay=False, revert=revert)
        every = _filled(store, generation, log.job, clock)
        intakes = {table: Intake(store, definitions, every[generation.streams[table]], clock) for table in digests}
        into = {
            table: TableLoads(store, definitions, intake, digests[table], began, snapshot_at)
            for table, intake in intakes.items()
        }
        scorer = Scorer(store, clock, run_began=began)
        stopped: set[str] = set()
        try:
            for path, result in zip(paths, results, strict=True):
                if result.table not in stopped:
                    with (
                        progress(f"Reading {result.name}") as on_progress,
                        errors_named(path, result.name),
                        warnings_captured(result),
                    ):
                        take_in(store, definitions, into[result.table], path, result, began, on_progress)
                    _log_file(log, result)
                    stopped |= {result.table} if result.stopped else set()
            failed = {result.table for result in results if result.failure(strict)}
            for table, last in {result.table: result for result in results if result.table not in failed}.items():
                last.implied = into[table].reconcile()
        except ScorestreamError:
            for table_loads in into.values():
                table_loads.drop_empty()
            if generation.state == "served":
                _score(store, definitions, scorer, clock)
            raise
        if not failed or generation.state == "served":
            _mark_read(store, [intake.stream for table, intake in intakes.items() if table not in failed], began)
            with progress("Scoring") as on_progress:
                job_log.tally(log, _score(store, definitions, scorer, clock, on_progress).total)
            _log_scoring(log, store, results, began)
        if failures := [failure for result in results if (failure := result.failure(strict))]:
            raise LoadFailed(failures, results)
    return results


def _filled(store: Store, generation: Generation, job: int, clock: Clock) -> dict[int, streams.Stream]:
    """The streams, once the generation's new ones hold what the archive has, so that rows can be compared with it."""
    with store.write() as connection:
        jobs.update(connection, job, generation=generation.id)
    while settle(store, clock):
        pass
    with store.read() as connection:
        every = streams.every(connection)
    for stream in map(every.get, generation.streams.values()):
        if not stream or not stream.settled:
            why = stream and stream.blocked_reason
            raise ScorestreamError(f"the archive cannot be read under these definitions: {why or 'they were replaced'}")
    return every


def _score(
    store: Store, definitions: Definitions, scorer: Scorer, clock: Clock, on_progress: OnProgress | None = None
) -> Materialized:
    """A table whose stream could not follow its loads is first rebuilt from the archive."""
    with store.read() as connection:
        newest, every = generations.active(connection)[-1], streams.every(connection)
    if any(every[number].stale for number in newest.streams.values()):
        cause = "loads" if newest.state == "served" else newest.cause
        adopt(store, definitions, clock, replay=False, cause=cause, after=newest.id)
    return catch_up(store, clock, on_progress, scorer)


def _mark_read(store: Store, read: list[streams.Stream], until: int) -> None:
    with store.write() as connection:
        for stream in read:
            # Files say nothing of how far a table's topics have been read.
            if not any(inputs.reads_topics(connection, number) for number in (stream.id, stream.parent or 0)):
                streams.advance_watermark(connection, stream.id, until)


def _log_file(log: JobLog, result: LoadResult) -> None:
    log.say(f"Read {result.name}: {result.versions:,} changes to {result.table}, {result.repeated:,} collected before")
    for cause, count in Counter(letter.cause for letter in result.rejected).items():
        log.reject(f"Rejected {count:,} as '{cause}'", count)
    for warning in result.warnings:
        log.say(warning, "warning")


def _log_scoring(log: JobLog, store: Store, results: list[LoadResult], began: int) -> None:
    reader = Reader(store, log.clock)
    log_closed_periods(reader)
    with reader.snapshot() as snapshot:
        failures = dead_letters.count_of_cause(snapshot.connection, "script", began)
        warnings = [use.text for use in near_limits(snapshot)]
    log.say(f"Scored all that was read; {job_log.memory()}")
    for warning in warnings:
        log.say(warning, "warning")
    if failures:
        warnings.append(f"a script failed for {failures:,} records; 'scorestream dead-letters' lists them")
        log.reject(warnings[-1], failures)
    for result in results[-1:]:
        result.warnings += warnings


def _refuse_during_replay(store: Store) -> None:
    with store.read() as connection:
        active, every = generations.active(connection), streams.every(connection)
    if active[1:] and any(every[n].replay for n in {*active[1].streams.values()} - {*active[0].streams.values()}):
        raise ScorestreamError("a recollection is under way; let 'scorestream recollect' finish or cancel it first")
