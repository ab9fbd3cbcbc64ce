"""What a table's streams must leave out: erased records, and the versions that no period from its cutoff on needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import chain, product
from typing import Literal, NamedTuple

import orjson
import polars as pl
import sqlalchemy as sa

from scorestream.connectors.formats.batches import Rejected
from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.field_names import upstream_names
from scorestream.connectors.formats.keys import as_record
from scorestream.connectors.formats.registry import FRAMES, Registry
from scorestream.engine.versions import KEY, PADDED_KEY, SEPARATOR, key_text, trimmed_keys
from scorestream.model.definitions.table import Table
from scorestream.storage import message_schemas, pulls
from scorestream.storage.names import first_name
from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import put_rows, upsert
from scorestream.storage.streams import Stream, streams

Cause = Literal["erasure", "cleaning"]

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("fields", sa.Text, primary_key=True),  # the table's key at the time, joined by SEPARATOR
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("digested", sa.Boolean, primary_key=True),  # `key` holds the key's digest
    sa.Column("erased_at", Instant, nullable=False),
)

cutoffs = sa.Table(
    "version_floors",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("floor", Instant, nullable=False),
)

# The table's streams up to that number hold what should be gone, so they are purged, or the table gets a later one.
outdated = sa.Table(
    "outdated_streams",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("cause", sa.Text, primary_key=True),
    sa.Column("through", sa.Integer, nullable=False),
    sa.Column("marked", sa.BigInteger, nullable=False, server_default="0"),  # the segment that has the erasures
)

_MEMBER = r'"{}"\s*:\s*(?:\{{[^{{}}]*?"(?:value|string|int|long|\$\w+)"\s*:\s*)?("(?:[^"\\]|\\.)*"|[-\d.]+)'
_RECORD_IDS = re.compile(r'"recordIds"\s*:\s*\[([^\]]*)')  # Salesforce's
_KEY_ARRAY = re.compile(r'"key"\s*:\s*(\[[^\]]*\])')  # CockroachDB's

ByFields = Mapping[tuple[str, ...], set[str]]  # keys, by the fields that spell them

_OF_TABLE = sa.select(*erasures.c["fields", "key", "digested"]).where(erasures.c.table_name == sa.bindparam("table"))


class Wanted(NamedTuple):
    table: str
    cause: Cause
    through: int  # the last stream that will not do as it is
    marked: int


@dataclass(frozen=True)
class Erased:
    """The erased records of one stream's table. It tells which versions and messages are about them."""

    stream: Stream
    keys: ByFields  # of the erasures under way, which still have traces to find by name
    digests: ByFields = field(default_factory=dict)  # of the keys of finished erasures
    first_name: str | None = None  # the table's, which is part of the digests
    registry: Registry | None = None  # with the store's schemas, for messages in Avro or Protobuf

    @property
    def under_way(self) -> "Erased":
        return replace(self, digests={})

    @property
    def columns(self) -> set[str]:
        """Those that `other_versions` may read, beside KEY."""
        renamed = self.stream.reading.get("renamed", {})
        return {renamed.get(name, name) for fields in (*self.keys, *self.digests) for name in fields}

    def other_versions(self, versions: pl.DataFrame) -> pl.DataFrame:
        """They no longer have PADDED_KEY."""
        renamed = self.stream.reading.get("renamed", {})
        for fields in {*self.keys, *self.digests}:
            names = [renamed.get(name, name) for name in fields]
            if self.stream.reading["key"] in (list(fields), names):
                spellings = [versions[name] for name in (KEY, PADDED_KEY) if name in versions.columns]
            elif set(names) <= set(versions.columns):
                spellings = [key_text(versions[name] for name in names)]
            else:
                continue
            if self.stream.outdated:  # the first release did not trim keys
                spellings.append(trimmed_keys(spellings[0]))
            if erased := self._among(fields, pl.concat(spellings).drop_nulls().unique().to_list()):
                versions = versions.filter(~pl.any_horizontal(one.is_in(erased).fill_null(False) for one in spellings))
        return versions.drop(PADDED_KEY) if PADDED_KEY in versions.columns else versions

    def other_letters(self, letters: list[Rejected]) -> list[Rejected]:
        return [letter for letter in letters if not self.named_in(letter.key, letter.value)]

    def named_in(self, key: bytes | None, value: bytes | None) -> bool:
        """Whether a message is about one of the records. It goes by the text, which may not be whole JSON."""
        envelope = self.stream.reading.get("envelope", "plain")
        renamed = self.stream.reading.get("renamed", {})
        for fields in {*self.keys, *self.digests}:
            bare, body = self._text(key), self._text(value)
            named = chain(
                [bare],  # a script's letter has the record's key itself
                _keys_in(
                    as_record(bare or None, Table(key=fields, envelope=envelope, renamed=renamed)), fields, renamed
                ),
                _keys_in(body, ("documentkey",) if envelope == "sys_audit" else fields, renamed),
                _keys_in(body.replace('\\"', '"'), fields, renamed),  # in a row that is held as text
                (id for ids in _RECORD_IDS.findall(body) for id in re.findall(r'"(\w+)"', ids)),
                *(_keys_in(as_record(array, Table(key=fields)), fields, renamed) for array in _KEY_ARRAY.findall(body)),
            )
            spellings = ((one, SEPARATOR.join(map(str.strip, one.split(SEPARATOR)))) for one in named)
            if self._among(fields, chain.from_iterable(spellings)):
                return True
            # Any cell of a row that does not fit its header may be the key. That is too loose to bar later rows by.
            cells = set() if body.lstrip().startswith("{") else {cell.strip('" ') for cell in re.split("[,;|\t]", body)}
            if any({*erased.split(SEPARATOR)} <= cells for erased in self.keys.get(fields, ())):
                return True
        return False

    def _text(self, part: bytes | None) -> str:
        if part and self.registry and part[:1] in FRAMES:
            with suppress(Unreadable):
                part = self.registry.read(part)[2]
        return (part or b"").decode(errors="replace")

    def _among(self, fields: tuple[str, ...], candidates: Iterable[str]) -> list[str]:
        keys, digests, table = self.keys.get(fields, ()), self.digests.get(fields), self.first_name or ""
        return [key for key in candidates if key in keys or (digests and key_digest(table, key) in digests)]


