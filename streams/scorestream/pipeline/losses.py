"""Messages that are gone before they were read: telling that they are, and going on without them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sqlalchemy as sa
from confluent_kafka.admin import ConfigResource  # type: ignore[attr-defined]

from scorestream.errors import ScorestreamError
from scorestream.kafka.admin import Admin, Partition, TopicInfo
from scorestream.pipeline.topic_intake import newest_logs
from scorestream.store import logs, streams
from scorestream.store.database import Store
from scorestream.store.logs import Position

Held = dict[tuple[str, int | None], Position]


@dataclass(frozen=True)
class Extent:
    """What some topics hold."""

    topics: dict[str, TopicInfo]
    starts: dict[Partition, int]
    ends: dict[Partition, int]

    @classmethod
    def of(cls, admin: Admin, names: Iterable[str]) -> "Extent":
        topics = admin.describe(names)
        partitions = [partition for topic in topics.values() for partition in topic.partitions]
        return cls(topics, admin.start_offsets(partitions), admin.end_offsets(partitions))

    def losses(self, held: Held, before: Mapping[int, int]) -> dict[Partition, str]:
        """Why stored offsets cannot be read on from. `before` has them as they were before Kafka was asked."""
        found = {}
        for partition, start in self.starts.items():
            if at := held.get(partition):
                name, place, end = partition[0], "topic '{}' partition {}".format(*partition), self.ends[partition]
                if at.log.topic_id != self.topics[name].id:
                    found[partition] = f"topic '{name}' was deleted and created again"
                elif at.next_offset < start:
                    found[partition] = (
                        f"offsets {at.next_offset} to {start - 1} of {place} expired before they were read"
                    )
                elif before.get(at.log.id, 0) > end:
                    found[partition] = f"{place} was read to offset {before[at.log.id]} but now ends at {end}"
        return found


def held_by(connection: sa.Connection, stream: int | None) -> Held:
    return {(at.log.name, at.log.partition): at for at in newest_logs(logs.positions_of(connection, [stream or 0]))}


def in_words(losses: Mapping[Partition, str]) -> str:
    return "; ".join(dict.fromkeys(losses.values()))


def go_on_without(store: Store, admin: Admin, stream: streams.Stream, topics: Iterable[str], now: int) -> None:
    """Moves the stream to the first offset that each affected partition still holds, and notes the loss for good."""
    extent = Extent.of(admin, topics)
    with store.write() as connection:
        losses = extent.losses(held_by(connection, stream.id), logs.offsets(connection, stream.id))
        for name, number in losses:
            log = logs.register_partition(connection, name, extent.topics[name].id, number, now)
            edges = {"next_offset": extent.starts[name, number], "end_offset": extent.ends[name, number]}
            logs.put(connection, stream.id, {log.id: edges})
        if losses:
            streams.add_notes(connection, stream.id, [f"scores may be incomplete: {in_words(losses)}"])
        streams.update(connection, stream.id, stopped=None, lost=False, resumed_at=now)


def compacted(admin: Admin, topics: Iterable[str]) -> list[str]:
    """A topic whose settings may not be read is taken not to be."""
    resources = [ConfigResource("topic", name) for name in topics]
    answers = admin.ask(
        lambda seconds: admin.client.describe_configs(resources, request_timeout=seconds),
        lambda resource: f"read the settings of topic '{resource.name}'",
    )
    return [
        resource.name
        for resource, settings in answers.items()
        if not isinstance(settings, ScorestreamError) and "compact" in settings["cleanup.policy"].value
    ]
