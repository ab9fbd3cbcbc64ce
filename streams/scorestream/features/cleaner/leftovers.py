"""Finds the elements that an erasure has left without a record, and gives them other names."""

import re
from collections.abc import Collection

import polars as pl
import sqlalchemy as sa

from scorestream.storage import segments, streams
from scorestream.storage.schema import next_number

ERASED = re.compile(r"\(erased [0-9]+\)")


def held_by_no_record(connection: sa.Connection, elements: set[str], fields: Collection[str] = ()) -> set[str]:
    """In any field, or in any of `fields`."""
    for stream in streams.every(connection) if elements else ():
        for frame in segments.read(connection, stream):
            for column in frame:
                is_read = column.name in fields if fields else not column.name.startswith("::")
                if elements and is_read and column.dtype != pl.Duration:  # a duration has no cast
                    texts = (column.explode(empty_as_null=False) if column.dtype == pl.List else column).unique()
                    elements.difference_update(texts.cast(pl.String))
    return elements


def new_names(connection: sa.Connection, elements: set[str]) -> dict[str, str]:
    # A set's order is arbitrary, so the numbers say nothing of the names.
    return {element: f"(erased {next_number(connection, 'erased elements')})" for element in elements}
