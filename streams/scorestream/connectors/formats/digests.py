"""Digests, which tell a change's copies from other changes where nothing else does."""

import zlib

import polars as pl

from scorestream.connectors.formats.batches import Messages, Rows
from scorestream.connectors.formats.documents import INDEX
from scorestream.engine.versions import DIGEST, FLAGS, KIND, POSITION, SEPARATOR, SEQUENCE, Flag, plain_text
from scorestream.model.definitions.table import Table


def with_digests(changes: pl.DataFrame, fields: list[str], batch: Messages | Rows, table: Table) -> pl.DataFrame:
    """Adds DIGEST if a change needs one. Stores keep it, so what goes into it must stay as it is.

    A record's is of its message. An event's is of its content, since an envelope is stamped anew when it is sent again.
    """
    logged = (changes[FLAGS] & int(Flag.LOGGED)) > 0
    events = (logged & changes[POSITION].is_null()).arg_true()
    records = (~logged & changes[SEQUENCE].is_null()).arg_true()
    texts = _contents(changes[events], fields) if len(events) else []
    if len(records) and (isinstance(batch, Rows) or table.envelope in ("plain", "servicenow")):
        events, texts = pl.concat([events, records]), texts + _messages(batch, changes[INDEX].gather(records))
    if not texts:
        return changes
    digests = pl.Series(DIGEST, dtype=pl.UInt32).clear(len(changes))
    return changes.with_columns(digests.scatter(events, list(map(zlib.crc32, texts))))


def _contents(changes: pl.DataFrame, fields: list[str]) -> list[bytes]:
    """Empty fields are left out, because under `keep: all` a batch's other messages decide which there are."""
    names = sorted((KIND, *fields))
    parts = pl.DataFrame([(f"{name}=" + plain_text(changes[name])).alias(name) for name in names])
    joined = parts.select(pl.concat_str(pl.all(), separator=SEPARATOR, ignore_nulls=True))
    return joined.to_series().cast(pl.Binary).to_list()


def _messages(batch: Messages | Rows, indexes: pl.Series) -> list[bytes]:
    if isinstance(batch, Rows):
        return Rows(batch.offsets, batch.cells[indexes]).values
    return pl.Series(batch.values, dtype=pl.Binary).gather(indexes).fill_null(b"").to_list()
