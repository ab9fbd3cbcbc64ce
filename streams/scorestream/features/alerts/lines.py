"""The thresholds to draw beside scores."""

from typing import NamedTuple

from scorestream.features.targets.subjects import attached
from scorestream.query.query import Query
from scorestream.query.snapshot import Snapshot


class Line(NamedTuple):
    name: str  # the threshold's title or name
    condition: str  # above or below
    value: float


def threshold_lines(snapshot: Snapshot, query: Query) -> list[Line]:
    """Those with a fixed value, of exactly the query's scores."""
    return [
        Line(threshold.title or name, condition, value)
        for name, threshold in attached(snapshot, snapshot.definitions.alerts.thresholds, query).items()
        for condition, value in (("above", threshold.above), ("below", threshold.below))
        if value is not None
    ]
