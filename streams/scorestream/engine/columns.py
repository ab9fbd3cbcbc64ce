"""Frame operations that keep a small frame on the calling thread.

Polars hands even a few rows to its pool of threads, and waking those costs several times the work itself.
"""

from collections.abc import Iterable, Sequence

import polars as pl

_FEW_ROWS = 5_000


def where(frame: pl.DataFrame, kept: pl.Series) -> pl.DataFrame:
    """As `filter`."""
    if len(frame) > _FEW_ROWS:
        return frame.filter(kept)
    if kept.sum() == len(frame):
        return frame
    return pl.DataFrame([column.filter(kept) for column in frame.get_columns()])


def gathered(frame: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    """As `frame[rows]`."""
    return frame[rows] if len(rows) > _FEW_ROWS else pl.DataFrame([column[rows] for column in frame.get_columns()])


def selected(frame: pl.DataFrame, columns: Iterable[pl.Expr | str]) -> pl.DataFrame:
    """As `select`."""
    return frame.select(columns) if len(frame) > _FEW_ROWS else frame.select_seq(columns)


def extended(frame: pl.DataFrame, columns: Iterable[pl.Expr]) -> pl.DataFrame:
    """As `with_columns`."""
    return frame.with_columns(columns) if len(frame) > _FEW_ROWS else frame.with_columns_seq(columns)


def concatenated(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """As `concat` with `rechunk`."""
    if sum(map(len, frames)) > _FEW_ROWS:
        return pl.concat(frames, rechunk=True)
    whole = frames[0].clone()
    for frame in frames[1:]:
        whole.vstack(frame, in_place=True)
    return pl.DataFrame([column.rechunk() for column in whole.get_columns()])


def nulls(name: str, dtype: pl.DataType, length: int) -> pl.Series:
    """As `Series.clear` with a length."""
    return pl.Series(name, [None], dtype).new_from_index(0, length)
