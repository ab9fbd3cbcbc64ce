"""Evaluates expressions over a few rows. A field's name gives its type."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl

from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.scope import Scope
from scorestream.model.expressions.tree import DTYPES, Field, bounds, fields

TYPES = {
    **dict.fromkeys(("i", "j"), "integer"),
    **dict.fromkeys(("x", "y"), "decimal"),
    **dict.fromkeys(("b", "c"), "boolean"),
    **dict.fromkeys(("t", "u"), "datetime"),
    **dict.fromkeys(("d", "e"), "date"),
    "length": "duration",
    "tags": "list",
}


def scope(**settings):
    return Scope(lambda parts: Field(parts[-1], TYPES.get(parts[-1], "text"), via=parts[:-1]), **settings)


def at(text, zone="UTC"):
    """A local time as frames hold it."""
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC).replace(tzinfo=None)


def evaluate(node, rows):
    """One value a row. Rows are keyed by column, without the `::` that starts some; what a row lacks is null."""
    schema = {part.column: DTYPES[part.type] for part in fields(node) | bounds(node)}
    columns = [
        pl.Series(name, [row.get(name.removeprefix("::")) for row in rows], dtype) for name, dtype in schema.items()
    ]
    frame = pl.DataFrame([pl.Series("::row", range(len(rows))), *columns])
    result = frame.lazy().with_columns(to_polars(node).alias("::result")).sort("::row").collect()["::result"]
    assert result.dtype == DTYPES[node.type]
    return result
