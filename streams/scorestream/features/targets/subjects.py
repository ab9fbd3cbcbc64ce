"""The scores that a target, a threshold or a control chart is attached to."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from scorestream.errors import UsageError
from scorestream.model.definitions.alerts import ScoreSelector
from scorestream.model.definitions.model import Definitions
from scorestream.query.parsing import spelled_elements
from scorestream.query.query import Query
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.wording import heading

_S = TypeVar("_S", bound=ScoreSelector)


def query_of(snapshot: Snapshot, subject: ScoreSelector, window: range = range(0)) -> Query:
    """Raises `UsageError` for an element that its table does not hold."""
    elements = tuple(
        pair
        for breakdown, word in subject.elements.items()
        for pair in spelled_elements(snapshot, subject.indicator, breakdown, word or "")
    )
    domain = (subject.domain,) if subject.domain else None
    return Query(subject.indicator, window, (), elements, domain, subject.over_time)


def attached(snapshot: Snapshot, subjects: Mapping[str, _S], query: Query) -> dict[str, _S]:
    """Those of exactly the query's indicator, elements, series and domain. A query with `by` has none.

    A `By` series without any has those of the same series with or without its `+`, whose ended periods are the same.
    """
    found = _attached(snapshot, subjects, query)
    if not found and query.series and query.series.kind == "by":
        return _attached(
            snapshot, subjects, replace(query, series=replace(query.series, partial=not query.series.partial))
        )
    return found


def _attached(snapshot: Snapshot, subjects: Mapping[str, _S], query: Query) -> dict[str, _S]:
    found, wanted = {}, _scope(snapshot, query)
    for name, subject in subjects.items():
        with suppress(UsageError):
            if subject.indicator == query.indicator and _scope(snapshot, query_of(snapshot, subject)) == wanted:
                found[name] = subject
    return found


def details_of(d: Definitions, subject: ScoreSelector, labels: Mapping[str, str]) -> list[str]:
    """Its elements, series and domain in the reader's words. `labels` are its elements', by breakdown."""
    elements = (f"{d.breakdowns[key].title or heading(key)}: {label}" for key, label in labels.items())
    return list(filter(None, [*elements, str(subject.over_time or ""), subject.domain and f"Domain: {subject.domain}"]))


def is_visible(d: Definitions, domain: str | None, allowed_domains: Collection[str] | None) -> bool:
    """Whether a reader who is limited to those domains may know of something that is attached to `domain`."""
    visible = covered(d, allowed_domains)
    return visible is None or domain in visible


def _scope(snapshot: Snapshot, query: Query) -> Hashable:
    domains = covered(snapshot.definitions, query.domain)
    return query.by, frozenset(query.elements), query.series, domains, query.children and bool(query.elements)
