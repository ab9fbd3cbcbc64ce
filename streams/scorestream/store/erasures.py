"""What a table's streams must leave out: erased records, and the versions that no period from its floor on needs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import orjson
import polars as pl
import sqlalchemy as sa

from scorestream.changes.batches import Rejected
from scorestream.changes.keys import as_record
from scorestream.definitions.table import Table
from scorestream.engine.versions import KEY, SEPARATOR, key_text
from scorestream.store.schema import Instant, metadata
from scorestream.store.statements import upsert
from scorestream.store.streams import Stream, streams

Cause = Literal["erasure", "cleaning"]

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("fields", sa.Text, primary_key=True),  # the table's key at the time, joined by SEPARATOR
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("erased_at", Instant, nullable=False),
)

floors = sa.Table(
    "version_floors",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("floor", Instant, nullable=False),
)

# The table's streams up to that number hold what should be gone, so the table needs a later one.
outdated = sa.Table(
    "outdated_streams",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("cause", sa.Text, primary_key=True),
    sa.Column("through", sa.Integer, nullable=False),
)

_MEMBER = r'"{}"\s*:\s*(?:\{{[^{{}}]*?"value"\s*:\s*)?("(?:[^"\\]|\\.)*"|[-\d.]+)'


@dataclass(frozen=True)
class Erased:
    """Some records of one stream's table."""

    stream: Stream
    keys: Mapping[tuple[str, ...], set[str]]  # by the fields that spell them

    def other_versions(self, versions: pl.DataFrame) -> pl.DataFrame:
        for fields, keys in self.keys.items():
            if list(fields) == self.stream.reading["key"]:
                versions = versions.filter(~pl.col(KEY).is_in(keys))
            elif set(fields) <= set(versions.columns):
                versions = versions.filter(~key_text(versions[name] for name in fields).is_in(keys).fill_null(False))
        return versions

    def other_letters(self, letters: list[Rejected]) -> list[Rejected]:
        return [letter for letter in letters if not self.named_in(letter.key, letter.value)] if self.keys else letters

    def named_in(self, key: bytes | None, value: bytes | None) -> bool:
        """Whether a message is about one of the records. It goes by the text, which may not be whole JSON."""
        envelope = self.stream.reading.get("envelope", "plain")
        for fields, keys in self.keys.items():
            message_key = as_record(key.decode(errors="replace") if key else None, Table(key=fields, envelope=envelope))
            names = ("documentkey",) if envelope == "sys_audit" else fields
            for text, members in ((message_key, fields), ((value or b"").decode(errors="replace"), names)):
                if any(SEPARATOR.join(parts) in keys for parts in product(*({*_values(text, m)} for m in members))):
                    return True
        return False


def _values(text: str, field: str) -> Iterator[str]:
    for spelled in re.findall(_MEMBER.format(re.escape(field.rpartition(".")[2])), text):
        try:
            yield str(orjson.loads(spelled))
        except orjson.JSONDecodeError:
            yield spelled.strip('"')


def of(connection: sa.Connection, stream: Stream) -> Erased:
    keys = defaultdict(set)
    query = sa.select(erasures.c.fields, erasures.c.key).where(erasures.c.table_name == stream.table_name)
    for fields, key in connection.execute(query):
        keys[tuple(fields.split(SEPARATOR))].add(key)
    return Erased(stream, keys)


def erase(connection: sa.Connection, table: str, fields: Sequence[str], key: str, now: int) -> None:
    row = {"table_name": table, "fields": SEPARATOR.join(fields), "key": key, "erased_at": now}
    connection.execute(upsert(connection, erasures).on_conflict_do_nothing(), row)
    _outdate(connection, table, "erasure")


def version_floors(connection: sa.Connection) -> dict[str, int]:
    """By table, the instant before which no period can be scored from its versions any more."""
    return dict(connection.execute(sa.select(floors)).all())


def raise_floor(connection: sa.Connection, table: str, floor: int) -> None:
    insert = upsert(connection, floors).values(table_name=table, floor=floor)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["table_name"], set_={"floor": floor}, where=floors.c.floor < floor)
    )
    _outdate(connection, table, "cleaning")


def wanted(connection: sa.Connection) -> list[tuple[str, Cause, int]]:
    """Tables that were to get a new stream, each with the cause and the last stream that will not do."""
    return [(table, cause, through) for table, cause, through in connection.execute(sa.select(outdated))]


def fulfil(connection: sa.Connection, table: str, cause: Cause, through: int) -> None:
    connection.execute(outdated.delete().filter_by(table_name=table, cause=cause, through=through))


def _outdate(connection: sa.Connection, table: str, cause: Cause) -> None:
    through = connection.scalar(sa.select(sa.func.max(streams.c.id)))
    insert = upsert(connection, outdated).values(table_name=table, cause=cause, through=through)
    connection.execute(insert.on_conflict_do_update(index_elements=["table_name", "cause"], set_={"through": through}))
