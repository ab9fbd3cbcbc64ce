"""How each type is held in a frame. Datetimes are in UTC and carry no zone."""

import polars as pl

from scorestream.expressions.tree import Type

DECIMAL_PLACES = 10

DTYPES: dict[Type, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int64(),
    "decimal": pl.Decimal(38, DECIMAL_PLACES),
    "float": pl.Float64(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
    "duration": pl.Duration("us"),
    "list": pl.List(pl.String()),
}
