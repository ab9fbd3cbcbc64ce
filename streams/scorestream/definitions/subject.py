"""What a target, a threshold or a control chart is attached to."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from scorestream.definitions.base import Entry
from scorestream.definitions.components import breakdowns_of, frequency_of
from scorestream.definitions.problems import Report
from scorestream.expressions.series import Series, parse_series
from scorestream.suggest import did_you_mean

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions


class Subject(Entry):
    """One score a period: an indicator, narrowed to one element of each of some breakdowns, a series and a domain."""

    indicator: str
    elements: dict[str, str | None] = {}  # by breakdown, a value or a label; None is Unmatched
    series: str | None = None
    domain: str | None = None

    @property
    def over_time(self) -> Series | None:
        return parse_series(self.series) if self.series else None

    @property
    def scope(self) -> Hashable:
        return self.indicator, frozenset(self.elements.items()), self.over_time, self.domain

    @property
    def caption(self) -> str:
        """Such as `open (priority=1, 7d running AVG, emea)`."""
        elements = (f"{breakdown}={element or ''}" for breakdown, element in self.elements.items())
        details = ", ".join(str(part) for part in (*elements, self.over_time, self.domain) if part)
        return f"{self.indicator} ({details})" if details else self.indicator

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        if not report.knows("indicators", self.indicator, d.indicators, "indicator"):
            return
        with report.trying("series"):
            if series := self.over_time:
                series.frequency_over(frequency_of(d, self.indicator))
        for breakdown, element in self.elements.items():
            if report.knows("breakdowns", breakdown, d.breakdowns, "elements", breakdown):
                self._check_element(d, breakdown, element, report.within("elements", breakdown))
        source = d.sources.get(d.indicators[self.indicator].source or "")
        if self.domain and source and source.table in d.tables and d.tables[source.table].domain is None:
            report.error(f"does not apply: the table {source.table!r} names no 'domain' field", "domain")

    def _check_element(self, d: "Definitions", breakdown: str, element: str | None, report: Report) -> None:
        found = d.breakdowns[breakdown]
        known = {*found.fixed_elements, *found.labels.values(), found.unmatched_label}
        if element and found.fixed_elements and element not in known:
            report.error(f"{breakdown!r} has no element {element!r}{did_you_mean(element, known)}")
        if d.indicators[self.indicator].kind == "manual" and breakdown not in breakdowns_of(d, self.indicator):
            report.error(f"the manual indicator {self.indicator!r} has no breakdown {breakdown!r}")
