"""Excel's date serials, which a cell without a date format holds: 45352.5 is noon on 1 March 2024.

As with decimal marks, only the file says that they are Excel's, so they are rewritten before they are typed or sent.
"""

from collections.abc import Mapping

import polars as pl

from scorestream.connectors.formats.values import fields
from scorestream.connectors.formats.values.spelling import Spelling, spelling_of
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import Type

# From 1982 to 2099, and the last day of 9999. In any unit from 1970, such a number is a time before 1971 or after 2051.
SERIAL = r"^(?:[3-6][0-9]{4}|7[0-2][0-9]{3}|730[0-4][0-9]|73050|2958465)(?:[.,][0-9]+)?$"


def with_serials_as_dates(frame: pl.DataFrame, table: Table, columns: Mapping[str, Type]) -> pl.DataFrame:
    """In the fields of times for which the table sets no unit."""
    for name, type in columns.items():
        if type in ("date", "datetime") and name in frame and spelling_of(table, name, type).unit is None:
            frame = frame.with_columns(as_dates(frame[name], frame[name].str.contains(SERIAL)))
    return frame


def as_dates(cells: pl.Series, serials: pl.Series, offset: str = "0d") -> pl.Series:
    """With the cells in the mask `serials` written as local times."""
    if not serials.any():
        return cells
    times = fields.read(cells.filter(serials).str.replace(",", "."), "datetime", Spelling(unit="days", serial=True))
    return cells.clone().scatter(serials.arg_true(), times.dt.offset_by(offset).dt.to_string("%Y-%m-%d %H:%M:%S"))
