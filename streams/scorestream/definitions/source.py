"""A source: the records of one table that meet a condition, looked at once a period."""

from typing import Annotated, Literal

from pydantic import Field

from scorestream.definitions.base import Model
from scorestream.definitions.limits import Limit
from scorestream.definitions.values import Frequency, Names, spelled


class TextIndex(Model):
    fields: Annotated[Names, Field(min_length=1)]
    stop_words: Names = ()
    system_stop_words: bool = True
    phrases: Names = ()


class Source(Model):
    table: str
    title: str | None = None
    description: str | None = None
    frequency: Frequency = "daily"
    shifts: str | None = None
    history: Annotated[Literal["as_it_was", "restated"], spelled(("as_it_was", "restated"), {})] = "as_it_was"
    where: str | None = None
    query: str | None = None
    changes_of: str | None = None
    max_rows_per_source: Limit | None = None
    text_index: TextIndex | None = None
