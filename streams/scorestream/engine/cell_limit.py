"""The limit on the cells that one record can make. A record counts once for each combination of its lists' items."""

from collections.abc import Iterable

import polars as pl

from scorestream.engine.versions import Versions

MAX_CELLS = 10_000


def list_columns(frame: pl.DataFrame, names: Iterable[str]) -> list[str]:
    """Those of the columns that hold lists."""
    lists = {name for name, dtype in zip(frame.columns, frame.dtypes, strict=True) if isinstance(dtype, pl.List)}
    return [name for name in names if name in lists]


def cells_of(lists: Iterable[str]) -> pl.Expr:
    """How many cells each row makes. It is a float, since a product of lengths can overflow an integer."""
    lengths = [pl.col(name).list.len().fill_null(1).clip(1).cast(pl.Float64) for name in lists]
    return pl.fold(pl.lit(1.0), lambda product, length: product * length, lengths)


def long_lists(versions: pl.DataFrame) -> dict[str, pl.Series]:
    """For each list field that passes the limit by itself in some version, the versions in which it does."""
    found = {name: versions[name].list.len() > MAX_CELLS for name in list_columns(versions, versions.columns)}
    return {name: is_long.fill_null(False) for name, is_long in found.items() if is_long.any()}


def referred_items(versions: Versions) -> int:
    """The most list items that one version can take over from the records that it refers to."""
    return sum(
        referred_items(other)
        + sum(other.own.select(pl.col(name).list.len().max().clip(0, MAX_CELLS)).item() or 0 for name in lists)
        for other in versions.referred.values()
        for lists in [list_columns(other.own, other.own.columns)]
    )


def within_limit(frame: pl.DataFrame, dimensions: Iterable[str]) -> pl.DataFrame:
    """Empties the lists among the dimensions in each row where together they make too many cells.

    The row alone decides, so a retraction takes back just what was added.
    """
    if not (lists := list_columns(frame, dimensions)):
        return frame
    fits = frame.select(cells_of(lists) <= MAX_CELLS).to_series()
    return frame if fits.all() else frame.with_columns(pl.when(fits).then(name).alias(name) for name in lists)
