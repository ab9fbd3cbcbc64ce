"""Reads one file or pipe into its table, and counts what was taken in and what was rejected."""

import hashlib
import logging
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import polars as pl

from scorestream.connectors.files.opening import name_of
from scorestream.connectors.files.reader import read_file
from scorestream.connectors.formats.batches import Decoded, Messages, Rejected
from scorestream.connectors.formats.faults import AMBIGUOUS
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import used_columns
from scorestream.pipeline.ingest.intake import OutOfStep
from scorestream.progress import OnProgress
from scorestream.runtime.operations.table_loads import TableLoads
from scorestream.storage import inputs
from scorestream.storage.database import Store

Item = TypeVar("Item")


@dataclass
class LoadResult:
    """What loading one file came to."""

    name: str
    table: str
    versions: int = 0
    repeated: int = 0  # records that an earlier load had too
    implied: int = 0  # records that a snapshot deletes or brings back
    rejected: list[Rejected] = field(default_factory=list)  # the new dead letters, counted ones included
    warnings: list[str] = field(default_factory=list)
    stopped: str | None = None
    # These are of the whole file, whatever an earlier load took in.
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


def take_in(
    store: Store,
    definitions: Definitions,
    into: TableLoads,
    path: Path,
    result: LoadResult,
    began: int,
    on_progress: OnProgress | None,
) -> None:
    """Stores the changes in the file that are new, and counts all that it holds in `result`."""
    intake, table = into.intake, definitions.tables[result.table]
    load, file = into.begin(result.name)

    def register(part: str) -> int:
        with store.write() as connection:
            return inputs.register(connection, file.identity + part, result.name + part, None, began).id

    batches = read_file(
        path,
        table,
        intake.columns,
        input_id=load.input,
        loaded_at=load.time,
        on_progress=on_progress,
        used=used_columns(definitions, result.table),
        partition_input=lambda topic, partition: register(f"#{topic}/{partition}"),
        name=result.table,
        first_load=not intake.stream.head,
    )
    # One batch is read, and the one before it decoded, while a third is stored.
    for batch, decoded in _one_ahead((batch, intake.decoder.decode(batch)) for batch in _one_ahead(batches)):
        for letter in decoded.rejected:
            if letter.cause in AMBIGUOUS:
                raise ScorestreamError(f"{result.name}, line {letter.offset}: {letter.reason}")
        if load.snapshot_at is not None and isinstance(batch, Messages) and not batch.loaded:
            raise UsageError(f"{result.name} is a dump of topics, which cannot be a snapshot")
        result.count(decoded)
        ends = batch.offsets.group_by(INPUT).agg(pl.col(OFFSET).max() + 1)
        ranges = {input_id: range(end) for input_id, end in ends.iter_rows()}
        try:
            taken = intake.take(batch, decoded, ranges, began, changed=into.changed(load, decoded.versions))
        except OutOfStep:
            raise ScorestreamError("the definitions were replaced meanwhile; collect the file again") from None
        if taken.archived:
            into.archived(load)
        result.versions += taken.versions
        result.rejected += taken.rejected
        if taken.stopped:
            way_on = intake.stream.blocked_reason or f"{taken.stopped}; collecting it again goes on from there"
            result.stopped = f"{result.name} is stopped: {way_on}"
            break
        result.repeated += len(decoded.versions) - taken.versions
    else:
        into.end(load, result.readable + result.causes.total())
    result.warnings += intake.unseen_fields()


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Makes the next item on a thread while the caller works on this one."""
    with ThreadPoolExecutor(1, "ahead") as thread:
        item = next(items, None)  # here, where Ctrl-C can interrupt it: the first may need a pass over the file
        while item is not None:
            coming = thread.submit(lambda: next(items, None))
            yield item
            item = coming.result()


@contextmanager
def errors_named(path: Path, name: str) -> Iterator[None]:
    """Errors name a pipe as the user knows it, and not by its copy."""
    try:
        yield
    except ScorestreamError as error:
        error.args = (str(error).replace(str(path), name),)
        raise


@contextmanager
def warnings_captured(result: LoadResult) -> Iterator[None]:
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


def on_disk(path: str | Path, stack: ExitStack) -> Path:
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


def digest_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
