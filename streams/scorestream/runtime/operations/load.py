"""The job behind `scorestream collect`: loads files and scores them, with no broker."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from scorestream.clock import Clock
from scorestream.connectors.files.opening import name_of
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline import job_log
from scorestream.pipeline.ingest.intake import Intake
from scorestream.pipeline.job_log import JobLog, running
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.score import Scorer
from scorestream.pipeline.steps import catch_up
from scorestream.progress import OnProgress
from scorestream.query.limit_use import near_limits
from scorestream.query.snapshot import Reader
from scorestream.runtime.jobs.running import log_closed_periods
from scorestream.runtime.operations.file_intake import (
    Load,
    digest_of,
    errors_named,
    on_disk,
    take_in,
    warnings_captured,
)
from scorestream.storage import dead_letters, generations, inputs, jobs, streams
from scorestream.storage.database import Store

Progress = Callable[[str], AbstractContextManager[OnProgress | None]]


class LoadFailed(ScorestreamError):
    def __init__(self, failures: Iterable[str], results: list[Load]) -> None:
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
) -> list[Load]:
    """Adds each file to its table and scores it. A file is known by its content, so a second time adds nothing.

    If a file fails, what was read before it is kept and scored, but no period of its table becomes final. Where it
    passes max_errors, is mostly rejected, or is not faultless under `strict`, the other files are loaded before
    `LoadFailed` is raised; past max_errors, only those of other tables.
    """
    began, results = clock(), [Load(name_of(path), table) for path, table in files]
    name = ", ".join(result.name for result in results)[:200] or "no file"
    with running(store, definitions, clock, "collection", name) as log, ExitStack() as stack:
        job_log.opening(log, definitions, job_log.every_indicator(definitions))
        paths = [on_disk(path, stack) for path, _ in files]
        digests = [digest_of(path) for path in paths]
        tables = [table for _, table in files]
        again = _carried(store, tables, digests)
        generation = adopt(store, definitions, clock, replay=False, again=again, revert=revert)
        with store.write() as connection:
            jobs.update(connection, log.job, generation=generation.id)
            every = streams.every(connection)
        intakes = {table: Intake(store, definitions, every[generation.streams[table]], clock) for table in tables}
        scorer = Scorer(store, clock, run_began=began)
        stopped: set[str] = set()
        try:
            for path, digest, result in zip(paths, digests, results, strict=True):
                if result.table not in stopped:
                    with (
                        progress(f"Reading {result.name}") as on_progress,
                        errors_named(path, result.name),
                        warnings_captured(result),
                    ):
                        take_in(store, definitions, intakes[result.table], path, digest, result, began, on_progress)
                    _log_file(log, result)
                    stopped |= {result.table} if result.stopped else set()
        except ScorestreamError:
            if generation.state == "served":
                catch_up(store, clock, scorer=scorer)
            raise
        failed = {result.table for result in results if result.failure(strict)}
        if not failed or generation.state == "served":
            _mark_read(store, [intake.stream for table, intake in intakes.items() if table not in failed], began)
            with progress("Scoring") as on_progress:
                job_log.tally(log, catch_up(store, clock, on_progress, scorer).total)
            _log_scoring(log, store, results, began)
        if failures := [failure for result in results if (failure := result.failure(strict))]:
            raise LoadFailed(failures, results)
    return results


def _mark_read(store: Store, read: list[streams.Stream], until: int) -> None:
    with store.write() as connection:
        for stream in read:
            # Files say nothing of how far a table's topics have been read.
            if not any(inputs.reads_topics(connection, number) for number in (stream.id, stream.parent or 0)):
                streams.advance_watermark(connection, stream.id, until)


def _log_file(log: JobLog, result: Load) -> None:
    log.say(f"Read {result.name}: {result.versions:,} changes to {result.table}, {result.repeated:,} collected before")
    for cause, count in Counter(letter.cause for letter in result.rejected).items():
        log.reject(f"Rejected {count:,} as '{cause}'", count)
    for warning in result.warnings:
        log.say(warning, "warning")


def _log_scoring(log: JobLog, store: Store, results: list[Load], began: int) -> None:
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


def _carried(store: Store, tables: list[str], digests: list[str]) -> set[str]:
    """The tables that hold one of the files only as earlier definitions, or an earlier release, read it."""
    with store.read() as connection:
        active, every = generations.active(connection), streams.every(connection)
        if active[1:] and any(every[n].replay for n in {*active[1].streams.values()} - {*active[0].streams.values()}):
            raise ScorestreamError("a recollection is under way; let 'scorestream recollect' finish or cancel it first")
        held = inputs.positions_of(connection, active[0].streams.values() if active else ())
    earlier = [at for at in held if at.carried or at.outdated]
    carried = {(every[at.stream].table_name, at.input.identity.partition("#")[0]) for at in earlier}
    return {table for table, digest in zip(tables, digests, strict=True) if (table, digest) in carried}
