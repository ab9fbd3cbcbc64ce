"""Erases one record from a table, with its dead letters."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.connectors.formats.registry import Registry
from scorestream.connectors.formats.values.fields import type_field
from scorestream.engine.versions import key_text
from scorestream.errors import UsageError
from scorestream.features.cleaner.retraction import held_keys
from scorestream.model.definitions.table import Table
from scorestream.pipeline.rebuild.decision import last_served
from scorestream.storage import dead_letters, erasures, generations, message_schemas, names, streams
from scorestream.storage.database import Store
from scorestream.storage.erasures import Erased
from scorestream.suggest import known

_LONGEST_KEY = 1_000  # bytes


@dataclass(frozen=True)
class Forgotten:
    versions: int
    dead_letters: int


def forget(store: Store, clock: Clock, table: str, parts: Sequence[str], *, dry: bool = False) -> Forgotten:
    """Bars the record from the table for good, and deletes its dead letters. `renewal.renew` does the rest.

    `parts` holds a value for each field of the table's key.
    """
    with store.read() as connection:
        stream, spec = _held_table(connection, table)
        key = _key(spec, stream, parts)
        erased = Erased(stream, {spec.key: {key}}, registry=Registry({}, message_schemas.every(connection)))
        versions = len(held_keys(connection, erased))
    if not dry:
        with store.write() as connection:
            erasures.erase(connection, _held_table(connection, table)[0].table_name, spec.key, key, clock())
    return Forgotten(versions, drop_letters(store, erased, dry=dry))


def drop_letters(store: Store, erased: Erased, *, dry: bool = False) -> int:
    """Deletes the dead letters of the records."""
    table = erased.stream.table_name
    with store.read() as connection:
        offsets = dead_letters.offsets_where(connection, table, erased.named_in)
    if offsets and not dry:
        with store.write() as connection:
            dead_letters.remove(connection, table, offsets)
    return len(offsets)


def _held_table(connection: sa.Connection, table: str) -> tuple[streams.Stream, Table]:
    """By its name or a former one, and also if the definitions have left it out."""
    generations.served(connection)
    held = last_served(connection)
    by_name = {old: held[name] for name in held for old in names.former(connection, "table", name)} | held
    stream = by_name[known("table", table, by_name)]
    last = [one for one in generations.every(connection) if one.served_at and stream.id in one.streams.values()][-1]
    return stream, last.definitions.tables[stream.table_name]


def _key(spec: Table, stream: streams.Stream, parts: Sequence[str]) -> str:
    if len(parts) != len(spec.key):
        raise UsageError(f"give one value for each field of the key of '{stream.table_name}': {', '.join(spec.key)}")
    typed = []
    for name, part in zip(spec.key, parts, strict=True):
        text, kind = part.encode(errors="replace"), stream.columns[name]
        if len(text) > _LONGEST_KEY // len(parts) or b"\0" in text:
            raise UsageError(f"a key has at most {_LONGEST_KEY:,} bytes, and no NUL")
        values, _ = type_field(pl.Series(name, [text.decode()]), spec, name, kind)
        if values.has_nulls():
            raise UsageError(f"{part!r} is not a value of the {kind} field '{name}'")
        typed.append(values)
    return str(key_text(typed).item())
