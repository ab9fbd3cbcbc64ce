"""Which scores differ between the served generation and the one that is building."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import merge
from itertools import groupby, repeat

from scorestream.analytics.scores import periods_of
from scorestream.analytics.snapshot import Reader, Snapshot
from scorestream.publishing import cells, scope
from scorestream.publishing.cells import Change
from scorestream.publishing.drafts import drafts
from scorestream.publishing.writing import Counts
from scorestream.store import generations
from scorestream.store.reports import Report, Subject

_EXAMPLES = 10


@dataclass
class Difference(Counts):
    """Of one indicator. A period that is withheld on one side has no scores on that side."""

    periods: dict[int, str] = field(default_factory=dict)  # the names of those with a changed score, by start
    examples: list[tuple[Subject, str, Change]] = field(default_factory=list)  # with the period's name; totals first


def compare_generations(reader: Reader) -> dict[str, Difference]:
    """For each indicator with a changed score in any collected cut. Both sides are read from one snapshot."""
    found: dict[str, Difference] = {}
    with reader.snapshot(building=True) as new:
        old = Snapshot(reader, new.connection, generations.served(new.connection), new.now)
        for name in {**old.definitions.indicators, **new.definitions.indicators}:
            sides = [
                scope.subjects_of(side, name) if name in side.definitions.indicators else [] for side in (old, new)
            ]
            held = [side for side, subjects in zip((old, new), sides, strict=True) if subjects]
            first = min(periods_of(side.definitions, name).start(scope.first_period(side, name)) for side in held)
            for subject in dict.fromkeys((*sides[0], *sides[1])):
                before = _reports(old, subject, first) if subject in sides[0] else iter(())
                after = _reports(new, subject, first) if subject in sides[1] else iter(())
                for report, changes in _changes(before, after):
                    difference = found.setdefault(name, Difference())
                    difference.add(changes)
                    difference.periods[report.period_start] = report.period
                    room = _EXAMPLES - len(difference.examples)
                    difference.examples += [(subject, report.period, change) for change in changes[:room]]
    return found


def _reports(snapshot: Snapshot, subject: Subject, first: int) -> Iterator[Report]:
    periods = periods_of(snapshot.definitions, subject.indicator)
    for _, found in drafts(snapshot, subject, range(periods.holding(first), periods.holding(snapshot.now) + 1)):
        yield from found.values()


def _changes(before: Iterator[Report], after: Iterator[Report]) -> Iterator[tuple[Report, list[Change]]]:
    """Both come in order of time."""
    tagged = merge(zip(before, repeat(0)), zip(after, repeat(1)), key=lambda pair: pair[0].period_start)
    for _, pairs in groupby(tagged, lambda pair: pair[0].period_start):
        texts = [cells.EMPTY, cells.EMPTY]
        for report, side in pairs:
            texts[side] = report.cells
        if changes := cells.differences(*texts):
            yield report, changes
