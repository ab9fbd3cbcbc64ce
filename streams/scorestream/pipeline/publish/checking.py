"""Compares messages of the scores topic with the store, and notes there what will put them right."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from scorestream.pipeline.publish import messages
from scorestream.pipeline.publish.messages import Stamp
from scorestream.storage import publication, reports
from scorestream.storage.publication import Withdrawal
from scorestream.storage.reports import StoredReport, Subject

_LONGEST_SUBJECT = 2_000  # bytes; PostgreSQL could not note a much longer one


@dataclass
class Findings:
    highest: int = 0  # of the messages' revisions
    wrong: set[StoredReport] = field(default_factory=set)  # without their cells
    surplus: list[Withdrawal] = field(default_factory=list)
    foreign: list[bytes] = field(default_factory=list)  # keys that no report can have

    def note(self, connection: sa.Connection) -> None:
        """Wrong reports get a revision above the topic's, so that they are sent, and consumers take them."""
        if self.wrong or self.surplus or self.highest > reports.revision(connection):
            revision = reports.next_revision(connection, self.highest + 1)
            for head in self.wrong:
                reports.revise(connection, head.subject, head.period_start, head.period_start + 1, revision)
            publication.withdraw(connection, self.surplus, revision)


def compare(connection: sa.Connection, last: Mapping[bytes, Stamp | None]) -> Findings:
    """`last` has some keys of the topic, each with the stamp of its last message, or None for a tombstone."""
    found = Findings(max((messages.revision_of(stamp) for stamp in last.values() if stamp), default=0))
    parts: dict[Subject, list[tuple[int, int, Stamp | None]]] = defaultdict(list)
    for key, stamp in last.items():
        if parsed := messages.parse_key(key):
            parts[parsed[0]].append((*parsed[1:], stamp))
        elif stamp is not None:
            found.foreign.append(key)
    for subject, theirs in parts.items():
        heads = {one.period_start: one for one in reports.starting_on(connection, subject, [at for at, *_ in theirs])}
        for start, part, stamp in theirs:
            if (head := heads.get(start)) and part < head.parts:
                if stamp != messages.stamp(head):
                    found.wrong.add(head)
            elif stamp is not None and len("".join(subject).encode()) > _LONGEST_SUBJECT:
                found.foreign.append(messages.key(subject, start, part))
            elif stamp is not None:
                found.surplus.append(Withdrawal(*subject, start, part))
    return found
