"""Filling the columns of a version frame that name fields."""

from collections.abc import Mapping

import polars as pl

from scorestream.engine.versions import ABSENT, SEPARATOR


def with_names(frame: pl.DataFrame, column: str, masks: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Names each field, in the rows of its mask, in `column` and in ABSENT. It adds no column that would be empty."""
    names = [pl.when(pl.lit(mask)).then(pl.lit(name)) for name, mask in masks.items() if mask.any()]
    if not names:
        return frame
    columns = []
    for target in dict.fromkeys((column, ABSENT)):
        joined = pl.concat_str(*([target] if target in frame else []), *names, separator=SEPARATOR, ignore_nulls=True)
        columns.append(pl.when(joined != "").then(joined).alias(target))
    return frame.with_columns(columns)


def named_in(frame: pl.DataFrame, column: str) -> set[str]:
    lists = frame[column].drop_nulls().unique() if column in frame else ()
    return {name for names in lists for name in names.split(SEPARATOR)}