def of(connection: sa.Connection, stream: Stream) -> Erased:
    keys: dict[tuple[str, ...], set[str]] = defaultdict(set)
    digests: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for fields, key, digested in connection.execute(_OF_TABLE, {"table": stream.table_name}):
        held = digests if digested else keys
        held[tuple(fields.split(SEPARATOR))].add(key)
    if not (keys or digests):
        return Erased(stream, {})
    registry = Registry({}, message_schemas.every(connection))
    return Erased(stream, keys, digests, first_name(connection, stream.table_name), registry)


def key_fields(connection: sa.Connection, table: str) -> set[str]:
    """Of all the keys under which the table's records have been erased."""
    keys = connection.scalars(sa.select(erasures.c.fields).filter_by(table_name=table).distinct())
    return {name for fields in keys for name in fields.split(SEPARATOR)}


def erase(connection: sa.Connection, table: str, fields: Sequence[str], key: str, now: int) -> None:
    row = {"table_name": table, "fields": SEPARATOR.join(fields), "key": key, "digested": False, "erased_at": now}
    connection.execute(upsert(connection, erasures).on_conflict_do_nothing(), row)
    pulls.forget(connection, table, key)
    connection.execute(streams.update().filter_by(table_name=table).values(erasures=streams.c.erasures + 1))
    _outdate(connection, table, "erasure")


def note_marked(connection: sa.Connection, table: str, segment: int) -> None:
    connection.execute(outdated.update().filter_by(table_name=table, cause="erasure").values(marked=segment))


def counts(connection: sa.Connection) -> dict[str, int]:
    """By table, how many of its records have been erased."""
    return dict(connection.execute(sa.select(erasures.c.table_name, sa.func.count()).group_by("table_name")).all())


def version_cutoffs(connection: sa.Connection) -> dict[str, int]:
    """By table, the instant before which no period can be scored from its versions any more."""
    return dict(connection.execute(sa.select(cutoffs)).all())


def raise_cutoff(connection: sa.Connection, table: str, cutoff: int) -> None:
    put_rows(connection, cutoffs, [(table, max(cutoff, version_cutoffs(connection).get(table, cutoff)))])
    _outdate(connection, table, "cleaning")


def wanted(connection: sa.Connection) -> list[Wanted]:
    return [Wanted(*row) for row in connection.execute(sa.select(outdated))]


def being_retracted(connection: sa.Connection) -> set[str]:
    """The tables whose scores an erasure may be changing."""
    return {request.table for request in wanted(connection) if request.marked}


def fulfil(connection: sa.Connection, request: Wanted) -> None:
    """Does nothing if more was asked for meanwhile. Once an erasure is done, only a digest of its key stays."""
    table, same = request.table, dict(zip(outdated.c.keys(), request, strict=True))
    if connection.execute(outdated.delete().filter_by(**same)).rowcount and request.cause == "erasure":
        plain = erasures.delete().filter_by(table_name=table, digested=False)
        for row in connection.execute(plain.returning(erasures)).mappings().all():
            digested = {**row, "key": key_digest(first_name(connection, table), row["key"]), "digested": True}
            connection.execute(upsert(connection, erasures).on_conflict_do_nothing(), digested)


def _outdate(connection: sa.Connection, table: str, cause: Cause) -> None:
    put_rows(connection, outdated, [(table, cause, connection.scalar(sa.select(sa.func.max(streams.c.id))), 0)])


def key_digest(table: str, key: str) -> str:
    return sha256(f"{table}{SEPARATOR}{key}".encode()).hexdigest()


def _keys_in(text: str, fields: Sequence[str], renamed: Mapping[str, str]) -> Iterator[str]:
    parts = ({value for name in upstream_names(renamed, field) for value in _values(text, name)} for field in fields)
    return map(SEPARATOR.join, product(*parts))


def _values(text: str, name: str) -> Iterator[str]:
    for spelled in re.findall(_MEMBER.format(re.escape(name.rpartition(".")[2])), text):
        try:
            yield str(orjson.loads(spelled))
        except orjson.JSONDecodeError:
            yield spelled.strip('"')
