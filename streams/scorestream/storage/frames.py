"""Frames as the store keeps them: compressed Parquet, or for a small one an Arrow stream that is compressed whole.

For a few rows, Parquet takes ten times as long to write and to read, and its footer alone fills a page of the store.
"""

import io
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

_SMALL_ROWS, _SMALL_BYTES = 200, 50_000
_PARQUET = b"PAR1"  # begins such a file, and no zlib stream


class Packed(NamedTuple):
    """Pack before a write transaction begins, so that other writers do not wait for it."""

    rows: int
    data: bytes


def pack(frame: pl.DataFrame) -> Packed:
    buffer = io.BytesIO()
    if len(frame) > _SMALL_ROWS or frame.estimated_size() > _SMALL_BYTES:
        frame.write_parquet(buffer, compression="zstd", compression_level=1, statistics=False, data_page_size=8 << 20)
        return Packed(len(frame), buffer.getvalue())
    # The oldest layout has no views, which would bring along the texts of rows that have been filtered out.
    _without_hidden_texts(frame).write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
    return Packed(len(frame), zlib.compress(buffer.getvalue(), 1))


def unpack(data: bytes, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """With `columns`, only those of them that the frame has."""
    if data.startswith(_PARQUET):
        scan = pl.scan_parquet(data)
        return (scan if columns is None else scan.select(pl.selectors.by_name(columns, require_all=False))).collect()
    frame = pl.read_ipc_stream(zlib.decompress(data))
    return frame if columns is None else pl.DataFrame([frame[name] for name in dict.fromkeys(columns) if name in frame])


def _without_hidden_texts(frame: pl.DataFrame) -> pl.DataFrame:
    """Arrow would keep the text that lies under a null, where an erasure could not find it.

    Coded texts are spelled out, which for so few takes less room and time.
    """
    columns = frame.get_columns()
    for place, column in enumerate(columns):
        if isinstance(dtype := column.dtype, pl.Categorical):
            columns[place] = pl.Series(column.name, column.to_list(), pl.String)
        elif column.has_nulls() and isinstance(dtype, pl.String | pl.Binary | pl.List):
            columns[place] = pl.Series(column.name, column.to_list(), dtype)
    return pl.DataFrame(columns)
