"""Frames as the store keeps them: compressed Parquet."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl


class Packed(NamedTuple):
    """Pack before a write transaction begins, so that other writers do not wait for it."""

    rows: int
    data: bytes


def pack(frame: pl.DataFrame) -> Packed:
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="zstd", compression_level=1, statistics=False)
    return Packed(len(frame), buffer.getvalue())


def unpack(data: bytes, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """With `columns`, only those of them that the frame has."""
    scan = pl.scan_parquet(data)
    return (scan if columns is None else scan.select(pl.selectors.by_name(columns, require_all=False))).collect()
