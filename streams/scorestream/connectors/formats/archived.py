"""A batch as one frame, which is how the archive keeps it, and back. Stores hold these, so their form is fixed."""

from collections.abc import Sequence

import polars as pl

from scorestream.connectors.formats.batches import TIME, Messages, Rejected, Rows, StoredHeaders
from scorestream.engine.versions import INPUT, OFFSET

_PLACE = pl.Schema({INPUT: pl.Int32(), OFFSET: pl.Int64(), TIME: pl.Int64()})
_VALUE, _KEY, _HEADERS = "::value", "::message key", "::headers"


def frame_of(batch: Messages | Rows) -> pl.DataFrame:
    places = pl.DataFrame([batch.offsets[name].cast(dtype) for name, dtype in _PLACE.items()])
    if isinstance(batch, Rows):
        return places.hstack(batch.cells)
    columns = [pl.Series(_VALUE, batch.values, pl.Binary)]
    if any(keys := list(batch.keys or ())):
        columns.append(pl.Series(_KEY, keys, pl.Binary))
    if batch.header_texts is not None:
        columns.append(batch.header_texts.alias(_HEADERS))
    return places.hstack(columns)


def rows_in(frame: pl.DataFrame) -> Rows:
    return Rows(frame.select(_PLACE.names()), frame.drop(_PLACE.names()))


def messages_in(frame: pl.DataFrame, loaded: bool) -> Messages:
    keys = frame[_KEY].to_list() if _KEY in frame else None
    headers = StoredHeaders(frame[_HEADERS]) if _HEADERS in frame else None
    return Messages(frame.select(_PLACE.names()), frame[_VALUE], keys, headers, loaded)


def messages_of(letters: Sequence[Rejected]) -> Messages:
    places = pl.DataFrame([(one.input, one.offset, one.time) for one in letters], schema=_PLACE, orient="row")
    values, keys = [one.value for one in letters], [one.key for one in letters]
    return Messages(places, values, keys, [one.headers for one in letters])
