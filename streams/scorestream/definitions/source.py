"""A source: the records of one table that meet a condition, looked at once a period."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from scorestream.definitions.base import Entry, Model
from scorestream.definitions.limits import Limit
from scorestream.definitions.problems import Report
from scorestream.definitions.resolve import source_condition
from scorestream.definitions.scopes import source_reader
from scorestream.definitions.values import Frequency, Names, spelled
from scorestream.expressions.tree import Node

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions


class TextIndex(Model):
    fields: Annotated[Names, Field(min_length=1)]
    stop_words: Names = ()
    system_stop_words: bool = True
    phrases: Names = ()


class Source(Entry):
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

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        if self.shifts is not None:
            report.knows("shifts", self.shifts, d.shifts, "shifts")
            if self.frequency != "shift":
                report.error("must be 'shift', since the source names shifts", "frequency")
        elif self.frequency == "shift":
            report.error("is needed with `frequency: shift`, to say which shifts", "shifts")
        if self.changes_of is not None and self.history == "restated":
            report.error("cannot be restated with 'changes_of': a record's latest version shows no changes", "history")
        if not report.knows("tables", self.table, d.tables, "table"):
            return
        reader = source_reader(d, name)
        reader.check_condition(self.where, self.query, report)
        with report.trying("changes_of"):
            if self.changes_of is not None and reader.field(self.changes_of).via:
                report.error(f"must be a field of {self.table!r} itself, not one behind a reference", "changes_of")
        for index, text in enumerate(self.text_index.fields if self.text_index else ()):
            keys = ("text_index", "fields", index)
            with report.trying(*keys):
                if (field := reader.field(text)).via or field.type != "text":
                    report.error(f"{text!r} must be a text field of {self.table!r} itself", *keys)

    def reads(self, d: "Definitions", name: str) -> Iterator[tuple[str, Node]]:
        yield self.table, source_condition(d, name)
        for field in (self.changes_of, *(self.text_index.fields if self.text_index else ())):
            if field is not None:
                yield self.table, source_reader(d, name).field(field)
