"""Reads some messages of a topic, and neither joins a group nor commits an offset."""

from contextlib import closing
from itertools import islice
from typing import cast

from confluent_kafka import OFFSET_BEGINNING

from scorestream.connectors.formats.batches import Headers
from scorestream.connectors.kafka.admin import Admin, KafkaAway
from scorestream.connectors.kafka.reading import read_to_end
from scorestream.features.starter.messages import Message
from scorestream.settings import Settings

MOST_MESSAGES = 10_000

_LATEST = 1_000


def first_messages(settings: Settings, topic: str) -> list[Message]:
    with Admin(settings) as admin:
        partitions = admin.describe([topic])[topic].partitions
    return _read(settings, topic, {number: OFFSET_BEGINNING for _, number in partitions})


def latest_messages(settings: Settings, topic: str) -> list[Message]:
    """About the last thousand, which show how the topic is written now."""
    with Admin(settings) as admin:
        partitions = admin.describe([topic])[topic].partitions
        starts, ends = admin.start_offsets(partitions), admin.end_offsets(partitions)
    share = _LATEST // len(partitions) + 1
    return _read(settings, topic, {one[1]: max(starts[one], ends[one] - share) for one in partitions})


def _read(settings: Settings, topic: str, offsets: dict[int, int]) -> list[Message]:
    messages: list[Message] = []
    try:
        with closing(read_to_end(settings, "intake", topic, offsets)) as found:
            for one in islice(found, MOST_MESSAGES):
                headers = cast(Headers | None, one.headers())
                messages.append(Message(one.value(), one.key(), headers, max(one.timestamp()[1], 1) * 1000))
    except KafkaAway:
        if not messages:  # otherwise the partitions that answered are sample enough
            raise
    return messages
