"""Streams: the kept versions of one table, as one way of reading it gave them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from scorestream.clock import HOUR
from scorestream.connectors.formats.faults import vanished_note
from scorestream.connectors.formats.presence import Presence
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import Type
from scorestream.storage.schema import Instant, metadata, next_number

# Raise this whenever the same messages would give other versions, and every store reads its tables again.
READING_VERSION = 2


def reading_version_column() -> sa.Column[int]:
    return sa.Column("reading_version", sa.Integer, nullable=False, default=READING_VERSION, server_default="1")


streams = sa.Table(
    "streams",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("reading", sa.JSON, nullable=False),
    sa.Column("columns", sa.JSON, nullable=False),
    sa.Column("parent", sa.Integer),
    sa.Column("replay", sa.Boolean, nullable=False),
    sa.Column("replay_since", Instant),
    sa.Column("settled", sa.Boolean, nullable=False),
    sa.Column("head", sa.BigInteger, nullable=False, default=0),
    sa.Column("read_until", Instant, nullable=False, default=0),
    sa.Column("stopped", sa.Text),
    sa.Column("resumed_at", Instant, nullable=False, default=0),
    sa.Column("lost", sa.Boolean, nullable=False, default=False),
    sa.Column("problem", sa.Text),
    sa.Column("notes", sa.JSON, nullable=False, default=[]),
    sa.Column("patchy", sa.Boolean, nullable=False, default=False),
    sa.Column("presence", sa.JSON, nullable=False, server_default="{}"),
    reading_version_column(),
    sa.Column("stale", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("erasures", sa.Integer, nullable=False, server_default="0"),
    sa.Column("pulled_until", Instant, nullable=False, server_default="0"),
    sa.Column("unkept", sa.JSON, nullable=False, server_default="[]"),
)

# Building these takes longer than running them.
_EVERY, _BY_ID = sa.select(streams), streams.c.id == sa.bindparam("stream")
_FIND, _UPDATE = _EVERY.where(_BY_ID), streams.update().where(_BY_ID)


@dataclass(frozen=True)
class Stream:
    id: int
    table_name: str
    reading: dict[str, Any]  # the table's settings that decide what a message means
    columns: dict[str, Type]
    parent: int | None  # the stream that it is to replace
    replay: bool  # it reads the topics again, rather than going on where its parent is
    replay_since: int | None
    settled: bool  # its replay has caught up and it holds all that its parent did; only then is it scored
    head: int  # its latest segment
    watermark: int  # all input from before this instant is in it
    stopped: str | None  # why nothing is taken in
    resumed_at: int  # errors from before this instant do not count towards max_errors
    lost: bool  # it stopped because messages are gone, so resuming it means doing without them
    problem: str | None  # why its topics cannot be read just now; it goes on by itself once they can
    notes: list[str]  # what its history may lack
    patchy: bool  # it keeps all fields, but holds versions from when the table did not
    presence: dict[str, list[list[int]]]  # see `fields_present`
    reading_version: int  # that under which its topics were last read from their start
    stale: bool  # the table's loads have changed in a way that only a new stream can follow
    erasures: int  # rises with each that is asked for, so that a writer can tell that it has missed none
    pulled_until: int  # it holds all that a pull has found from before this instant
    unkept: list[str]  # the fields that some of its versions lack, because the archive does

    def read_until(self, table: Table) -> int:
        """The watermark, which for a pulled table goes no further than the pull."""
        return min(self.watermark, self.pulled_until) if table.pull else self.watermark

    def is_awaited(self, table: Table) -> bool:
        """By another table's scores. One that comes only from files would otherwise keep every later period live."""
        return bool(table.topics or table.pull) or not self.watermark

    @property
    def fields_present(self) -> dict[str, Presence]:
        return {field: Presence(*arrivals) for field, arrivals in self.presence.items()}

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, *(vanished_note(field) for field, one in self.fields_present.items() if one.vanished)]

    @property
    def outdated(self) -> bool:
        return self.reading_version < READING_VERSION

    @property
    def awaited_rebuild(self) -> str | None:
        """Why none of its scores is final since an upgrade, with the way on."""
        way_on = "'scorestream run' or 'scorestream recollect' rebuilds it"
        return f"table '{self.table_name}' is as an earlier release read it; {way_on}" if self.outdated else None

    @property
    def blocked_reason(self) -> str | None:
        """Why it is not being read, with the way on."""
        if self.stopped:
            effect = "goes on without what is lost" if self.lost else "goes on from there"
            way_on = f"'scorestream resume {self.table_name}' {effect}"
            return f"table '{self.table_name}' is stopped: {self.stopped}; {way_on}"
        return self.problem and f"table '{self.table_name}' is not being read: {self.problem}"

    def errors_count_from(self, now: int, run_began: int | None = None) -> int:
        """The start of the window of `max_errors`: that of a run that ends, or else this hour since any resuming."""
        return max(now // HOUR * HOUR, self.resumed_at) if run_began is None else run_began

    def type_of(self, field: str) -> Type | None:
        """How the field is kept; None if it is not."""
        # Partial updates name their absent fields only among the columns, so they keep no others in full.
        partial = self.reading.get("partial_updates") or self.reading.get("envelope") in ("goldengate", "salesforce")
        keeps_all = self.reading.get("keep") == "all" and not partial
        return self.columns.get(field, "text" if keeps_all and field not in self.reading.get("exclude", ()) else None)


def stream_column(primary_key: bool = False) -> sa.Column[int]:
    """For a table whose rows go when their stream does."""
    owner = sa.ForeignKey(streams.c.id, ondelete="CASCADE")
    return sa.Column("stream", sa.Integer, owner, nullable=False, primary_key=primary_key)


def every(connection: sa.Connection) -> dict[int, Stream]:
    return {row.id: Stream(*row) for row in connection.execute(_EVERY)}


def find(connection: sa.Connection, stream: int) -> Stream | None:
    row = connection.execute(_FIND, {"stream": stream}).first()
    return Stream(*row) if row else None


def create(connection: sa.Connection, parent: int | None = None, **values: Any) -> int:
    """It takes over its parent's `resumed_at`, since errors are counted for the table and not for each stream."""
    number, earlier = next_number(connection, "stream"), parent and find(connection, parent)
    resumed_at = earlier.resumed_at if earlier else 0
    connection.execute(streams.insert().values(id=number, parent=parent, resumed_at=resumed_at, **values))
    return number


def update(connection: sa.Connection, stream: int, **values: Any) -> None:
    connection.execute(_UPDATE, {"stream": stream, **values})


def count_errors_afresh(connection: sa.Connection, table: str, now: int) -> None:
    """For all of the table's streams, so that it holds whether a recollection under way is swapped in or dropped."""
    connection.execute(streams.update().where(streams.c.table_name == table).values(resumed_at=now))


def mark_stale(connection: sa.Connection, table: str, but: int = 0) -> None:
    """All of the table's streams that have been filled from the archive already."""
    filled = streams.c.table_name == table, streams.c.settled, streams.c.id != but
    connection.execute(streams.update().where(*filled).values(stale=True))


def add_notes(connection: sa.Connection, stream: int, notes: Sequence[str]) -> None:
    if notes and (found := find(connection, stream)):
        update(connection, stream, notes=list(dict.fromkeys([*found.notes, *notes])))


def advance_watermark(connection: sa.Connection, stream: int, until: int) -> None:
    """A watermark never goes back, so a final score stays final."""
    connection.execute(
        streams.update().where(streams.c.id == stream, streams.c.read_until < until), {"read_until": until}
    )


def advance_pulled(connection: sa.Connection, stream: int, until: int) -> None:
    if until:
        behind = streams.c.id == stream, streams.c.pulled_until < until
        connection.execute(streams.update().where(*behind).values(pulled_until=until))


def keep_only(connection: sa.Connection, wanted: Collection[int]) -> None:
    connection.execute(streams.delete().where(streams.c.id.not_in(wanted)))
