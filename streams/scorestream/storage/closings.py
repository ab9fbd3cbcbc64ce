"""Closed periods: the log of closings and reopenings, the time that each closed of each indicator, and its scores."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import sqlalchemy as sa

from scorestream.engine.versions import SEPARATOR
from scorestream.storage.moments import Moment
from scorestream.storage.schema import Instant, last_number, metadata, next_number

Action = Literal["closing", "reopening", "erasure"]

LOG_COLUMNS = ("time", "action", "day", "by", "reason")
ANY_OTHER_DOMAIN = SEPARATOR  # no record has it, so its scores are those of every domain without records

closings = sa.Table(
    "closings",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("day", sa.Text),  # the last that was closed, or the first that was reopened
    sa.Column("actor", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("moment", sa.JSON),
)

closed_indicators = sa.Table(
    "closed_indicators",
    metadata,
    sa.Column("closing", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),  # at the closing
    sa.Column("indicator", sa.Text, nullable=False, index=True),  # its name now
    sa.Column("since", Instant, nullable=False),
    sa.Column("until", Instant, nullable=False),
)

closed_scores = sa.Table(
    "closed_scores",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("closing", sa.Integer, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("breakdowns", sa.Text, nullable=False),  # sorted, and joined by SEPARATOR
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("first", sa.Integer, nullable=False),
    sa.Column("stop", sa.Integer, nullable=False),  # a reopening lowers it, so the frames may reach further
    sa.Column("reported", sa.Boolean, nullable=False),
    sa.Column("periods", sa.LargeBinary, nullable=False),
    sa.Column("cells", sa.LargeBinary),
    sa.ForeignKeyConstraint(["closing", "name"], list(closed_indicators.primary_key), ondelete="CASCADE"),
    sa.Index(None, "closing", "name"),
)


class Entry(NamedTuple):
    id: int
    at: int
    action: Action
    day: str | None
    actor: str | None
    reason: str | None


class Block(NamedTuple):
    """The scores of one grouping and domain over some periods. A block never changes without getting a new id."""

    id: int
    breakdowns: tuple[str, ...]
    domain: str  # empty for all records
    window: range
    reported: bool  # it is in the SQL views and the scores topic


class Frames(NamedTuple):
    periods: bytes
    cells: bytes | None


@dataclass(frozen=True)
class Closed:
    """The time that one closing holds of one indicator."""

    closing: int
    name: str  # the indicator's, at the closing
    until: int  # the end of its last period
    blocks: list[Block]  # in order of time


def revision(connection: sa.Connection) -> int:
    """The log's last entry, or 0."""
    return last_number(connection, "closing")


def log(connection: sa.Connection, most: int | None = None) -> list[Entry]:
    """The latest first."""
    query = sa.select(*closings.c[Entry._fields]).order_by(closings.c.id.desc()).limit(most)
    return list(map(Entry._make, connection.execute(query)))


def enter(
    connection: sa.Connection,
    at: int,
    action: Action,
    day: str | None = None,
    actor: str | None = None,
    reason: str | None = None,
    moment: Moment | None = None,
) -> int:
    entry = Entry(next_number(connection, "closing"), at, action, day, actor, reason)
    connection.execute(closings.insert(), entry._asdict() | {"moment": moment and vars(moment)})
    return entry.id


def moment_of(connection: sa.Connection, closing: int) -> tuple[int, Moment]:
    """With the closing's time."""
    at, moment = connection.execute(sa.select(closings.c.at, closings.c.moment).filter_by(id=closing)).one()
    return at, Moment.stored(moment)


def of(connection: sa.Connection, indicator: str) -> list[Closed]:
    """In order of time. They follow each other without gaps."""
    own, c, blocks = closed_indicators.c, closed_scores.c, defaultdict(list)
    heads = sa.select(*c["closing", "id", "breakdowns", "domain", "first", "stop", "reported"])
    heads = heads.join_from(closed_scores, closed_indicators).where(own.indicator == indicator).order_by(c.first)
    for closing, number, breakdowns, domain, first, stop, reported in connection.execute(heads):
        grouping = tuple(filter(None, breakdowns.split(SEPARATOR)))
        blocks[closing].append(Block(number, grouping, domain, range(first, stop), reported))
    query = sa.select(*own["closing", "name", "until"]).filter_by(indicator=indicator).order_by(own.closing)
    return [Closed(closing, name, until, blocks[closing]) for closing, name, until in connection.execute(query)]


def closed_until(connection: sa.Connection) -> dict[str, int]:
    """By indicator, the end of its last closed period."""
    own = closed_indicators.c
    return dict(connection.execute(sa.select(own.indicator, sa.func.max(own.until)).group_by(own.indicator)).all())


def close(connection: sa.Connection, closing: int, indicator: str, since: int, until: int) -> None:
    row = {"closing": closing, "name": indicator, "indicator": indicator, "since": since, "until": until}
    connection.execute(closed_indicators.insert(), row)


def add_blocks(connection: sa.Connection, closing: int, name: str, blocks: Iterable[tuple[Block, Frames]]) -> None:
    """Each gets its id here."""
    for block, frames in blocks:
        head = (SEPARATOR.join(block.breakdowns), block.domain, block.window.start, block.window.stop, block.reported)
        row = (next_number(connection, "closed block"), closing, name, *head, *frames)
        connection.execute(closed_scores.insert(), dict(zip(closed_scores.c.keys(), row, strict=True)))


def frames(connection: sa.Connection, block: Block) -> Frames:
    return Frames._make(connection.execute(sa.select(*closed_scores.c[Frames._fields]).filter_by(id=block.id)).one())


def remove_block(connection: sa.Connection, block: Block) -> None:
    connection.execute(closed_scores.delete().filter_by(id=block.id))


def reopen(connection: sa.Connection, indicator: str, period: int, start: int) -> None:
    """From that period on, which starts at that instant."""
    own, c = closed_indicators.c, closed_scores.c
    connection.execute(closed_indicators.delete().where(own.indicator == indicator, own.since >= start))
    shortened = closed_indicators.update().where(own.indicator == indicator, own.until > start).values(until=start)
    for closing, name in connection.execute(shortened.returning(own.closing, own.name)).all():
        theirs = (c.closing == closing, c.name == name)
        connection.execute(closed_scores.delete().where(*theirs, c.first >= period))
        connection.execute(closed_scores.update().where(*theirs, c.stop > period).values(stop=period))
