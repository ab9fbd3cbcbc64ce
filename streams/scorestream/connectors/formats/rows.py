"""A file's rows, offered to an envelope as messages are."""

from dataclasses import dataclass

import polars as pl

from scorestream.connectors.formats.documents import INDEX
from scorestream.connectors.formats.jsontext import Schema


@dataclass(frozen=True)
class RowSource:
    cells: pl.DataFrame
    partial: bool

    def read(self, schema: Schema) -> pl.DataFrame:
        def column(name: str, dtype: pl.DataType) -> pl.Series:
            if name not in self.cells or dtype != pl.String:
                return pl.Series(name, dtype=dtype).clear(self.cells.height)
            # An empty cell is an empty value; only a missing column is left out of a partial update.
            return self.cells[name].fill_null("") if self.partial else self.cells[name]

        return pl.DataFrame([column(name, dtype) for name, dtype in schema.items()]).with_row_index(INDEX)

    def mentions(self, text: str) -> bool:
        return any(text in f'"{name}"' for name in self.cells.columns)
