"""Reads from given offsets without joining a group: a topic to its end, or single messages to compare digests."""

import hashlib
import time
from collections.abc import Generator, Mapping
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from scorestream.connectors.kafka.admin import KafkaAway, Partition, explain
from scorestream.connectors.kafka.batch import Batch
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.settings import Settings


def _reader_config(settings: Settings, role: str) -> dict[str, Any]:
    return client_config(
        settings,
        group_id=settings.group(role),
        enable_partition_eof=True,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_wait_max_ms=20,
    )


def read_to_end(settings: Settings, role: str, topic: str, offsets: dict[int, int]) -> Generator[Message, None, None]:
    """The messages from `offsets` on, which has one for each partition and follows the reading.

    It raises `KafkaAway` after `broker_timeout` without a message. Close it to stop early.
    """
    with open_client(Consumer, _reader_config(settings, role)) as consumer:
        consumer.assign([TopicPartition(topic, *start) for start in offsets.items()])
        unread, heard = set(offsets), time.monotonic()
        while unread:
            if time.monotonic() > heard + settings.broker_timeout:
                raise KafkaAway(f"no answer from Kafka, reading topic '{topic}'")
            for message in consumer.consume(1_000, 0.05):
                partition, offset = message.partition() or 0, message.offset() or 0
                if (error := message.error()) is None:
                    offsets[partition] = offset + 1
                    yield message
                    heard = time.monotonic()
                elif error.code() == KafkaError._PARTITION_EOF:
                    offsets[partition] = offset  # past any markers of transactions
                    unread.discard(partition)
                elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
                    raise explain(error, f"read topic '{topic}'")


class MessageDigest(NamedTuple):
    """Tells whether a partition still holds a message that was read from it.

    A leader epoch would not do: a broker that is restored from a copy of its data uses the same epochs again.
    """

    offset: int
    digest: int  # of the message's time, key and value


def last_digests(batch: Batch[Any]) -> dict[Partition, MessageDigest]:
    """Of each partition's last message in the batch."""
    last = np.full(len(batch.partitions), -1)
    np.maximum.at(last, batch.partition_indexes, np.arange(len(batch.partition_indexes)))
    return {
        partition: _digest(int(batch.offsets[row]), int(batch.times[row]), batch.messages[row].key(), batch.values[row])
        for partition, row in zip(batch.partitions, last.tolist(), strict=True)
        if row >= 0
    }


def digests_at(settings: Settings, offsets: Mapping[Partition, int]) -> dict[Partition, MessageDigest]:
    """Of the messages that are at those offsets now. A partition that has none there is left out."""
    found, unread = {}, dict(offsets)
    with open_client(Consumer, _reader_config(settings, "intake")) as consumer:
        consumer.assign([TopicPartition(*partition, offset) for partition, offset in offsets.items()])
        heard = time.monotonic()
        while unread:
            if time.monotonic() > heard + settings.broker_timeout:
                raise KafkaAway(f"no answer from Kafka, reading topic '{min(unread)[0]}'")
            if (message := consumer.poll(0.05)) is None:
                continue
            partition, error = (message.topic() or "", message.partition() or 0), message.error()
            if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
                continue
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise explain(error, f"read topic '{partition[0]}'")
            if partition in unread:
                consumer.pause([TopicPartition(*partition)])
                offset, heard = unread.pop(partition), time.monotonic()
                if not error and message.offset() == offset:
                    found[partition] = _digest(offset, message.timestamp()[1], message.key(), message.value())
    return found


def _digest(offset: int, time: int, key: bytes | None, value: bytes | None) -> MessageDigest:
    content = b"%d %b %b" % (time, key or b"", value or b"")
    return MessageDigest(offset, int.from_bytes(hashlib.sha256(content).digest()[:7]))
