"""The publisher: makes the last message under each key of the scores topic equal to the stored report.

The store holds no mark of what was sent. The topic itself is that record, so neither can be restored, emptied or
written to by a stalled publisher without the difference being seen.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing

import sqlalchemy as sa

from scorestream.clock import MINUTE, Clock
from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.reading import read_to_end
from scorestream.pipeline.materialize.sharing import filled
from scorestream.pipeline.publish import messages
from scorestream.pipeline.publish.messages import Stamp
from scorestream.pipeline.publish.sending import Outgoing, Sender
from scorestream.settings import Settings
from scorestream.storage import generations, reports
from scorestream.storage.database import Store
from scorestream.storage.reports import StoredReport

SCORES = "scores"  # the role of the topic

_COMPARE_ALL_EVERY = 10 * MINUTE  # for a store that was restored under a running worker


class Publisher:
    """Any number may run at once. They send some reports twice, and the topic ends right."""

    def __init__(self, settings: Settings, store: Store, admin: Admin, clock: Clock) -> None:
        self._settings, self._store, self._admin, self._clock = settings, store, admin, clock
        self._sender = Sender(settings, SCORES)
        self._topic_id, self._offset = "", 0
        self._held: dict[bytes, Stamp] = {}  # by key, the topic's last message before that offset
        self._strays: set[bytes] = set()  # the keys that the store knows nothing of
        self._revision: int | None = None  # up to which the topic was found equal to the store
        self._firsts: dict[str, int] = {}  # when one moves, reports may have been dropped
        self._compared_at = 0

    def step(self) -> int:
        """How many messages it took to make the topic equal to the store. They are acknowledged."""
        # The topic is read first: so whatever another publisher has sent is in the snapshot, or has been replaced.
        self._follow()
        if self._clock() >= self._compared_at + _COMPARE_ALL_EVERY:
            self._revision = None
        if self._revision is None:
            self._outbid()
        after, self._revision = self._revision, None
        with self._store.read() as connection:
            revision = reports.revision(connection)
            firsts, self._firsts = self._firsts, {name: at.first for name, at in reports.progress(connection).items()}
            if after is None or revision < after or firsts != self._firsts:
                self._strays, self._compared_at = set(self._held), self._clock()
                due = self._differing(connection)
            else:
                due = reports.since(connection, after) if revision > after else iter(())
            sent: dict[bytes, Stamp | None] = {}
            count = self._sender.send(self._outgoing(connection, due, sent))
        # If the topic has grown by just these, there is no need to read them back.
        if count and self._end() == self._offset + count:
            self._offset += count
            self._hold(sent.items())
            self._revision = revision
        elif not count:
            self._revision = revision
        return count

    def close(self) -> None:
        self._sender.close()

    def _differing(self, connection: sa.Connection) -> Iterator[StoredReport]:
        if not self._held:
            return reports.since(connection, 0)
        due = []
        for head in reports.since(connection, 0, cells=False):
            keys = [*(messages.key(head, part) for part in range(head.parts)), *self._surplus(head)]
            self._strays.difference_update(keys)
            if [self._held.get(key) for key in keys] != [messages.stamp(head)] * head.parts:
                due.append(head)
        return reports.whole(connection, due)

    def _surplus(self, report: StoredReport) -> list[bytes]:
        """The keys of any further parts that the topic holds."""
        keys: list[bytes] = []
        while self._held and (key := messages.key(report, report.parts + len(keys))) in self._held:
            keys.append(key)
        return keys

    def _outgoing(
        self, connection: sa.Connection, due: Iterable[StoredReport], sent: dict[bytes, Stamp | None]
    ) -> Iterator[Outgoing]:
        notes = reports.notes(connection)
        for report in filled(connection, due):
            stamp = messages.stamp(report)
            for key, value in messages.of(report, notes.get(report.indicator, ())):
                sent[key] = stamp
                yield key, value, ()
            for key in self._surplus(report):
                sent[key] = None
                yield key, None, ()
        self._strays.difference_update(sent)
        for key in self._removable(connection):
            self._strays.remove(key)
            sent[key] = None
            yield key, None, ()

    def _removable(self, connection: sa.Connection) -> list[bytes]:
        """A store that is still catching up may yet get the reports that it lacks, so those stay until it has."""
        if not self._strays or not (active := generations.active(connection)):
            return []
        indicators, progress, now = active[0].definitions.indicators, reports.progress(connection), self._clock()

        def is_awaited(key: bytes) -> bool:
            parsed = messages.parse_key(key)
            if parsed is None or (name := parsed[0].indicator) not in indicators:
                return False
            return name not in progress or progress[name].watermark < parsed[1] <= now or not progress[name].watermark

        return [key for key in self._strays if not is_awaited(key)]

    def _outbid(self) -> None:
        """Raises the revision of each report for which the topic has a later one, as it has after a restore."""
        if not self._held:
            return
        with self._store.read() as connection:
            found = (
                (head, messages.revision_of(self._held.get(messages.key(head, 0), b"")))
                for head in reports.since(connection, 0, cells=False)
            )
            behind = [(head, theirs) for head, theirs in found if theirs > head.revision]
        if behind:
            with self._store.write() as connection:
                revision = reports.next_revision(connection, max(theirs for _, theirs in behind) + 1)
                for head, _ in behind:
                    reports.revise(connection, head.subject, head.period_start, head.period_start + 1, revision)

    def _hold(self, found: Iterable[tuple[bytes, Stamp | None]]) -> None:
        for key, stamp in found:
            if stamp is None:
                self._held.pop(key, None)
            else:
                self._held[key] = stamp

    def _end(self) -> int:
        partition = (self._sender.topic, 0)
        return self._admin.end_offsets([partition])[partition]

    def _follow(self) -> None:
        topic = self._admin.ensure_own_topics([SCORES])[self._sender.topic]
        end = self._end()
        if topic.id != self._topic_id or end < self._offset:
            self._topic_id, self._offset, self._held, self._revision = topic.id, 0, {}, None
            self._sender.close()
        self._sender.connect()
        if self._offset < end:
            self._revision = None
            self._read(end)

    def _read(self, end: int) -> None:
        offsets = {0: self._offset}
        with closing(read_to_end(self._settings, "upkeep", self._sender.topic, offsets)) as found:
            for message in found:
                if (key := message.key()) is not None:
                    value = message.value()
                    self._hold([(key, None if value is None else messages.stamp_of(value))])
                self._offset = offsets[0]
                if self._offset >= end:  # another publisher may go on writing
                    return
        self._offset = offsets[0]
