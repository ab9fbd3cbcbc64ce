"""Finds messages that expired unread or were truncated from their partition, and goes on without them on request."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import sqlalchemy as sa
from confluent_kafka.admin import ConfigResource  # type: ignore[attr-defined]

from scorestream.connectors.kafka.admin import AccessDenied, Admin, Partition, TopicInfo, TopicMissing
from scorestream.connectors.kafka.reading import MessageDigest, digests_at
from scorestream.errors import ScorestreamError
from scorestream.settings import Settings
from scorestream.storage import inputs, streams
from scorestream.storage.database import Store
from scorestream.storage.inputs import Position

log = logging.getLogger(__name__)

Held = dict[tuple[str, int | None], Position]


@dataclass(frozen=True)
class TopicExtent:
    """What some topics hold."""

    topics: dict[str, TopicInfo]
    starts: dict[Partition, int]
    ends: dict[Partition, int]

    @classmethod
    def of(cls, admin: Admin, names: Iterable[str]) -> "TopicExtent":
        topics = admin.describe(names)
        partitions = [partition for topic in topics.values() for partition in topic.partitions]
        return cls(topics, admin.start_offsets(partitions), admin.end_offsets(partitions))

    def losses(self, held: Held, truncated: Mapping[int, str]) -> dict[Partition, str]:
        """Why stored offsets cannot be read on from, given the inputs that are truncated."""
        found = {}
        for partition, start in self.starts.items():
            if at := held.get(partition):
                name = partition[0]
                if at.input.topic_id != self.topics[name].id:
                    found[partition] = f"topic '{name}' was deleted and created again"
                elif at.input.id in truncated:
                    found[partition] = truncated[at.input.id]
                elif at.next_offset < start:
                    offsets = f"offsets {at.next_offset} to {start - 1}"
                    found[partition] = f"{offsets} of {_named(partition)} expired before they were read"
        return found

    def shortened(self, before: Held) -> dict[int, str]:
        """By input, those that end before what was read. `before` is from before Kafka was asked."""
        return {
            at.input.id: f"{_named(key)} was read to offset {at.next_offset} but now ends at {self.ends[key]}"
            for key, at in self._still_there(before).items()
            if at.next_offset > self.ends[key]
        }

    def truncated(self, admin: Admin, before: Held) -> dict[int, str]:
        """Those that are `shortened`, and those that have grown again since: their last message read is not there."""
        digests = {
            partition: MessageDigest(at.last_offset, at.last_digest)
            for partition, at in self._still_there(before).items()
            if at.last_offset is not None and at.last_digest is not None
            if self.starts[partition] <= at.last_offset < self.ends[partition]
        }
        found = digests_at(admin.settings, {at: digest.offset for at, digest in digests.items()}) if digests else {}
        changed = [partition for partition, digest in found.items() if digest != digests[partition]]
        if gone := digests.keys() - found.keys():
            # Compaction may have taken the message, and so may retention since the extent was asked for.
            starts, compacts = admin.start_offsets(gone), compaction(admin, {name for name, _ in gone})
            changed += [at for at in gone if starts[at] <= digests[at].offset and compacts.get(at[0]) is False]
        reason = "{} was truncated: the message that was read at offset {} is no longer there"
        regrown = {before[at].input.id: reason.format(_named(at), digests[at].offset) for at in changed}
        return regrown | self.shortened(before)

    def _still_there(self, held: Held) -> dict[Partition, Position]:
        return {at: held[at] for at in self.ends if at in held and held[at].input.topic_id == self.topics[at[0]].id}


def held_by(connection: sa.Connection, stream: int | None) -> Held:
    newest = inputs.newest_inputs(inputs.positions_of(connection, [stream or 0]))
    return {(at.input.name, at.input.partition): at for at in newest}


def stop(connection: sa.Connection, stream: streams.Stream, reasons: Iterable[str]) -> None:
    if not stream.lost:
        stopped = _in_words(reasons)
        streams.update(connection, stream.id, stopped=stopped, lost=True)
        log.error("%s", replace(stream, stopped=stopped, lost=True).blocked_reason)


def check_truncation(
    store: Store, settings: Settings, numbers: Iterable[int], partitions: Collection[Partition]
) -> bool:
    """Stops those of the streams for which one of the partitions is truncated. True if there is none."""
    with store.read() as connection:
        begun = {
            number: {key: at for key, at in held_by(connection, number).items() if key in partitions and at.next_offset}
            for number in numbers
        }
    if not any(begun.values()):
        return True
    truncations: defaultdict[int, dict[int, str]] = defaultdict(dict)
    with Admin(settings) as admin:
        for number, held in begun.items():
            for name in {name for name, _ in held}:
                with suppress(
                    TopicMissing, AccessDenied
                ):  # nothing can be read then, and the watermark check reports it
                    if truncated := TopicExtent.of(admin, [name]).truncated(admin, held):
                        truncations[number] |= truncated
    for number, truncated in truncations.items():
        with store.write() as connection:
            read = {at.input.id for at in held_by(connection, number).values()}  # it may have been resumed meanwhile
            if (current := streams.find(connection, number)) and read >= truncated.keys():
                stop(connection, current, truncated.values())
    return not truncations


def go_on_without(store: Store, admin: Admin, stream: streams.Stream, topics: Iterable[str], now: int) -> None:
    """Moves the stream to the first offset that each affected partition still holds, and notes the loss for good."""
    # Until it settles, a replay is also stopped by what its parent has lost.
    numbers = [stream.id] if stream.settled or not stream.parent else [stream.parent, stream.id]
    with store.read() as connection:
        before = {number: held_by(connection, number) for number in numbers}
    extent = TopicExtent.of(admin, topics)
    truncations = {number: extent.truncated(admin, held) for number, held in before.items()}
    with store.write() as connection:
        for number, truncated in truncations.items():
            held = held_by(connection, number)
            losses = extent.losses(held, truncated)
            for name, partition in losses:
                known, topic_id = held[name, partition].input, extent.topics[name].id
                if known.topic_id != topic_id or known.id in truncated:
                    after = known.id if known.id in truncated else 0
                    known = inputs.register_partition(connection, name, topic_id, partition, now, after)
                edges = {"next_offset": extent.starts[name, partition], "end_offset": extent.ends[name, partition]}
                inputs.put(connection, number, {known.id: edges})
            if losses:
                streams.add_notes(connection, number, [f"scores may be incomplete: {_in_words(losses.values())}"])
        streams.update(connection, stream.id, stopped=None, lost=False, resumed_at=now)


def compaction(admin: Admin, topics: Iterable[str]) -> dict[str, bool]:
    """Whether each topic is compacted. One whose settings may not be read is left out."""
    resources = [ConfigResource("topic", name) for name in topics]
    answers = admin.ask(
        lambda seconds: admin.client.describe_configs(resources, request_timeout=seconds),
        lambda resource: f"read the settings of topic '{resource.name}'",
    )
    return {
        resource.name: "compact" in settings["cleanup.policy"].value
        for resource, settings in answers.items()
        if not isinstance(settings, ScorestreamError)
    }


def _in_words(reasons: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(reasons))


def _named(partition: Partition) -> str:
    return "topic '{}' partition {}".format(*partition)
