"""The parameters that narrow a question, for routes and pages alike. The visitor's domains always apply."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated

import fastapi

from scorestream.analytics.asking import ask
from scorestream.analytics.domains import covered, has_domains, permitted
from scorestream.analytics.elements import catalogue
from scorestream.analytics.query import Query
from scorestream.analytics.rows import rows
from scorestream.analytics.snapshot import Snapshot
from scorestream.definitions.model import Definitions
from scorestream.definitions.series import parse_series
from scorestream.errors import UsageError
from scorestream.records.asking import ask_one
from scorestream.web.access import Visitor

_PERIOD = "Such as 2026-03-05, 2026-03-05T14:00, 2026-W10, 2026-03 or today."
_SPANS = ("day", "week", "month", "quarter", "year")
_SERIES = (
    *(f"{length} running" for length in ("24h", "7d", "28d", "30d", "4w", "13w", "3m", "12m", "4q")),
    *(f"By {span}" for span in _SPANS),
    *(f"{span.capitalize()} to date" for span in _SPANS),
)

First = Annotated[str | None, fastapi.Query(alias="from", description=f"The first period. {_PERIOD}")]
Last = Annotated[str | None, fastapi.Query(alias="to", description="The last period.")]
Period = Annotated[str, fastapi.Query(description=f"One period, or a day or time within it. {_PERIOD}")]
By = Annotated[tuple[str, ...], fastapi.Query(description="A breakdown: a row for each of its elements.")]
SeriesName = Annotated[str | None, fastapi.Query(description="Such as `7d running SUM` or `By month AVG`.")]
Domains = Annotated[tuple[str, ...], fastapi.Query(description="Only this domain and those below it.")]


@dataclass
class Choice:
    element: Annotated[
        tuple[str, ...], fastapi.Query(description="`BREAKDOWN=VALUE`, with a value or a label. No value is Unmatched.")
    ] = ()
    domain: Domains = ()
    children: Annotated[bool, fastapi.Query(description="An element includes those below it.")] = False

    def ask(
        self,
        visitor: Visitor,
        snapshot: Snapshot,
        indicator: str,
        by: Iterable[str] = (),
        first: str | None = None,
        last: str | None = None,
        series: str | None = None,
    ) -> Query:
        return ask(
            snapshot,
            indicator,
            by=by,
            elements=self.element,
            first=first,
            last=last,
            series=series,
            domain=self.domain,
            children=self.children,
            allowed_domains=visitor.allowed_domains,
        )

    def ask_one(
        self, visitor: Visitor, snapshot: Snapshot, indicator: str, period: str, by: Iterable[str] = ()
    ) -> Query:
        return ask_one(
            snapshot,
            indicator,
            period,
            by=by,
            elements=self.element,
            domain=self.domain,
            children=self.children,
            allowed_domains=visitor.allowed_domains,
        )


Chosen = Annotated[Choice, fastapi.Depends()]


def open_indicators(visitor: Visitor, d: Definitions, domain: Sequence[str] = (), contains: str = "") -> list[str]:
    """Those that can be read in the chosen domains, and whose name, title or description holds every word."""
    whole = covered(d, permitted(d, list(filter(None, domain)), visitor.allowed_domains)) is None
    words = contains.casefold().replace(",", " ").split()
    return [
        name
        for name, indicator in d.indicators.items()
        if whole or has_domains(d, name)
        if all(word in f"{name} {indicator.title or ''} {indicator.description or ''}".casefold() for word in words)
    ]


def open_domains(visitor: Visitor, d: Definitions) -> list[str]:
    """Those to offer in a picker."""
    visible = covered(d, visitor.allowed_domains)
    declared = {*d.domains.hierarchy, *filter(None, d.domains.hierarchy.values())}
    return sorted(declared if visible is None else visible)


def series_names(frequency: str) -> list[str]:
    """The common series that apply to scores of that frequency."""
    names = []
    for name in (f"{window} {aggregate}" for window in _SERIES for aggregate in ("SUM", "AVG")):
        with suppress(UsageError):
            parse_series(name).frequency_over(frequency)
            names.append(name)
    return names


def element_label(visitor: Visitor, snapshot: Snapshot, query: Query, breakdown: str, value: str | None) -> str:
    """A table of labels spans all domains, so a limited visitor is told only those that their own records have."""
    if value and visitor.domains:
        held = (row.elements[0] for row in rows(snapshot, replace(query, by=(breakdown,))))
        return next((element.label for element in held if element.value == value), value)
    return catalogue(snapshot, breakdown).label(value)
