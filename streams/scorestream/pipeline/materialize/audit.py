"""The audit of final periods: what changed and why."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from scorestream.pipeline.materialize import sharing
from scorestream.query.snapshot import Snapshot
from scorestream.storage import restatements
from scorestream.storage.restatements import Restatement


class ScoreChange(NamedTuple):
    """A change to one score. A value is None where there was no cell, or a cell without a value."""

    at: int
    cause: str
    fingerprint: str  # of the definitions
    indicator: str
    domain: str | None
    period: str
    breakdowns: tuple[str, ...]
    elements: tuple[str | None, ...]  # None for Unmatched; empty if only the status of the whole report changed
    before: float | None
    after: float | None
    status_before: str
    status: str


def score_changes(
    snapshot: Snapshot,
    indicator: str | None = None,
    *,
    grouping: tuple[str, ...] | None = (),
    domain: str | None = None,
    starts: range | None = None,
    since: int = 0,
    cause: str | None = None,
    limit: int = 100,
) -> Iterator[ScoreChange]:
    """The latest first. `grouping` None stands for every grouping, and `domain` None for the scores of all records."""
    equal = {"indicator": indicator, "cause": cause, "domain": domain or ""}
    if grouping is not None:
        equal |= dict(zip(("breakdown", "second_breakdown"), (*sorted(grouping), "", ""), strict=False))
    wanted = {name: value for name, value in equal.items() if value is not None}
    found = restatements.latest(snapshot.connection, wanted, starts, since, limit)
    return islice((change for restatement in found for change in _score_changes(snapshot, restatement)), limit)


def _score_changes(snapshot: Snapshot, restatement: Restatement) -> Iterator[ScoreChange]:
    for elements, before, after in sharing.changes_in(snapshot.connection, restatement) or [((), None, None)]:
        yield ScoreChange(
            *(restatement.at, restatement.cause, restatement.fingerprint, restatement.indicator),
            *(restatement.domain or None, restatement.period, restatement.subject.grouping),
            tuple(element or None for element in elements),
            None if before is False else before,
            None if after is False else after,
            restatement.status_before,
            restatement.status,
        )
