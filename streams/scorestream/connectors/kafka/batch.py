"""A batch of Kafka messages, as columns."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl
from confluent_kafka import Message
from numpy.typing import NDArray

from scorestream.connectors.kafka.admin import Partition

Context = TypeVar("Context")

_set_value: Callable[[Message, Any], None] = Message.set_value


@dataclass(frozen=True)
class Extent:
    spans: dict[Partition, range]  # of offsets; a span may hold no message
    sizes: dict[str, tuple[int, int]]  # messages and bytes of values, by topic


@dataclass(frozen=True)
class Batch(Generic[Context]):
    """Within a partition, messages are in order and are all that the extent holds."""

    context: Context  # as it was when the messages were asked for
    extent: Extent
    partitions: list[Partition]
    partition_indexes: NDArray[np.int64]  # of each message's partition in `partitions`
    offsets: NDArray[np.int64]
    times: NDArray[np.int64]  # in milliseconds; negative where a message has none
    values: pl.Series
    messages: list[Message]  # for their keys and headers, which are seldom needed; they hold no value


class BatchBuilder:
    """A batch that is being read from these partitions."""

    def __init__(self, partitions: list[Partition]) -> None:
        self.ends: dict[Partition, int] = {}  # those that the consumer has announced
        self.size = 0
        self._partitions = partitions
        self._topics = {topic: row for row, topic in enumerate(dict.fromkeys(topic for topic, _ in partitions))}
        self._messages: list[Message] = []
        self._values = [pl.Series(dtype=pl.Binary)]
        self._numbers = [np.empty((4, 0), np.int64)]

    @property
    def count(self) -> int:
        return len(self._messages)

    @property
    def is_empty(self) -> bool:
        return not self._messages and not self.ends

    def add(self, chunk: list[Message]) -> None:
        """Moves the values out of the messages, so that the next chunk finds their memory free and in the cache."""
        values = pl.Series(list(map(Message.value, chunk)), dtype=pl.Binary)
        deque(map(_set_value, chunk, repeat(None)), maxlen=0)
        columns = (
            map(self._topics.get, map(Message.topic, chunk)) if len(self._topics) > 1 else repeat(0),  # type: ignore[arg-type]
            map(Message.partition, chunk),
            map(Message.offset, chunk),
            map(itemgetter(1), map(Message.timestamp, chunk)),
        )
        self._numbers.append(np.stack([np.fromiter(column, np.int64, len(chunk)) for column in columns]))
        self._values.append(values)
        self._messages += chunk
        self.size += int(values.estimated_size())

    def batch(self, context: Context, starts: Mapping[Partition, int]) -> Batch[Context]:
        """`starts` are the offsets from which it was read; they may be symbolic, and so negative."""
        topics, numbers, offsets, times = np.concatenate(self._numbers, axis=1)
        values = pl.concat(self._values, rechunk=True)
        table = np.zeros((len(self._topics), 1 + max(number for _, number in self._partitions)), np.int64)
        for index, (topic, number) in enumerate(self._partitions):
            table[self._topics[topic], number] = index
        partition_indexes = table[topics, numbers]

        stops = np.array([self.ends.get(partition, starts[partition]) for partition in self._partitions])
        np.maximum.at(stops, partition_indexes, offsets + 1)
        spans = {at: range(starts[at], stop) for at, stop in zip(self._partitions, stops.tolist(), strict=True)}
        counts, lengths = np.bincount(topics), np.bincount(topics, values.bin.size().fill_null(0).to_numpy())
        sizes = {topic: (int(n), int(size)) for topic, n, size in zip(self._topics, counts, lengths, strict=False) if n}
        extent = Extent({partition: span for partition, span in spans.items() if span}, sizes)
        return Batch(context, extent, self._partitions, partition_indexes, offsets, times, values, self._messages)
