"""Frame operations that cost little for a few rows.

Most calls to Polars run a query, and many hand even a few rows to its threads. Waking those takes longer than the work.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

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


def replaced(frame: pl.DataFrame, *columns: pl.Series) -> pl.DataFrame:
    """`with_columns` for columns that are at hand, without the cost of a query."""
    frame, places = frame.clone(), {name: place for place, name in enumerate(frame.columns)}
    for column in columns:
        if column.name in places:
            frame.replace_column(places[column.name], column)
        else:
            frame.hstack([column], in_place=True)
    return frame


def without(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """`drop` for those of the columns that it has, without the cost of a query."""
    frame = frame.clone()
    for name in set(names).intersection(frame.columns):
        frame.drop_in_place(name)
    return frame


def repeated(name: str, value: Hashable, dtype: pl.DataType, length: int) -> pl.Series:
    """As `pl.repeat` gives, without the cost of a query."""
    return _single(name, value, dtype).new_from_index(0, length)


@lru_cache(maxsize=1024)
def _single(name: str, value: Hashable, dtype: pl.DataType) -> pl.Series:
    return pl.Series(name, [value], dtype)
