"""Moments: how far the store had come when periods were closed or reported, so that they can be read as of then."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata

# One for each revision of the reports that wrote a period which had become final.
report_moments = sa.Table(
    "report_moments",
    metadata,
    sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("at", Instant, nullable=False, index=True),
    sa.Column("moment", sa.JSON, nullable=False),
)


@dataclass(frozen=True)
class Moment:
    """It is stored as JSON, so the keys that are numbers are held as text."""

    generation: int
    engine: int  # its version
    closings: int  # the last entry in their log
    head: int  # the last segment of any stream
    segments: dict[str, list[tuple[int, int, int]]]  # by source, each last scored one with a key range's start and stop
    watermarks: dict[str, int]  # by source
    offsets: dict[str, int]  # by input, the next to read
    erasures: dict[str, int]  # by stream, how many records of its table had been erased
    cutoffs: dict[str, int]  # by indicator
    entered: list[str]  # the indicators that had entered scores
    awaited: dict[str, int] = field(default_factory=dict)  # by stream, the watermark that other tables waited for

    @classmethod
    def stored(cls, document: dict[str, Any]) -> "Moment":
        return cls(**document)


def add(connection: sa.Connection, revision: int, at: int, moment: Moment) -> None:
    connection.execute(report_moments.insert().values(revision=revision, at=at, moment=vars(moment)))


def last_by(connection: sa.Connection, instant: int) -> tuple[int, int, Moment] | None:
    """The revision, time and moment of the last such reports up to the instant."""
    c = report_moments.c
    query = sa.select(c.revision, c.at, c.moment).where(c.at <= instant).order_by(c.at.desc(), c.revision.desc())
    row = connection.execute(query.limit(1)).first()
    return (row.revision, row.at, Moment.stored(row.moment)) if row else None


def drop_before(connection: sa.Connection, instant: int) -> None:
    connection.execute(report_moments.delete().where(report_moments.c.at < instant))
