"""A batch as one frame, which is how the archive keeps it, and back. Stores hold these, so their form is fixed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import polars as pl

from scorestream.connectors.formats.batches import TIME, Headers, LazyParts, Messages, Rejected, Rows
from scorestream.engine.versions import INPUT, OFFSET

_PLACE = pl.Schema({INPUT: pl.Int32(), OFFSET: pl.Int64(), TIME: pl.Int64()})
_VALUE, _KEY = "::value", "::message key"
_HEADERS = "::headers"  # JSON: pairs of a name and a value, whose bytes are spelled as Latin-1


def frame_of(batch: Messages | Rows) -> pl.DataFrame:
    places = pl.DataFrame([batch.offsets[name].cast(dtype) for name, dtype in _PLACE.items()])
    if isinstance(batch, Rows):
        return places.hstack(batch.cells)
    columns = [pl.Series(_VALUE, batch.values, pl.Binary)]
    if any(keys := _every(batch.keys)):
        columns.append(pl.Series(_KEY, keys, pl.Binary))
    if any(headers := _every(batch.headers)):
        spelled = [orjson.dumps(pairs, default=_latin) if pairs else None for pairs in headers]
        columns.append(pl.Series(_HEADERS, spelled, pl.Binary))
    return places.hstack(columns)


def rows_in(frame: pl.DataFrame) -> Rows:
    return Rows(frame.select(_PLACE.names()), frame.drop(_PLACE.names()))


def messages_in(frame: pl.DataFrame, loaded: bool) -> Messages:
    keys = frame[_KEY].to_list() if _KEY in frame else None
    headers: LazyParts[Headers | None] | None = None
    if _HEADERS in frame:
        headers = LazyParts(frame[_HEADERS].to_list(), np.arange(len(frame)), _headers_in)
    return Messages(frame.select(_PLACE.names()), frame[_VALUE], keys, headers, loaded)


def messages_of(letters: Sequence[Rejected]) -> Messages:
    places = pl.DataFrame([(one.input, one.offset, one.time) for one in letters], schema=_PLACE, orient="row")
    values, keys = [one.value for one in letters], [one.key for one in letters]
    return Messages(places, values, keys, [one.headers for one in letters])


def _every(parts: Sequence[Any] | None) -> list[Any]:
    return parts.every if isinstance(parts, LazyParts) else list(parts or ())


def _latin(value: bytes) -> str:
    return value.decode("latin-1")


def _headers_in(text: bytes | None) -> Headers | None:
    return [(name, None if value is None else value.encode("latin-1")) for name, value in orjson.loads(text or b"[]")]
