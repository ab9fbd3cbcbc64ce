"""The indicators with records of their own that a score rests on."""

from dataclasses import replace

from scorestream.errors import UsageError
from scorestream.model.definitions.resolve import components_of
from scorestream.query.query import Query
from scorestream.query.scores import component_query
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known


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
    return [leaf for part in parts for leaf in _leaves(snapshot, component_query(snapshot, query, part))]
