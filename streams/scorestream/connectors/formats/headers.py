"""The message headers that bear on a change, whatever its envelope."""

from collections.abc import Sequence

import polars as pl

from scorestream.connectors.formats.batches import Headers, LazyParts, Messages, Rows

LOADED = "scorestream.loaded"  # the message came from a file, and its time is that of the load
FILE_ROW = b"row"  # a value of LOADED: the message's members are the file's columns
FILE_RECORD = b"record"  # a value of LOADED: the file had no header

OLD_KEY_HEADER = "__debezium.oldkey"  # on the creation by which Debezium changes a key
NEW_KEY_HEADER = "__debezium.newkey"  # on the deletion before it


def load_headers(batch: Messages | Rows) -> Headers | None:
    """The headers with which each of a file's own records is read as it was in the file."""
    if isinstance(batch, Rows):
        return [(LOADED, FILE_ROW)]
    return [(LOADED, FILE_RECORD)] if batch.loaded else None


def header_values(headers: Sequence[Headers | None], indexes: pl.Series, *names: str) -> list[pl.Series]:
    """For each name, that header of the messages at `indexes`; null where a message has none."""
    found = headers.gather(indexes) if isinstance(headers, LazyParts) else [headers[index] for index in indexes]
    if not any(found):
        return [pl.Series(name, dtype=pl.Binary).clear(len(indexes)) for name in names]
    named = [dict(pairs or ()) for pairs in found]
    return [pl.Series(name, [one[name] or b"" if name in one else None for one in named], pl.Binary) for name in names]
