"""The parameters that narrow a question, for routes and pages alike. The visitor's domains always apply."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import fastapi

from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.expressions.series import parse_series
from scorestream.pipeline.materialize.reported import reported_at
from scorestream.query.elements import catalogue
from scorestream.query.notes import notes
from scorestream.query.parsing import element_words, one_period, parse_query
from scorestream.query.query import Query
from scorestream.query.rows import Element, rows
from scorestream.query.selection import covered, has_domains, permitted
from scorestream.query.snapshot import Snapshot
from scorestream.query.variants import parse_variant, varied
from scorestream.suggest import is_found
from scorestream.web.access import Visitor

_PERIOD = "Such as 2026-03-05, 2026-03-05T14:00, 2026-W10, 2026-03 or today."
_SPANS = ("day", "week", "month", "quarter", "year")
_FREQUENCIES = ("hourly", "daily", "weekly", "monthly", "quarterly", "yearly")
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
Compare = Annotated[
    Literal["usual", "previous", "year"],
    fastapi.Query(description="`usual` is a week before for a day, shift or hour, and otherwise `previous`."),
]
Contains = Annotated[str, fastapi.Query(max_length=200, description="Words, each a part of the name or the title.")]
AsReported = Annotated[str | None, fastapi.Query(description="A time: as it stood then.")]
Domains = Annotated[tuple[str, ...], fastapi.Query(description="Only this domain and those below it.")]


@dataclass
class Choice:
    element: Annotated[
        tuple[str, ...], fastapi.Query(description="`BREAKDOWN=VALUE`, with a value or a label. No value is Unmatched.")
    ] = ()
    domain: Domains = ()
    children: Annotated[bool, fastapi.Query(description="An element includes those below it.")] = False

    def query(
        self,
        visitor: Visitor,
        snapshot: Snapshot,
        indicator: str,
        by: Iterable[str] = (),
        first: str | None = None,
        last: str | None = None,
        series: str | None = None,
    ) -> Query:
        # A table of elements spans all domains. To a limited visitor, an element that it lacks is one without records.
        pairs = {words: element_words(words) for words in self.element}
        lacking = {
            words: (name, word)
            for words, (name, word) in pairs.items()
            if _is_private(visitor, snapshot, name) and not catalogue(snapshot, name).named(word)
        }
        query = parse_query(
            snapshot,
            indicator,
            by=by,
            elements=[words for words in pairs if words not in lacking],
            first=first,
            last=last,
            series=series,
            domain=self.domain,
            children=self.children,
            allowed_domains=visitor.allowed_domains,
        )
        return replace(query, elements=(*query.elements, *lacking.values()))

    def period_query(
        self,
        visitor: Visitor,
        snapshot: Snapshot,
        indicator: str,
        period: str,
        by: Iterable[str] = (),
        series: str | None = None,
    ) -> Query:
        one_period(snapshot, indicator, period, parse_series(series) if series else None)
        return self.query(visitor, snapshot, indicator, by, period, period, series)


Chosen = Annotated[Choice, fastapi.Depends()]


@dataclass
class Variation:
    frequency: Annotated[str | None, fastapi.Query(description="As if the source were `monthly`, for example.")] = None
    timezone: Annotated[str | None, fastapi.Query(description="As if the source had this time zone.")] = None
    current: Annotated[bool, fastapi.Query(description="Closed periods with all that has changed since.")] = False

    @contextmanager
    def snapshot(
        self, visitor: Visitor, indicator: str, as_reported: str | None = None, *, shares_deltas: bool = False
    ) -> Iterator[Snapshot]:
        with visitor.site.snapshot() as served:
            served.shares_deltas = shares_deltas
            yield reported_at(
                varied(served, indicator, self.frequency, self.timezone, self.current), as_reported or None
            )


Varied = Annotated[Variation, fastapi.Depends()]


def open_indicators(visitor: Visitor, d: Definitions, domain: Sequence[str] = (), contains: str = "") -> list[str]:
    """Those that can be read in the chosen domains, and whose name, title or description holds every word."""
    whole = covered(d, permitted(d, list(filter(None, domain)), visitor.allowed_domains)) is None
    return [
        name
        for name, indicator in d.indicators.items()
        if whole or has_domains(d, name)
        if is_found(contains, name, indicator.title, indicator.description)
    ]


def notes_for(visitor: Visitor, snapshot: Snapshot, indicator: str) -> list[str]:
    """In full only for those who may read the dead letters."""
    return notes(snapshot, indicator, in_full=visitor.may("admin"))


def open_domains(visitor: Visitor, d: Definitions) -> list[str]:
    """Those to offer in a picker."""
    visible = covered(d, visitor.allowed_domains)
    declared = {*d.domains.hierarchy, *filter(None, d.domains.hierarchy.values())}
    return sorted(declared if visible is None else visible)


def frequency_names(snapshot: Snapshot, indicator: str) -> list[str]:
    """The common frequencies by which the indicator can be read, beside its own."""
    names = []
    for name in (*_FREQUENCIES, *snapshot.definitions.shifts):
        with suppress(UsageError):
            names += [name] if parse_variant(snapshot.definitions, indicator, name).frequency else []
    return names


def series_names(frequency: str) -> list[str]:
    """The common series that apply to scores of that frequency."""
    names = []
    for name in (f"{window} {aggregate}" for window in _SERIES for aggregate in ("SUM", "AVG")):
        with suppress(UsageError):
            parse_series(name).frequency_over(frequency)
            names.append(name)
    return names


def shown_elements(
    visitor: Visitor, snapshot: Snapshot, query: Query, breakdown: str, word: str | None
) -> list[Element]:
    """At least one for a word that the query was asked with.

    A limited visitor is told only of those that their own records have, and otherwise gets the word back.
    """
    elements = catalogue(snapshot, breakdown)
    values = elements.named(word)
    if not word or values == [None] or not _is_private(visitor, snapshot, breakdown):
        return [Element(value, elements.label(value)) for value in values]
    held = {row.elements[0] for row in rows(snapshot, replace(query, by=(breakdown,))) if not row.is_withheld}
    return sorted(element for element in held if element.value in values) or [Element(word, word)]


def _is_private(visitor: Visitor, snapshot: Snapshot, breakdown: str) -> bool:
    """Whether its elements come from a table that may hold more than the visitor's domains."""
    d = snapshot.definitions
    found = d.breakdowns.get(breakdown)
    return bool(found and found.elements_from) and covered(d, visitor.allowed_domains) is not None
