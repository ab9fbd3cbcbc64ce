"""Domains: the tenants or units that records belong to."""

from typing import TYPE_CHECKING

from scorestream.definitions.base import Entry
from scorestream.definitions.cycles import check_parents
from scorestream.definitions.problems import Report

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions


class Domains(Entry):
    hierarchy: dict[str, str | None] = {}  # child: parent
    aggregate: str | None = None  # the name of the domain that holds all others

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        check_parents(self.hierarchy, report.within("hierarchy"))
        if self.aggregate is not None and self.aggregate in (*self.hierarchy, *self.hierarchy.values()):
            report.error(f"{self.aggregate!r} is a domain in the hierarchy; choose another name", "aggregate")
        if (self.hierarchy or self.aggregate) and not any(table.domain for table in d.tables.values()):
            report.warn("no table names its 'domain' field, so no record lies in a domain")
