"""The publisher: makes the last message under each key of the scores topic equal to the stored report.

A checkpoint in the store says up to which offset and revision the two are known to agree. Any message after it is read
and compared, be it a stalled publisher's or one from before the store was restored, which restores the checkpoint too.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice, takewhile

import sqlalchemy as sa
from confluent_kafka import Message

from scorestream.clock import Clock
from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.reading import read_to_end
from scorestream.pipeline.materialize.sharing import filled
from scorestream.pipeline.publish import messages
from scorestream.pipeline.publish.checking import compare
from scorestream.pipeline.publish.messages import Stamp
from scorestream.pipeline.publish.sending import Outgoing, Sender
from scorestream.settings import Settings
from scorestream.storage import generations, publication, reports
from scorestream.storage.database import Store
from scorestream.storage.publication import Checkpoint, DueWithdrawal

SCORES = "scores"  # the role of the topic

_MESSAGES_AT_ONCE = 20_000

_Stamped = tuple[bytes | None, Stamp | None]  # a key, and the stamp unless it is a tombstone


class Publisher:
    """Any number may run at once. They send some reports twice, and the topic ends right."""

    def __init__(self, settings: Settings, store: Store, admin: Admin, clock: Clock) -> None:
        self._settings, self._store, self._admin, self._clock = settings, store, admin, clock
        self._sender, self._topic_id = Sender(settings, SCORES), ""
        self._partition = (self._sender.topic, 0)

    def step(self) -> int:
        """How many messages it took to make the topic equal to the store. They are acknowledged."""
        # The topic is read first: so whatever another publisher has sent is in the snapshot, or has been replaced.
        began, end = self._checkpoint()
        began, count = self._check(began, end)
        with self._store.read() as connection:
            revision, withdrawals = reports.revision(connection), self._withdrawable(connection)
            due = _reports(connection, began.revision) if began.revision < revision else iter(())
            count += self._sender.send(chain(due, _tombstones(withdrawals)))
        if count or withdrawals:
            # If the topic has grown by just these, there is no need to read them back.
            reached = end + count if self._end() == end + count else end
            with self._store.write() as connection:
                if _advance(connection, began, began._replace(next_offset=reached, revision=revision)):
                    publication.forget(connection, withdrawals)
        return count

    def close(self) -> None:
        self._sender.close()

    def _checkpoint(self) -> tuple[Checkpoint, int]:
        """With the topic's end. It begins anew if the topic is another, or has lost messages at either end."""
        with self._store.read() as connection:
            stored = publication.checkpoint(connection)
        topic = self._admin.ensure_own_topics([SCORES])[self._sender.topic]
        start, end = self._admin.start_offsets([self._partition])[self._partition], self._end()
        if not stored or stored[:3] != (self._sender.topic, topic.id, start) or end < stored.next_offset:
            stored, self._topic_id = Checkpoint(self._sender.topic, topic.id, start, start, 0), ""
            with self._store.write() as connection:
                publication.set_checkpoint(connection, stored)
        if topic.id != self._topic_id:  # a producer remembers its sequence in the old topic
            self._sender.close()
        self._topic_id = topic.id
        self._sender.connect()
        return stored, end

    def _check(self, began: Checkpoint, end: int) -> tuple[Checkpoint, int]:
        """Compares the messages up to `end`, some at a time. Gives the checkpoint, and the number of tombstones."""
        count = 0
        for some, reached in self._read(began.next_offset, end):
            with self._store.read() as connection:
                found = compare(connection, {key: stamp for key, stamp in some if key is not None})
            count += self._sender.send((key, None, ()) for key in found.foreign)
            with self._store.write() as connection:
                found.note(connection)
                # Kafka has compacted some away. One may have been the tombstone of a report that the store still has.
                if len(some) < reached - began.next_offset:
                    began = began._replace(revision=0)
                    publication.set_checkpoint(connection, began)
                _advance(connection, began, began._replace(next_offset=reached))
            began = began._replace(next_offset=reached)
        return began, count

    def _read(self, start: int, end: int) -> Iterator[tuple[list[_Stamped], int]]:
        """Successive messages, with the offset after them. Another publisher may go on writing past `end`."""
        if start == end:
            return
        offsets = {0: start}
        with closing(read_to_end(self._settings, "upkeep", self._sender.topic, offsets)) as found:
            wanted = takewhile(lambda message: (message.offset() or 0) < end, found)
            while start < end:
                some = [_stamped(message) for message in islice(wanted, _MESSAGES_AT_ONCE)]
                start = min(offsets[0], end) if len(some) == _MESSAGES_AT_ONCE else end
                yield some, start

    def _withdrawable(self, connection: sa.Connection) -> list[DueWithdrawal]:
        """A store that is still catching up may yet get the reports that it lacks, so those stay until it has."""
        if not (due := publication.due_withdrawals(connection)) or not (active := generations.active(connection)):
            return []
        indicators, progress, now = active[0].definitions.indicators, reports.progress(connection), self._clock()

        def is_awaited(name: str, start: int) -> bool:
            watermark = progress[name].watermark if name in progress else 0
            return name in indicators and (not watermark or watermark < start <= now)

        return [
            one
            for one in due
            if one.parts_left is not None or not is_awaited(one.withdrawal.indicator, one.withdrawal.period_start)
        ]

    def _end(self) -> int:
        return self._admin.end_offsets([self._partition])[self._partition]


def _reports(connection: sa.Connection, after: int) -> Iterator[Outgoing]:
    notes = reports.notes(connection)
    for report in filled(connection, reports.since(connection, after)):
        for key, value in messages.of(report, notes.get(report.indicator, ())):
            yield key, value, ()


def _tombstones(withdrawals: Iterable[DueWithdrawal]) -> Iterator[Outgoing]:
    for withdrawal, _, parts_left in withdrawals:
        if withdrawal.part >= (parts_left or 0):
            yield messages.key(withdrawal[:4], withdrawal.period_start, withdrawal.part), None, ()


def _stamped(message: Message) -> _Stamped:
    value = message.value()
    return message.key(), None if value is None else messages.stamp_of(value)


def _advance(connection: sa.Connection, began: Checkpoint, reached: Checkpoint) -> bool:
    """Another publisher may be further. False if the checkpoint has gone back since it `began`, as by a restore."""
    stored = publication.checkpoint(connection)
    if not stored or stored[:3] != began[:3] or any(map(int.__lt__, stored[3:], began[3:])):
        return False
    if reached.revision > reports.revision(connection):
        return False
    publication.set_checkpoint(connection, Checkpoint(*stored[:3], *map(max, stored[3:], reached[3:])))
    return True
