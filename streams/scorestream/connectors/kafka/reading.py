"""Reading a topic to its end, without joining a group or committing an offset."""

import time
from collections.abc import Generator
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from scorestream.connectors.kafka.admin import KafkaAway, explain
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.settings import Settings


def reader_config(settings: Settings, role: str) -> dict[str, Any]:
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
    with open_client(Consumer, reader_config(settings, role)) as consumer:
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
