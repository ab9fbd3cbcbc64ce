"""The indicators with records of their own that a score rests on."""

from dataclasses import replace

from scorestream.analytics.elements import catalogue
from scorestream.analytics.query import Query
from scorestream.analytics.scores import known
from scorestream.analytics.snapshot import Snapshot
from scorestream.definitions.components import components_of
from scorestream.errors import UsageError


def leaves(snapshot: Snapshot, query: Query) -> list[Query]:
    """The query itself, or for a formula those for its components at any depth, each for one period."""
    if len(query.window) != 1:
        raise UsageError("records belong to one period")
    known("indicator", query.indicator, snapshot.definitions.indicators)
    return _leaves(snapshot, replace(query, by=()))


def _leaves(snapshot: Snapshot, query: Query) -> list[Query]:
    d = snapshot.definitions
    if (
        query.series
        or not d.indicators[query.indicator].collect_records
        or not (parts := components_of(d, query.indicator))
    ):
        return [query]
    found = []
    for part in parts:
        pinned = [(name, element) for name, word in part.pinned for element in catalogue(snapshot, name).named(word)]
        followed = [pair for pair in query.elements if part.follows_breakdown and pair[0] not in dict(part.pinned)]
        window = range(query.window.start - part.periods_back, query.window.stop - part.periods_back)
        asked = replace(
            query, indicator=part.indicator, window=window, elements=(*followed, *pinned), series=part.series
        )
        found += _leaves(snapshot, asked)
    return found
