"""Collecting files: another intake, with the same engine and store and no broker."""

import hashlib
import logging
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from scorestream.clock import Clock
from scorestream.connectors.files.opening import name_of
from scorestream.connectors.files.reader import read_file
from scorestream.connectors.formats.batches import Decoded, Messages, Rejected, Rows
from scorestream.connectors.formats.faults import AMBIGUOUS
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import used_columns
from scorestream.pipeline import job_log
from scorestream.pipeline.ingest.intake import Intake, OutOfStep
from scorestream.pipeline.job_log import JobLog, running
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.score import Scorer
from scorestream.pipeline.steps import catch_up
from scorestream.progress import OnProgress
from scorestream.query.limit_use import near_limits
from scorestream.query.snapshot import Reader
from scorestream.runtime.jobs.running import log_closed_periods
from scorestream.storage import dead_letters, generations, inputs, jobs, streams
from scorestream.storage.database import Store

Progress = Callable[[str], AbstractContextManager[OnProgress | None]]


@dataclass
class Load:
    name: str
    table: str
    versions: int = 0
    repeated: int = 0  # records that an earlier collection of the same file took in
    rejected: list[Rejected] = field(default_factory=list)  # the new dead letters, counted ones included
    warnings: list[str] = field(default_factory=list)
    stopped: str | None = None
    # These are of the whole file, whatever an earlier collection took in.
    readable: int = 0
    causes: Counter[str] = field(default_factory=Counter)  # of the rows that do not count
    examples: dict[str, Rejected] = field(default_factory=dict)  # the first of each of those causes
    bad_values: int = 0  # rows that count, with a value unknown

    def count(self, decoded: Decoded) -> None:
        self.readable += len(decoded.versions)
        self.warnings += [note for note in decoded.notes if note not in self.warnings]
        for letter in decoded.rejected:
            if letter.counted:
                self.bad_values += 1
            else:
                self.causes[letter.cause] += 1
                self.examples.setdefault(letter.cause, letter)

    def failure(self, strict: bool) -> str | None:
        """Why the file does not count as read."""
        found, rejected = [self.stopped] if self.stopped else [], self.causes.total()
        if rejected > self.readable:
            ((cause, count),) = self.causes.most_common(1)
            found.append(
                f"most of {self.name} was rejected ({rejected:,} of {rejected + self.readable:,}), {count:,} as "
                f"'{cause}', first in line {self.examples[cause].offset}: {self.examples[cause].reason}"
            )
        elif strict and (rejected or self.bad_values or self.warnings):
            counts = f"rejected: {rejected:,}, with a bad value: {self.bad_values:,}, warnings: {len(self.warnings):,}"
            found.append(f"{self.name} fails --strict ({counts})")
        return "; ".join(found) or None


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
) -> list[Load]:
    """Adds each file to its table and scores it. A file is known by its content, so a second time adds nothing.

    If a file fails, what was read before it is kept and scored, but no period of its table becomes final. Where it
    passes max_errors, is mostly rejected, or is not faultless under `strict`, the other files are collected before
    `LoadFailed` is raised; past max_errors, only those of other tables.
    """
    began, results = clock(), [Load(name_of(path), table) for path, table in files]
    name = ", ".join(result.name for result in results)[:200] or "no file"
    with running(store, definitions, clock, "collection", name) as log, ExitStack() as stack:
        job_log.opening(log, definitions, job_log.every_indicator(definitions))
        paths = [_on_disk(path, stack) for path, _ in files]
        digests = [_digest(path) for path in paths]
        tables = [table for _, table in files]
        generation = adopt(store, definitions, clock, replay=False, again=_carried(store, tables, digests))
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
                        _naming(path, result.name),
                        _hearing(result),
                    ):
                        _take_in(store, definitions, intakes[result.table], path, digest, result, began, on_progress)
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


@contextmanager
def _naming(path: Path, name: str) -> Iterator[None]:
    """Errors name a pipe as the user knows it, and not by its copy."""
    try:
        yield
    except ScorestreamError as error:
        error.args = (str(error).replace(str(path), name),)
        raise


@contextmanager
def _hearing(result: Load) -> Iterator[None]:
    """What the readers log becomes the file's warnings, whatever the log level."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            result.warnings.append(record.getMessage())

    with ExitStack() as stack:
        logger = logging.getLogger("scorestream.connectors")
        stack.callback(logger.setLevel, logger.level)
        stack.callback(setattr, logger, "propagate", logger.propagate)
        stack.callback(logger.removeHandler, handler := Handler())
        logger.setLevel(logging.WARNING)
        logger.propagate = False
        logger.addHandler(handler)
        yield


def _take_in(
    store: Store,
    definitions: Definitions,
    intake: Intake,
    path: Path,
    digest: str,
    result: Load,
    began: int,
    on_progress: OnProgress | None,
) -> None:
    def register(part: str = "") -> inputs.Input:
        with store.write() as connection:
            return inputs.register(connection, digest + part, result.name + part, None, began)

    file_input, table = register(), definitions.tables[result.table]
    batches = read_file(
        path,
        table,
        intake.columns,
        input_id=file_input.id,
        loaded_at=file_input.first_seen,
        on_progress=on_progress,
        used=used_columns(definitions, result.table),
        partition_input=lambda topic, partition: register(f"#{topic}/{partition}").id,
        name=result.table,
    )
    for batch in _read_ahead(batches):
        decoded = intake.decoder.decode(batch)
        for letter in decoded.rejected:
            if letter.cause in AMBIGUOUS:
                raise ScorestreamError(f"{result.name}, line {letter.offset}: {letter.reason}")
        result.count(decoded)
        ends = batch.offsets.group_by(INPUT).agg(pl.col(OFFSET).max() + 1)
        try:
            taken = intake.take(
                batch.offsets, decoded, {input_id: range(end) for input_id, end in ends.iter_rows()}, began
            )
        except OutOfStep:
            raise ScorestreamError("the definitions were replaced meanwhile; collect the file again") from None
        result.versions += taken.versions
        result.rejected += taken.rejected
        if taken.stopped:
            way_on = intake.stream.blocked_reason or f"{taken.stopped}; collecting it again goes on from there"
            result.stopped = f"{result.name} is stopped: {way_on}"
            break
        result.repeated += len(decoded.versions) - taken.versions
    result.warnings += intake.unseen_fields()


def _read_ahead(batches: Iterator[Messages | Rows]) -> Iterator[Messages | Rows]:
    """Reads the next batch on a thread while the caller works on this one."""
    with ThreadPoolExecutor(1, "read") as reader:
        batch = next(batches, None)  # here, where Ctrl-C can interrupt it: the first may need a pass over the file
        while batch is not None:
            coming = reader.submit(lambda: next(batches, None))
            yield batch
            batch = coming.result()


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


def _on_disk(path: str | Path, stack: ExitStack) -> Path:
    """A pipe can be read only once, and a file is read twice: for its digest and for its records."""
    if str(path) != "-" and not Path(path).is_fifo():
        return Path(path)
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / name_of(Path(path).name)
    with (
        copy.open("wb") as target,
        nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as pipe,
    ):
        shutil.copyfileobj(pipe, target)
    return copy


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
