"""Writing one snapshot's reports over the stored ones: only those that differ, each restatement with its audit."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.pipeline.materialize import cells
from scorestream.pipeline.materialize.drafts import withdrawn
from scorestream.query.snapshot import Snapshot
from scorestream.storage import reports, restatements
from scorestream.storage.reports import WITHDRAWN, StoredReport, Subject
from scorestream.storage.restatements import Restatement

_BYTES_A_TURN = 32 << 20


class Overtaken(Exception):
    """Another materializer has written since the snapshot was taken, perhaps from a later one."""


@dataclass
class ScoreCounts:
    """Of scores. One that only became final, with the same value, is not counted."""

    inserts: int = 0
    updates: int = 0
    deletes: int = 0

    def add(self, changes: Sequence[cells.Change]) -> None:
        for _, before, after in changes:
            if before is False:
                self.inserts += 1
            elif after is False:
                self.deletes += 1
            else:
                self.updates += 1


class Writer:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._revision = reports.revision(snapshot.connection)
        self._reports: list[StoredReport] = []
        self._restatements: list[Restatement] = []
        self._bytes = 0
        self.counts: defaultdict[str, ScoreCounts] = defaultdict(ScoreCounts)  # by indicator

    def replace(
        self, subject: Subject, time: range, new: Mapping[int, StoredReport], cause: str, closed: range
    ) -> None:
        """Makes `new` the subject's reports in that time. `closed` is the time that was reported as closed before."""
        connection = self._snapshot.connection
        # Where there is nothing new, the time can be all of history, whose cells are not to be held at once.
        stored = reports.between(connection, subject, time.start, time.stop, cells=bool(new))
        gone = {at: withdrawn(old) for at, old in stored.items() if at not in new and old.status != WITHDRAWN}
        changed = {at: report for at, report in new.items() if at not in stored or _differ(stored[at], report)} | gone
        replaced = [stored[at] for at in changed if at in stored]
        for old in replaced if new else reports.whole(connection, replaced):
            self._restate(old, changed.pop(old.period_start), cause)
        for at in [at for at in changed if at in closed]:
            report = changed.pop(at)
            self._restate(withdrawn(report)._replace(final_at=self._snapshot.now), report, cause)
        self.counts[subject.indicator].inserts += sum(report.size for report in changed.values())
        self._add(changed.values())

    @contextmanager
    def turn(self) -> Iterator[tuple[sa.Connection, int]]:
        """A write transaction that holds the reports given so far, and its revision. Raises `Overtaken`."""
        with self._snapshot.reader.store.write() as connection:
            if reports.revision(connection) != self._revision:
                raise Overtaken
            self._revision = reports.next_revision(connection, self._snapshot.now)
            reports.put(connection, self._reports, self._revision)
            restatements.add(connection, self._restatements, self._revision)
            yield connection, self._revision
        self._reports, self._restatements, self._bytes = [], [], 0

    def _restate(self, old: StoredReport, new: StoredReport, cause: str) -> None:
        changes = cells.differences(old.cells, new.cells)
        self.counts[new.indicator].add(changes)
        if old.final_at is not None:
            new = StoredReport._make((*new[:-3], old.final_at, *new[-2:]))
            if changes or old.status != new.status:
                when = (self._snapshot.now, cause, self._snapshot.generation.fingerprint)
                what = (old.status, old.reason, new.status, cells.pack(changes))
                self._restatements.append(Restatement._make((*new[:5], 0, new.period, *when, *what)))
        self._add([new])

    def _add(self, new: Collection[StoredReport]) -> None:
        self._reports += new
        self._bytes += sum([len(report.cells) + 1_000 for report in new])
        if self._bytes > _BYTES_A_TURN:
            with self.turn():
                pass


def _differ(old: StoredReport, new: StoredReport) -> bool:
    # A withheld report reads the same before and after its period closes.
    return old.digest != new.digest or (old.final_at is None and new.final_at is not None)
