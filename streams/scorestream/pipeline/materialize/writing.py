"""Writing one snapshot's reports over the stored ones: only those that differ, each restatement with its audit."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.pipeline.materialize import cells, sharing
from scorestream.pipeline.materialize.drafts import withdrawn
from scorestream.query.closed.past import moment_of
from scorestream.query.snapshot import Snapshot
from scorestream.storage import moments, publication, reports, restatements, shared_cells
from scorestream.storage.publication import Withdrawal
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
        self._withdrawals: list[Withdrawal] = []
        self._bytes = 0
        self._large: set[Subject] = set()  # those whose reports may share cells
        self.counts: defaultdict[str, ScoreCounts] = defaultdict(ScoreCounts)  # by indicator

    def replace(
        self, subject: Subject, time: range, new: Mapping[int, StoredReport], cause: str, closed: range
    ) -> None:
        """Makes `new` the subject's reports in that time. `closed` is the time that was reported as final before."""
        connection = self._snapshot.connection
        # Where there is nothing new, the time can be all of history, whose cells are not to be held at once.
        stored = reports.between(connection, subject, time.start, time.stop, cells=bool(new))
        gone = {at: withdrawn(old) for at, old in stored.items() if at not in new and old.status != WITHDRAWN}
        changed = {at: report for at, report in new.items() if at not in stored or _differ(stored[at], report)} | gone
        replaced = [stored[at] for at in changed if at in stored]
        ended = (report for report in changed.values() if report.period_end <= self._snapshot.now)
        if any(report.size >= sharing.LARGE for report in ended) or any(
            old.is_shared if new else old.size >= sharing.LARGE for old in replaced
        ):
            self._large.add(subject)
        for old in sharing.filled(connection, replaced if new else reports.whole(connection, replaced)):
            self._restate(old, changed.pop(old.period_start), cause)
        for at in [at for at in changed if at in closed]:
            report = changed.pop(at)
            self._restate(withdrawn(report)._replace(final_at=self._snapshot.now), report, cause)
        self.counts[subject.indicator].inserts += sum(report.size for report in changed.values())
        self._add(changed.values())

    @contextmanager
    def turn(self) -> Iterator[tuple[sa.Connection, int]]:
        """A write transaction that holds the reports given so far, and its revision. Raises `Overtaken`."""
        large = self._rearranged()
        written = [report for report in self._reports if report[:4] not in large]
        written += [report for one in large.values() for report in one.reports]
        audited, shared_changes = sharing.with_shared_changes(self._restatements)
        moment = moment_of(self._snapshot) if any(report.final_at is not None for report in self._reports) else None
        with self._snapshot.reader.store.write() as connection:
            if reports.revision(connection) != self._revision:
                raise Overtaken
            self._revision = reports.next_revision(connection, self._snapshot.now)
            reports.put(connection, written, self._revision)
            for subject, one in large.items():
                shared_cells.replace(connection, subject, one.gone, one.new)
            restatements.add(connection, audited, shared_changes, self._revision)
            publication.withdraw(connection, self._withdrawals, self._revision)
            if moment:
                moments.add(connection, self._revision, self._snapshot.now, moment)
            yield connection, self._revision
        self._reports, self._restatements, self._withdrawals, self._bytes = [], [], [], 0

    def _rearranged(self) -> dict[Subject, sharing.Rearranged]:
        """It reads the store afresh, because the snapshot lacks this writer's earlier turns."""
        large = defaultdict(list)
        for report in self._reports if self._large else ():
            if report[:4] in self._large:
                large[report.subject].append(report)
        if not large:
            return {}
        with self._snapshot.reader.store.read() as connection:
            if reports.revision(connection) != self._revision:
                raise Overtaken
            now = self._snapshot.now
            return {subject: sharing.rearranged(connection, subject, theirs, now) for subject, theirs in large.items()}

    def _restate(self, old: StoredReport, new: StoredReport, cause: str) -> None:
        changes = cells.differences(old.cells, new.cells)
        self.counts[new.indicator].add(changes)
        self._withdrawals += [Withdrawal._make((*old[:5], part)) for part in range(new.parts, old.parts)]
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
    # A withheld report reads the same before and after its period becomes final.
    return old.digest != new.digest or (old.final_at is None and new.final_at is not None)
