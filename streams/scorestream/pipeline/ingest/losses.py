"""Finds messages that expired unread or were truncated from their partition, and goes on without them on request."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import sqlalchemy as sa

from scorestream.cluster_names import name_and_cluster, qualified
from scorestream.connectors.kafka.admin import AccessDenied, Admin, Partition, TopicInfo, TopicMissing
from scorestream.connectors.kafka.reading import MessageDigest, digests_at
from scorestream.settings import Settings
from scorestream.storage import inputs, streams
from scorestream.storage.database import Store
from scorestream.storage.inputs import Position

log = logging.getLogger(__name__)

Held = dict[Partition, Position]  # on one cluster


@dataclass(frozen=True)
class TopicExtent:
    """What some topics of one cluster hold."""

    cluster: str
    topics: dict[str, TopicInfo]
    starts: dict[Partition, int]
    ends: dict[Partition, int]

    @classmethod
    def of(cls, admin: Admin, names: Iterable[str]) -> "TopicExtent":
        topics = admin.describe(names)
        partitions = [partition for topic in topics.values() for partition in topic.partitions]
        return cls(admin.settings.cluster, topics, admin.start_offsets(partitions), admin.end_offsets(partitions))

    def losses(self, held: Held, truncated: Mapping[int, str]) -> dict[Partition, str]:
        """Why stored offsets cannot be read on from, given the inputs that are truncated."""
        found = {}
        for partition, start in self.starts.items():
            if at := held.get(partition):
                name = partition[0]
                if at.input.topic_id != self.topics[name].id:
                    found[partition] = f"topic '{qualified(name, self.cluster)}' was deleted and created again"
                elif at.input.id in truncated:
                    found[partition] = truncated[at.input.id]
                elif at.next_offset < start:
                    offsets = f"offsets {at.next_offset} to {start - 1}"
                    found[partition] = f"{offsets} of {self._named(partition)} expired before they were read"
        return found

    def shortened(self, before: Held) -> dict[int, str]:
        """By input, those that end before what was read. `before` is from before Kafka was asked."""
        return {
            at.input.id: f"{self._named(key)} was read to offset {at.next_offset} but now ends at {self.ends[key]}"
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
            starts, compacts = admin.start_offsets(gone), admin.compaction({name for name, _ in gone})
            changed += [at for at in gone if starts[at] <= digests[at].offset and compacts.get(at[0]) is False]
        reason = "{} was truncated: the message that was read at offset {} is no longer there"
        regrown = {before[at].input.id: reason.format(self._named(at), digests[at].offset) for at in changed}
        return regrown | self.shortened(before)

    def _still_there(self, held: Held) -> dict[Partition, Position]:
        return {at: held[at] for at in self.ends if at in held and held[at].input.topic_id == self.topics[at[0]].id}

    def _named(self, partition: Partition) -> str:
        return f"topic '{qualified(partition[0], self.cluster)}' partition {partition[1]}"


def held_by(connection: sa.Connection, stream: int | None, cluster: str) -> Held:
    newest = inputs.newest_inputs(inputs.positions_of(connection, [stream or 0]))
    placed = ((*name_and_cluster(at.input.name), at) for at in newest)
    return {(topic, at.input.partition or 0): at for topic, where, at in placed if where == cluster}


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
        every = {number: held_by(connection, number, settings.cluster) for number in numbers}
    begun = {
        number: {key: at for key, at in held.items() if key in partitions and at.next_offset}
        for number, held in every.items()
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
            # It may have been resumed meanwhile.
            read = {at.input.id for at in held_by(connection, number, settings.cluster).values()}
            if (current := streams.find(connection, number)) and read >= truncated.keys():
                stop(connection, current, truncated.values())
    return not truncations


def go_on_without(store: Store, admin: Admin, stream: streams.Stream, topics: Iterable[str], now: int) -> None:
    """Moves the stream to the first offset that each affected partition of one cluster still holds.

    It notes the loss for good, and leaves the stream stopped.
    """
    # Until it settles, a replay is also stopped by what its parent has lost.
    numbers = [stream.id] if stream.settled or not stream.parent else [stream.parent, stream.id]
    with store.read() as connection:
        before = {number: held_by(connection, number, admin.settings.cluster) for number in numbers}
    extent = TopicExtent.of(admin, topics)
    truncations = {number: extent.truncated(admin, held) for number, held in before.items()}
    with store.write() as connection:
        for number, truncated in truncations.items():
            held = held_by(connection, number, extent.cluster)
            losses = extent.losses(held, truncated)
            for name, partition in losses:
                known, topic_id = held[name, partition].input, extent.topics[name].id
                if known.topic_id != topic_id or known.id in truncated:
                    after = known.id if known.id in truncated else 0
                    known = inputs.register_partition(connection, known.name, topic_id, partition, now, after)
                edges = {"next_offset": extent.starts[name, partition], "end_offset": extent.ends[name, partition]}
                inputs.put(connection, number, {known.id: edges})
            if losses:
                streams.add_notes(connection, number, [f"scores may be incomplete: {_in_words(losses.values())}"])


def _in_words(reasons: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(reasons))
