"""Restatements: each change to a report whose period had become final, with the scores that differ."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from scorestream.storage.reports import Subject, about, starting, subject_columns
from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import put_rows

restatements = sa.Table(
    "restatements",
    metadata,
    *subject_columns(primary_key=True),
    sa.Column("revision", sa.BigInteger, primary_key=True),
    sa.Column("period", sa.Text, nullable=False),
    sa.Column("at", Instant, nullable=False, index=True),
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("status_before", sa.Text, nullable=False),
    sa.Column("reason_before", sa.Text),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("changes", sa.LargeBinary, nullable=False),
)

# A row's changes are in each SHARED restatement of its subject and revision from `first_start` to `period_start`.
# It goes when the last of those does.
_OWNER = list(restatements.primary_key)
shared_changes = sa.Table(
    "shared_changes",
    metadata,
    *subject_columns(primary_key=True),
    sa.Column("revision", sa.BigInteger, primary_key=True),
    sa.Column("first_start", Instant, primary_key=True),
    sa.Column("changes", sa.LargeBinary, nullable=False),
    sa.ForeignKeyConstraint([one.name for one in _OWNER], _OWNER, "fk_shared_changes_restatement", ondelete="CASCADE"),
)
SHARED = b"[]"  # the changes of a restatement that has none of its own


class SharedChanges(NamedTuple):
    subject: Subject
    first: int
    last: int
    changes: bytes


class Restatement(NamedTuple):
    indicator: str
    breakdown: str
    second_breakdown: str
    domain: str
    period_start: int
    revision: int
    period: str
    at: int
    cause: str
    fingerprint: str  # of the definitions
    status_before: str
    reason_before: str | None
    status: str
    changes: bytes  # see pipeline/materialize/cells.py

    @property
    def subject(self) -> Subject:
        return Subject(*self[:4])


def add(connection: sa.Connection, new: Sequence[Restatement], shared: Sequence[SharedChanges], revision: int) -> None:
    put_rows(connection, restatements, [(*one[:5], revision, *one[6:]) for one in new])
    put_rows(connection, shared_changes, [(*one.subject, one.last, revision, one.first, one.changes) for one in shared])


def shared_by(connection: sa.Connection, restatement: Restatement) -> Sequence[bytes]:
    c, start = shared_changes.c, restatement.period_start
    query = sa.select(c.changes).where(*about(shared_changes, restatement.subject), c.revision == restatement.revision)
    return connection.scalars(query.where(c.period_start >= start, c.first_start <= start)).all()


def after(connection: sa.Connection, subject: Subject, start: int, stop: int, instant: int) -> list[Restatement]:
    """Those made after the instant to the periods that start in that time, the latest first."""
    chosen = (*about(restatements, subject), *starting(restatements, start, stop), restatements.c.at > instant)
    query = sa.select(restatements).where(*chosen).order_by(restatements.c.revision.desc())
    return [Restatement(*row) for row in connection.execute(query)]


def latest(
    connection: sa.Connection, equal: dict[str, str], starts: range | None, since: int, most: int
) -> Iterator[Restatement]:
    """The latest first. `equal` holds the wanted values of any text columns."""
    query = sa.select(restatements).filter_by(**equal).where(restatements.c.at >= since)
    if starts is not None:
        query = query.where(*starting(restatements, starts.start, starts.stop))
    order = (restatements.c.revision.desc(), *(column.desc() for column in list(restatements.primary_key)[:-1]))
    return map(Restatement._make, connection.execute(query.order_by(*order).limit(most)))
