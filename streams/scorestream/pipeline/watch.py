"""Watches the record topics: finds new partitions and lost messages, and notes how far in time each stream is read.

A look notes the time and then asks for the end offsets. Once a stream's stored offsets have passed those, it holds
all input from before that time. That is true of an idle stream at once, and of one with a backlog not until later.
"""

import logging
from collections import defaultdict, deque
from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.clock import SECOND, Clock
from scorestream.errors import ScorestreamError
from scorestream.kafka.admin import AccessDenied, Admin, Partition, TopicInfo, TopicMissing
from scorestream.pipeline.topic_intake import newest_logs
from scorestream.store import generations, logs, streams
from scorestream.store.database import Store
from scorestream.store.streams import Stream

log = logging.getLogger(__name__)

LOOK_EVERY = 5 * SECOND


@dataclass(frozen=True)
class _Look:
    at: int
    ends: dict[int, int]  # by log


class Watch:
    def __init__(self, store: Store, admin: Admin, clock: Clock) -> None:
        self._store, self._admin, self._clock = store, admin, clock
        self._looked: dict[int, int] = {}
        self._unmet: defaultdict[int, deque[_Look]] = defaultdict(deque)
        self.problems: dict[str, ScorestreamError] = {}  # by table: a topic is missing, or may not be read

    def step(self) -> bool:
        """True if a stream is now read further."""
        with self._store.read() as connection:
            active, every = generations.active(connection), streams.every(connection)
        topics = {n: g.definitions.tables[table].topics for g in active for table, n in g.streams.items()}
        self._unmet = defaultdict(deque, {n: looks for n, looks in self._unmet.items() if n in topics})
        for number, names in topics.items():
            stream, now = every[number], self._clock()
            due = abs(now - self._looked.get(number, -LOOK_EVERY)) >= LOOK_EVERY
            if names and due and (stream.settled or stream.replay):
                try:
                    self._look(stream, names, now)
                    self.problems.pop(stream.table_name, None)
                except (TopicMissing, AccessDenied) as problem:  # the other tables go on
                    self.problems[stream.table_name] = problem
                self._looked[number] = now
        return self._mark_read()

    def _look(self, stream: Stream, names: tuple[str, ...], now: int) -> None:
        with self._store.read() as connection:
            before = logs.offsets(connection, stream.id)
        topics = self._admin.describe(names)
        partitions = [partition for topic in topics.values() for partition in topic.partitions]
        starts, ends = self._admin.start_offsets(partitions), self._admin.end_offsets(partitions)
        if stream.replay_since is not None and not before:
            starts = self._admin.offsets_at(partitions, stream.replay_since)

        with self._store.write() as connection:
            current = streams.find(connection, stream.id)
            if current is None:
                return
            held = {
                (at.log.name, at.log.partition): at for at in newest_logs(logs.positions_of(connection, [stream.id]))
            }
            if loss := current.settled and _loss(held, before, topics, starts, ends):
                if not current.stopped:
                    log.error("Table '%s' is stopped: %s", stream.table_name, loss)
                    streams.update(connection, stream.id, stopped=loss)
                return
            rows = {}
            for partition in partitions:
                name, number = partition
                at = held.get(partition)
                if at is None or at.log.topic_id != topics[name].id:
                    known, offset = _new_log(connection, stream, topics[name], number, starts[partition], now), 0
                else:
                    known, offset = at.log.id, at.next_offset
                rows[known] = {"next_offset": max(offset, starts[partition]), "end_offset": ends[partition]}
            logs.put(connection, stream.id, rows)
        self._unmet[stream.id].append(_Look(now, {number: row["end_offset"] for number, row in rows.items()}))
        if len(self._unmet[stream.id]) > 1_000:
            del self._unmet[stream.id][-2]

    def _mark_read(self) -> bool:
        reached = {}
        with self._store.read() as connection:
            for number, looks in self._unmet.items():
                offsets = logs.offsets(connection, number) if looks else {}
                while looks and all(offsets.get(log, 0) >= end for log, end in looks[0].ends.items()):
                    reached[number] = looks.popleft().at
        if reached:
            with self._store.write() as connection:
                for number, until in reached.items():
                    streams.mark_read(connection, number, until)
        return bool(reached)


def _new_log(connection: sa.Connection, stream: Stream, topic: TopicInfo, number: int, start: int, now: int) -> int:
    if start and not stream.parent:
        log.warning(
            "Offsets 0 to %d of topic '%s' partition %d had expired before they were read, so earlier scores of table "
            "'%s' may be incomplete; its complete_from marks them",
            *(start - 1, topic.name, number, stream.table_name),
        )
    return logs.register_partition(connection, topic.name, topic.id, number, now).id


def _loss(
    held: dict[tuple[str, int | None], logs.Position],
    before: dict[int, int],
    topics: dict[str, TopicInfo],
    starts: dict[Partition, int],
    ends: dict[Partition, int],
) -> str | None:
    """Why the stored offsets cannot be read on from. `before` has them as they were before Kafka was asked."""
    for partition, start in starts.items():
        if at := held.get(partition):
            name, place = partition[0], "topic '{}' partition {}".format(*partition)
            if at.log.topic_id != topics[name].id:
                return f"topic '{name}' was deleted and created again"
            if at.next_offset < start:
                return f"offsets {at.next_offset} to {start - 1} of {place} expired before they were read"
            if before.get(at.log.id, 0) > ends[partition]:
                return f"{place} was read to offset {before[at.log.id]} but now ends at {ends[partition]}"
    return None
