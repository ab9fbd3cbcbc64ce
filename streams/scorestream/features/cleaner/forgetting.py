"""Erases one record from a table, with its dead letters."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from scorestream.clock import Clock
from scorestream.connectors.formats.values.fields import type_field
from scorestream.engine.versions import KEY, key_text
from scorestream.errors import UsageError
from scorestream.model.definitions.table import Table
from scorestream.storage import dead_letters, erasures, generations, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.erasures import Erased
from scorestream.suggest import known

_LONGEST_KEY = 1_000  # bytes


@dataclass(frozen=True)
class Forgotten:
    versions: int
    dead_letters: int


def forget(store: Store, clock: Clock, table: str, parts: Sequence[str], *, dry: bool = False) -> Forgotten:
    """Bars the record from the table for good, and deletes its dead letters. `versions.renew` does the rest.

    `parts` holds a value for each field of the table's key.
    """
    with store.read() as connection:
        served = generations.served(connection)
        stream = streams.every(connection)[served.streams[known("table", table, served.streams)]]
        spec = served.definitions.tables[table]
        key = _key(spec, stream, parts)
        versions = sum(int((frame[KEY] == key).sum()) for frame in segments.read(connection, stream.id, [KEY]))
    if not dry:
        with store.write() as connection:
            erasures.erase(connection, table, spec.key, key, clock())
    return Forgotten(versions, drop_letters(store, Erased(stream, {spec.key: {key}}), dry=dry))


def drop_letters(store: Store, erased: Erased, *, dry: bool = False) -> int:
    """Deletes the dead letters of the records."""
    table = erased.stream.table_name
    with store.read() as connection:
        offsets = dead_letters.offsets_where(connection, table, erased.named_in)
    if offsets and not dry:
        with store.write() as connection:
            dead_letters.remove(connection, table, offsets)
    return len(offsets)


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
