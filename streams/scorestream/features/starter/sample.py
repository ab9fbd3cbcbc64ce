"""A table's first records as flat text cells, with what their messages say about them."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from scorestream.cluster_names import DEFAULT
from scorestream.model.definitions.table import FieldType

FILE = "::file"  # among the cells: the number of the file that the row is from
MESSAGE_KEY = "message_key"  # the name for a key that no field of the records holds

# For an error about a single record, which is how such a page is read.
PAGE_HINT = "if it is an API's page with several arrays, save the one that counts as its own file"


@dataclass(frozen=True)
class Sample:
    origin: str  # for people to read
    name: str
    cells: pl.DataFrame
    paths: tuple[str, ...] = ()
    topic: str | None = None
    is_whole: bool = True  # whether it has all the records of its files or topic
    is_tabular: bool = False
    cluster: str = DEFAULT
    envelope: str | dict[str, Any] = "plain"  # a map has the keys of a declared one
    is_log: bool = False  # whether the envelope tells a change from a snapshot's row, and dates it
    last_sent: int | None = None  # None where the records have no time but that of their load
    key: tuple[str, ...] = ()  # as the messages name it
    likely_key: str | None = None  # the field that holds the messages' keys
    types: dict[str, FieldType] = field(default_factory=dict)  # by the schema
    tables: tuple[str, ...] = ()  # those that the messages come from, the commonest first
    defaulted: tuple[str, ...] = ()  # see `defaulted_fields`

    @property
    def is_from_database(self) -> bool:
        """Such a feed has the changes in their true order, which a column such as `updated_at` may contradict."""
        return isinstance(self.envelope, str) and self.envelope not in ("plain", "servicenow")

    @property
    def has_changes(self) -> bool:
        """Whether records that share a key can be put in order without a field that dates them."""
        is_dated = isinstance(self.envelope, dict) and bool(self.envelope["time"])
        return self.is_from_database or is_dated or self.last_sent is not None
