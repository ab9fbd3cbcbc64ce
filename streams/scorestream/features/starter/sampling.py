"""Takes a sample for each table from files and topics. Exports of one table share a sample."""

import calendar
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from scorestream.cluster_names import name_and_cluster
from scorestream.connectors.files.kcat import topics_in
from scorestream.connectors.files.opening import name_of, open_file
from scorestream.connectors.files.reader import read_file
from scorestream.connectors.formats.batches import RAGGED, TIME, Messages, Rows
from scorestream.connectors.kafka.clusters import settings_on
from scorestream.errors import ScorestreamError
from scorestream.features.starter.flattening import sample_of
from scorestream.features.starter.messages import Message, parse
from scorestream.features.starter.names import identifier
from scorestream.features.starter.sample import FILE, Sample
from scorestream.features.starter.topics import MOST_MESSAGES, first_messages
from scorestream.model.definitions.table import Table
from scorestream.settings import Settings

_MOST_ROWS = 200_000
_FIELDS_OF_ONE_TABLE = 5  # different tables may well share fewer, such as an id and a name
_DAYS_AND_MONTHS = (*calendar.day_name, *calendar.day_abbr, *calendar.month_name[1:], *calendar.month_abbr[1:])
_WHEN = re.compile(rf"(?i)\d+|(?<![a-z])({'|'.join(_DAYS_AND_MONTHS)}|week|page|part|copy|[qw](?=\d))(?![a-z])")

logger = logging.getLogger(__name__)


def sample_files(paths: Sequence[str], encoding: str) -> list[Sample]:
    samples: list[Sample] = []
    for number, sample in enumerate(one for path in dict.fromkeys(paths) for one in _of_file(path, encoding)):
        sample = _numbered(sample, number)
        at = next((at for at, other in enumerate(samples) if _is_same_table(other, sample)), None)
        if at is None:
            samples.append(sample)
        else:
            samples[at] = _joined(samples[at], sample)
    if paths and not samples:
        raise ScorestreamError("no topic in the files has records to learn from")
    return samples


def sample_topic(settings: Settings, name: str) -> Sample:
    """`name` may end in `@` and a cluster."""
    topic, cluster = name_and_cluster(name)
    messages = first_messages(settings_on(settings, cluster), topic)
    sample = _of_messages(f"topic {name}", topic.rpartition(".")[2], messages)
    return replace(_numbered(sample, 0), topic=topic, cluster=cluster, is_whole=len(messages) < MOST_MESSAGES)


def _of_file(path: str, encoding: str) -> Iterator[Sample]:
    dumped: list[str] = []
    if Path(path).is_file():
        with open_file(path) as file:
            dumped = sorted(topics_in(file))
    if len(dumped) > 1:
        for topic in dumped:
            try:
                sample = _read(path, topic.rpartition(".")[2], Table(key=("",), topics=(topic,)))
                yield replace(sample, origin=f"{topic} in {path}", topic=topic)
            except ScorestreamError as error:
                logger.warning("Topic %s is left out: %s", topic, error)
        return
    try:
        yield _read(
            path, "record" if path == "-" else Path(path).name.partition(".")[0], Table(key=("",), encoding=encoding)
        )
    except ScorestreamError as error:
        raise type(error)(str(error).replace("set the table's `encoding`", "give --encoding")) from None


def _read(path: str, name: str, table: Table) -> Sample:
    frames: list[pl.DataFrame] = []
    messages: list[Message] = []
    is_whole = True
    for batch in read_file(path, table, {}, input_id=0, loaded_at=0):
        if sum(map(len, frames)) >= _MOST_ROWS or len(messages) >= MOST_MESSAGES:
            is_whole = False
            break
        if isinstance(batch, Rows):
            frames.append(
                batch.cells.remove(pl.col(RAGGED).is_not_null()).drop(RAGGED) if batch.ragged else batch.cells
            )
        else:
            messages += _each(batch)
    if not frames:
        is_whole &= len(messages) <= MOST_MESSAGES
        return replace(_of_messages(name_of(path), name, messages[:MOST_MESSAGES]), paths=(path,), is_whole=is_whole)
    cells = pl.concat(frames, how="diagonal")
    if cells.is_empty():
        raise ScorestreamError(f"no row of {name_of(path)} has as many cells as its header")
    envelope = "debezium" if "__op" in cells or "__deleted" in cells else "plain"
    return Sample(name_of(path), name, cells, (path,), is_whole=is_whole, is_tabular=True, envelope=envelope)


def _each(batch: Messages) -> Iterator[Message]:
    nothing = [None] * (MOST_MESSAGES + 1)
    times = (time or None for time in batch.offsets[TIME])
    return map(Message, batch.values, batch.keys or nothing, batch.headers or nothing, times)


def _of_messages(origin: str, name: str, messages: list[Message]) -> Sample:
    try:
        changes = list(parse(messages))
    except ScorestreamError as error:
        raise ScorestreamError(f"{origin}: {error}") from None
    return sample_of(origin, name, changes)


def _numbered(sample: Sample, number: int) -> Sample:
    return replace(sample, cells=sample.cells.with_columns(pl.lit(number).alias(FILE)))


def _is_same_table(one: Sample, other: Sample) -> bool:
    ours, theirs = (set(sample.cells.columns) - {FILE} for sample in (one, other))
    if one.envelope != other.envelope or one.tables[:1] != other.tables[:1] or one.topic != other.topic:
        return False
    if _stem(one.name) == _stem(other.name):
        return len(ours & theirs) >= len(ours | theirs) * 0.6
    return ours == theirs and len(ours) >= _FIELDS_OF_ONE_TABLE


def _stem(name: str) -> str:
    """`tickets-2026-03` and `tickets (2)` give `tickets`."""
    return identifier(_WHEN.sub(" ", name), "record")


def _joined(one: Sample, other: Sample) -> Sample:
    return replace(
        one,
        origin=f"{one.origin}, {other.origin}",
        name=_stem(one.name),
        cells=pl.concat([one.cells, other.cells], how="diagonal"),
        paths=(*one.paths, *other.paths),
        is_whole=one.is_whole and other.is_whole,
        types=one.types | other.types,
    )
