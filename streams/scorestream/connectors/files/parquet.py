"""Parquet files, as text that reads back to the same values."""

import io
from collections.abc import Iterator
from typing import IO

import polars as pl

from scorestream.connectors.files.opening import FileError
from scorestream.connectors.files.tabular import WantedFields, named
from scorestream.engine.versions import OFFSET

_BATCH = 50_000


def read_parquet(stream: IO[bytes], wanted: WantedFields, decimal_mark: str) -> Iterator[pl.DataFrame]:
    """Nested columns get dotted names. OFFSET counts rows from 1."""
    try:
        scan = pl.scan_parquet(stream if isinstance(stream, io.BufferedReader | io.BufferedRandom) else stream.read())
        cells = [cell for name, dtype in scan.collect_schema().items() for cell in _leaves(pl.col(name), name, dtype)]
        header = [name for name, _, _ in cells]
        texts = [_text(cell, dtype, decimal_mark).alias(str(at)) for at, (_, cell, dtype) in enumerate(cells)]
        numbered = scan.select(texts).with_row_index(OFFSET, 1).cast({OFFSET: pl.Int64})
        for grid in numbered.collect_batches(chunk_size=_BATCH):
            yield named(grid, header, wanted)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FileError(f"it cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def _leaves(cell: pl.Expr, name: str, dtype: pl.DataType) -> Iterator[tuple[str, pl.Expr, pl.DataType]]:
    if isinstance(dtype, pl.Struct):
        for member, inner in pl.Schema(dtype.to_schema()).items():
            yield from _leaves(cell.struct.field(member), f"{name}.{member}", inner)
    else:
        yield name, cell, dtype


def _text(cell: pl.Expr, dtype: pl.DataType, decimal_mark: str) -> pl.Expr:
    if isinstance(dtype, pl.Datetime):
        return cell.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if isinstance(dtype, pl.Duration):
        return cell.dt.to_string("iso")
    if dtype.is_nested():
        return pl.when(cell.is_not_null()).then(pl.struct(v=cell).struct.json_encode().str.slice(5).str.head(-1))
    if isinstance(dtype, pl.Binary):
        return cell.bin.encode("hex")
    text = cell.cast(pl.String)
    if dtype.is_float():
        # pandas turns whole numbers into floats, and gaps into NaN, once a column has a gap.
        text = cell.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return text.str.replace(".", decimal_mark, literal=True) if dtype.is_numeric() else text
