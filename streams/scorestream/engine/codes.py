"""Texts as categoricals, which are several times as quick to move, to store and to group by."""

import polars as pl


def coded(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Categorical(pl.Categories.random())) if texts.dtype == pl.String else texts


def decoded(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(column.cast(pl.String) for column in frame if isinstance(column.dtype, pl.Categorical))


class Codebook:
    """Codes each text column in one way for all the frames that it is given, so that they can be stacked."""

    def __init__(self) -> None:
        self._types: dict[str, pl.DataType] = {}

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        texts = [column for column in frame if isinstance(column.dtype, pl.String | pl.Categorical)]
        self._types |= {column.name: coded(column.clear()).dtype for column in texts if column.name not in self._types}
        return frame.with_columns(column.cast(self._types[column.name]) for column in texts)
