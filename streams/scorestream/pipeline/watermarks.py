"""Watermarks: how far in time each stream has read its topics. Checking them also finds new partitions and losses.

A check notes the time and then asks for the end offsets. Once a stream's stored offsets have passed those, it holds
all input from before that time. That is true of an idle stream at once, and of one with a backlog not until later.
A check counts only if every one of the table's clusters has answered it.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.clock import SECOND, Clock
from scorestream.cluster_names import DEFAULT, qualified
from scorestream.connectors.kafka.admin import AccessDenied, Admin, KafkaAway, Partition, TopicMissing
from scorestream.connectors.kafka.clusters import Admins, ClusterUnknown
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.table import Table
from scorestream.pipeline.ingest.losses import TopicExtent, held_by, stop
from scorestream.storage import generations, inputs, pulls, streams
from scorestream.storage.database import Store
from scorestream.storage.streams import Stream

log = logging.getLogger(__name__)

CHECK_EVERY = 5 * SECOND


@dataclass(frozen=True)
class _Pending:
    """A time that becomes the watermark once these end offsets are stored."""

    at: int
    ends: dict[int, int]  # by input
    pulled_until: int  # how far the table's pull had got before those offsets were asked for
    topics: Collection[str]  # the table's at that time


class Watermarks:
    """With `replaying`, it checks only the streams that a recollection reads again."""

    def __init__(self, store: Store, admins: Admins, clock: Clock, *, replaying: bool = False) -> None:
        self._store, self._admins, self._clock, self._replaying = store, admins, clock, replaying
        self._checked_at: dict[int, tuple[int, int]] = {}  # by stream: when, and its `resumed_at` then
        self._unmet: defaultdict[int, deque[_Pending]] = defaultdict(deque)
        self._checked: set[tuple[int, str]] = set()  # the streams and clusters whose last messages it has looked for
        self.problems: dict[str, ScorestreamError] = {}  # by table: why one of its topics cannot be read

    @property
    def awaits_offsets(self) -> bool:
        """Whether a batch that is stored may advance a watermark. Any thread may ask."""
        return any(self._unmet.copy().values())

    def step(self) -> bool:
        """True if a watermark has advanced. A named cluster that is away is only a problem of its tables."""
        with self._store.read() as connection:
            active, every = generations.active(connection), streams.every(connection)
            begun = {n for n in every if not self._replaying or inputs.reads_topics(connection, n)}
        passed_over = active[0].streams.values() if self._replaying else ()
        tables = {
            number: spec
            for generation in active
            for table, number in generation.streams.items()
            if (spec := generation.definitions.tables[table]).topics and number not in passed_over
            if every[number].replay or (every[number].settled and number in begun)
        }
        # A check says nothing of a topic that the table has been given since.
        for number, waiting in list(self._unmet.items()):
            if number not in tables or (waiting and waiting[0].topics != tables[number].qualified_topics):
                del self._unmet[number]
        now = self._clock()
        # All share one time, so that a replay can come to be read exactly as far as the stream that it replaces.
        away: dict[str, KafkaAway] = {}
        if any(self._is_due(every[number], now) for number in tables):
            for number, spec in tables.items():
                self._check_table(every[number], spec, now, away)
        advanced = self._advance()
        if DEFAULT in away:
            self._checked_at.clear()
            raise away[DEFAULT]
        return advanced

    def _is_due(self, stream: Stream, now: int) -> bool:
        at, resumed_at = self._checked_at.get(stream.id, (-CHECK_EVERY, 0))
        return abs(now - at) >= CHECK_EVERY or resumed_at != stream.resumed_at

    def _check_table(self, stream: Stream, table: Table, now: int, away: dict[str, KafkaAway]) -> None:
        """A cluster that cannot be read holds back the watermark, but no other cluster or table.

        `away` has those that have not answered in this step, so that each is waited for once.
        """
        with self._store.read() as connection:
            pull = pulls.every(connection).get(stream.table_name)
        ends: dict[str, dict[int, int]] = {}  # of the clusters that can be read
        errors: dict[str, ScorestreamError] = {}  # by the words that readers of scores see, which have no address
        for cluster in table.clusters:
            try:
                if cluster not in away and (found := self._check(stream, self._admins[cluster], table.topics, now)):
                    ends[cluster] = found
            except KafkaAway as error:
                away[cluster] = error
            except (TopicMissing, AccessDenied, ClusterUnknown) as error:
                errors[str(error)] = error
            if cluster in away and cluster != DEFAULT:
                errors[f"cluster '{cluster}' does not answer"] = away[cluster]
        if errors:
            self.problems[stream.table_name] = next(iter(errors.values()))
        else:
            self.problems.pop(stream.table_name, None)
        problem = "; ".join(errors) + (f", though reading goes on from {', '.join(ends)}" if errors and ends else "")
        if problem != (stream.problem or ""):
            with self._store.write() as connection:
                streams.update(connection, stream.id, problem=problem or None)
        self._checked_at[stream.id] = (now, stream.resumed_at)
        if len(ends) == len(table.clusters):
            all_ends = {number: end for some in ends.values() for number, end in some.items()}
            self._unmet[stream.id].append(_Pending(now, all_ends, pull.until if pull else 0, table.qualified_topics))
            if len(self._unmet[stream.id]) > 1_000:
                del self._unmet[stream.id][-2]

    def _check(self, stream: Stream, admin: Admin, names: tuple[str, ...], now: int) -> dict[int, int] | None:
        """The end of each input on one cluster. None if the stream has lost messages, or has changed meanwhile."""
        # Until it settles, a replay leaves to its parent what it cannot read. So only the parent can have lost any.
        judged, cluster = stream.id if stream.settled else stream.parent, admin.settings.cluster
        with self._store.read() as connection:
            before, held = held_by(connection, judged, cluster), held_by(connection, stream.id, cluster)
        extent = TopicExtent.of(admin, names)
        # Intake checks for truncation too, but by then a partition that has grown back would have counted as read.
        checked = (stream.id, cluster) in self._checked
        truncated = extent.shortened(before) if checked else extent.truncated(admin, before)
        notes = [
            f"topic '{admin.named(name)}' is compacted, "
            "so periods before it was first read rest on the versions that were left"
            for name, compacted in admin.compaction(name for name in names if (name, 0) not in held).items()
            if compacted
        ]
        since = stream.replay_since if not held else None
        skips = {} if since is None else admin.offsets_at(extent.starts, since)

        with self._store.write() as connection:
            current = streams.find(connection, stream.id)
            if current is None or (current.settled, current.resumed_at) != (stream.settled, stream.resumed_at):
                return None
            self._checked.add((stream.id, cluster))
            if (losses := extent.losses(held_by(connection, judged, cluster), truncated)) or current.lost:
                stop(connection, current, losses.values())
                return None
            ends = _store_positions(connection, current, extent, skips, notes, now)
            for note in notes:
                log.warning("Table '%s': %s", stream.table_name, note)
            streams.add_notes(connection, stream.id, notes)
        return ends

    def _advance(self) -> bool:
        reached = {}
        with self._store.read() as connection:
            for number, waiting in self._unmet.items():
                offsets = inputs.offsets(connection, number) if waiting else {}
                # An early check may never be met, if its topic has been created again since.
                if met := [
                    pending for pending in waiting if all(offsets.get(n, 0) >= end for n, end in pending.ends.items())
                ]:
                    reached[number] = met[-1]
                    while waiting.popleft() is not met[-1]:
                        pass
        if reached:
            with self._store.write() as connection:
                for number, pending in reached.items():
                    streams.advance_watermark(connection, number, pending.at)
                    streams.advance_pulled(connection, number, pending.pulled_until)
        return bool(reached)


def _store_positions(
    connection: sa.Connection,
    stream: Stream,
    extent: TopicExtent,
    skips: dict[Partition, int],
    notes: list[str],
    now: int,
) -> dict[int, int]:
    """Gives the stream a position in every partition, and adds to `notes`. The result is each input's end."""
    held, inherited = (held_by(connection, number, extent.cluster) for number in (stream.id, stream.parent))
    rows, expired = {}, []
    for (name, number), start in extent.starts.items():
        at, parents = held.get((name, number)), inherited.get((name, number))
        topic, topic_id = qualified(name, extent.cluster), extent.topics[name].id
        # A replay reads the input that its parent does, which is another one once a truncation has been resumed.
        followed = (at,) if at and stream.settled else (at, parents)
        same = [one.input.id for one in followed if one and one.input.topic_id == topic_id]
        known = max(same) if same else inputs.register_partition(connection, topic, topic_id, number, now).id
        if at and at.input.id == known:
            offset = at.next_offset
        else:
            # A replay from a time must not skip what its parent has not read either.
            offset = min(skips.get((name, number), 0), parents.next_offset if parents else 0)
            if start and not parents:
                expired.append(f"offsets 0 to {start - 1} of topic '{topic}' partition {number}")
        rows[known] = {"next_offset": max(offset, start), "end_offset": extent.ends[name, number]}
    if expired:
        notes.append(f"{', '.join(expired)} had expired before they were read; complete_from marks earlier scores")
    inputs.put(connection, stream.id, rows)
    return {known: row["end_offset"] for known, row in rows.items()}
