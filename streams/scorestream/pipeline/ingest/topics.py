"""Intake from record topics: which partitions feed which streams, and a feed's batch as each stream's messages."""

import logging
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from confluent_kafka import Message

from scorestream.clock import Clock
from scorestream.cluster_names import name_and_cluster, qualified
from scorestream.connectors.formats.batches import TIME, Decoded, LazyParts, Messages
from scorestream.connectors.kafka.admin import Partition
from scorestream.connectors.kafka.batch import Batch
from scorestream.connectors.kafka.reading import MessageDigest, last_digests
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.pipeline.ingest import losses
from scorestream.pipeline.ingest.intake import Intake, Taken
from scorestream.settings import Settings
from scorestream.storage import generations, streams
from scorestream.storage import inputs as inputs
from scorestream.storage.database import Store
from scorestream.storage.generations import Generation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Routes:
    generation: Generation
    inputs: dict[int, dict[Partition, int]]  # by stream, the input of each partition that feeds it
    # A stream that settles or is resumed may have other offsets than before.
    settled: dict[int, bool]
    resumed_at: dict[int, int]


class StreamBatch(NamedTuple):
    """A batch's changes to one stream."""

    intake: Intake
    messages: Messages
    decoded: Decoded
    read: dict[int, range]  # by input
    partitions: dict[int, Partition]
    last: dict[int, MessageDigest]  # by input
    resumed_at: int


class TopicIntake:
    """For the served generation's streams, or with `replaying` for those that only the building one has.

    It deals with the partitions of one cluster.
    """

    def __init__(self, store: Store, clock: Clock, replaying: bool, cluster: str) -> None:
        self._store, self._clock, self._replaying, self._cluster = store, clock, replaying, cluster
        self._intakes: dict[tuple[int, int, str], Intake] = {}
        self._warned: set[str] = set()
        self._stops: set[tuple[int, int]] = set()  # those that are logged: the stream, and when it was last resumed
        self._lock = threading.Lock()

    def starts(self) -> tuple[dict[Partition, int], Routes]:
        with self._store.read() as connection:
            active, every = generations.active(connection), streams.every(connection)
            generation = active[-1] if self._replaying else active[0]
            ours = set(generation.streams.values()) - set(active[0].streams.values() if self._replaying else ())
            fed = [n for n in sorted(ours) if not every[n].stopped and (every[n].settled or every[n].replay)]
            positions = inputs.positions_of(connection, fed)
        offsets: dict[Partition, int] = {}
        routes: dict[int, dict[Partition, int]] = {}
        for at in inputs.newest_inputs(positions):
            topic, cluster = name_and_cluster(at.input.name)
            table = generation.definitions.tables[every[at.stream].table_name]
            if cluster == self._cluster and at.input.name in table.qualified_topics:
                partition = (topic, at.input.partition or 0)
                routes.setdefault(at.stream, {})[partition] = at.input.id
                offsets[partition] = min(offsets.get(partition, at.next_offset), at.next_offset)
        settled, resumed_at = {n: every[n].settled for n in fed}, {n: every[n].resumed_at for n in fed}
        return offsets, Routes(generation, routes, settled, resumed_at)

    def vet(self, settings: Settings, routes: Routes, partitions: Collection[Partition]) -> bool:
        """False if it has stopped a stream, because one of the partitions no longer holds what was read from it."""
        return losses.check_truncation(self._store, settings, routes.inputs, partitions)

    def decode(self, batch: Batch[Routes]) -> list[StreamBatch]:
        """One for each stream that the batch feeds. It writes nothing, so several may run ahead of `take`."""
        times = np.where(batch.times < 0, self._clock(), batch.times * 1000)
        stream_batches, digests = [], last_digests(batch)
        for stream, input_of in batch.context.inputs.items():
            read = {input_of[at]: span for at, span in batch.extent.spans.items() if at in input_of}
            if read and (intake := self._intake(batch.context.generation, stream)):
                numbers = np.array([input_of.get(partition, 0) for partition in batch.partitions], np.int32)[
                    batch.partition_indexes
                ]
                rows = np.flatnonzero(numbers)
                offsets = pl.DataFrame({INPUT: numbers[rows], OFFSET: batch.offsets[rows], TIME: times[rows]})
                keys = LazyParts(batch.messages, rows, Message.key)
                headers: LazyParts[Any] = LazyParts(batch.messages, rows, Message.headers)
                messages = Messages(offsets, batch.values.filter(numbers > 0), keys, headers)
                messages = intake.decoder.without_excluded(messages)
                decoded = intake.decoder.decode(messages)
                partitions = {input_id: at for at, input_id in input_of.items()}
                last = {input_id: digests[at] for at, input_id in input_of.items() if at in digests}
                resumed_at = batch.context.resumed_at[stream]
                stream_batches.append(StreamBatch(intake, messages, decoded, read, partitions, last, resumed_at))
        return stream_batches

    def take(self, stream_batches: list[StreamBatch]) -> dict[str, Taken]:
        """By table. Raises `OutOfStep` if the feed must go back; offering them again does no harm."""
        taken = {}
        for intake, messages, decoded, read, partitions, last, resumed_at in stream_batches:
            outcome = taken[intake.stream.table_name] = intake.take(messages, decoded, read, last=last)
            self._report(intake, outcome, partitions, resumed_at)
        return taken

    def _intake(self, generation: Generation, stream: int) -> Intake | None:
        """None if the stream was dropped or renamed, which the feed notices when it next asks for its partitions."""
        table = next(name for name, number in generation.streams.items() if number == stream)
        key = (generation.id, stream, table)
        with self._lock:
            if key not in self._intakes:
                self._intakes = {other: intake for other, intake in self._intakes.items() if other[0] == generation.id}
                with self._store.read() as connection:
                    found = streams.find(connection, stream)
                if found is None or found.table_name != table:
                    return None
                self._intakes[key] = Intake(self._store, generation.definitions, found, self._clock)
            return self._intakes[key]

    def _report(self, intake: Intake, taken: Taken, partitions: Mapping[int, Partition], resumed_at: int) -> None:
        table = intake.stream.table_name
        if taken.rejected:
            first = taken.rejected[0]
            topic, number = partitions[first.input]
            origin = f"topic {qualified(topic, self._cluster)} partition {number} offset {first.offset}"
            log.warning(
                "Set aside %d messages of table '%s'; at %s: %s", len(taken.rejected), table, origin, first.reason
            )
        # The batches that were read ahead meet the same stop.
        if taken.stopped and (stop := (intake.stream.id, resumed_at)) not in self._stops:
            log.warning("%s", replace(intake.stream, stopped=taken.stopped, lost=False).blocked_reason)
            self._stops.add(stop)
        for warning in {*intake.unseen_fields()} - self._warned:
            log.warning("%s", warning)
            self._warned.add(warning)
