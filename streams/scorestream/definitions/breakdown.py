"""A breakdown: how records are sorted into elements, and what the elements are called."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from scorestream.definitions.base import Entry, Model
from scorestream.definitions.cycles import check_parents
from scorestream.definitions.limits import Limit
from scorestream.definitions.problems import Report
from scorestream.definitions.resolve import breakdown_element
from scorestream.definitions.scopes import table_reader
from scorestream.definitions.values import Names
from scorestream.errors import ScorestreamError
from scorestream.expressions.scope import MAX_BRANCHES
from scorestream.expressions.tree import Node
from scorestream.suggest import did_you_mean

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions


class ElementTable(Model):
    """The records of `table` that meet the conditions are the allowed elements, each named by its key."""

    table: str
    label: str | None = None
    parent: str | None = None
    where: str | None = None
    query: str | None = None

    def check(self, d: "Definitions", report: Report) -> None:
        if not report.knows("tables", self.table, d.tables, "table"):
            return
        if len(d.tables[self.table].key) > 1:
            report.error(f"{self.table!r} has a key of several fields, so one value cannot name its records", "table")
        reader = table_reader(d, self.table)
        reader.check_condition(self.where, self.query, report)
        for key, name in (("label", self.label), ("parent", self.parent)):
            with report.trying(key):
                if name is not None and ((field := reader.field(name)).via or field.type == "list"):
                    report.error(f"{name!r} must be a single-valued field of {self.table!r} itself", key)

    def reads(self, d: "Definitions") -> list[Node]:
        reader = table_reader(d, self.table)
        named = [reader.field(name) for name in (self.label, self.parent) if name is not None]
        return [reader.condition(self.where, self.query), *named]


class Breakdown(Entry):
    value: str
    title: str | None = None
    description: str | None = None
    buckets: dict[str, tuple[Decimal | None, Decimal | None]] = {}  # label: start included, end excluded
    max_breakdown_elements: Limit | None = None
    elements: Annotated[Names, Field(min_length=1)] | None = None
    labels: dict[str, str] = {}
    parents: dict[str, str] = {}
    elements_from: ElementTable | None = None
    unmatched_label: str = "Unmatched"

    @property
    def fixed_elements(self) -> tuple[str, ...]:
        """All elements in their order, then the parents above them; empty unless the definitions list them."""
        listed = (*self.buckets, *(self.elements or ()))
        return tuple(dict.fromkeys((*listed, *self.parents.values()))) if listed else ()

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        """The value is checked by the indicators that use it, since its meaning depends on their sources."""
        if "=" in name:
            report.error("a breakdown's name cannot hold '=', which separates it from an element")
        if not any(name in indicator.breakdowns for indicator in d.indicators.values()):
            _check_unused(d, name, report)
        self._check_buckets(report.within("buckets"))
        check_parents(self.parents, report.within("parents"))
        if self.buckets and self.elements:
            report.error("cannot be combined with 'buckets', whose labels are the elements", "elements")
        if known := self.fixed_elements:
            for key, elements in (("labels", self.labels), ("parents", self.parents)):
                for element in elements.keys() - set(known):
                    report.error(f"{element!r} is not one of the elements{did_you_mean(element, known)}", key, element)
        if self.elements_from:
            self.elements_from.check(d, report.within("elements_from"))
            for key in ("buckets", "elements", "labels", "parents"):
                if getattr(self, key):
                    report.error("cannot be combined with 'elements_from'", key)

    def reads(self, d: "Definitions", name: str) -> Iterator[tuple[str, Node]]:
        if self.elements_from:
            yield from ((self.elements_from.table, node) for node in self.elements_from.reads(d))

    def _check_buckets(self, report: Report) -> None:
        if len(self.buckets) > MAX_BRANCHES:
            report.error(f"a breakdown has at most {MAX_BRANCHES} buckets; compute the label in 'value' instead")
        ranges = []
        for label, (start, end) in self.buckets.items():
            low, high = Decimal("-inf") if start is None else start, Decimal("inf") if end is None else end
            if not label:
                report.error("a bucket needs a label", label)
            if low < high:
                ranges.append((low, high, label))
            else:
                report.error("is empty: the start is included and the end excluded, so the end must be greater", label)
        for (_, end, earlier), (start, _, label) in pairwise(sorted(ranges)):
            if start < end:
                report.error(f"overlaps the bucket {earlier!r}", label)


def _check_unused(d: "Definitions", name: str, report: Report) -> None:
    """Its value must make sense for at least one source."""
    report.warn("no indicator uses this breakdown")
    failures = []
    for source in d.sources:
        try:
            breakdown_element(d, name, source)
        except ScorestreamError as error:
            failures.append(error)
        else:
            return
    if failures:
        with report.trying("value"):
            raise failures[0]
