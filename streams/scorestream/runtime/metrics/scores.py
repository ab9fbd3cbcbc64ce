"""Current scores. They come from the reports, so that a scrape computes none."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import accumulate

from scorestream.pipeline.materialize import cells, sharing
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.metrics.names import Metric, Sample
from scorestream.storage import reports
from scorestream.storage.reports import StoredReport

MOST_BREAKDOWN_SERIES = 2_000
LONGEST_ELEMENT = 200  # characters


def score_samples(snapshot: Snapshot, domains: Collection[str] | None) -> Iterator[Sample]:
    """For each of the domains with those below it, or with None for all records together."""
    d, connection, domains = snapshot.definitions, snapshot.connection, domains or [""]
    starts = defaultdict(list)
    for name in d.indicators:
        periods = periods_of(d, name)
        starts[periods.start(periods.holding(snapshot.now))].append(name)

    for total in reports.starting_at(connection, starts, [""], domains):
        yield Metric.SCORE_WITHHELD, (total.indicator, total.domain), total.status == "withheld"
        if (value := cells.decode(total.cells).get(())) is not None:
            yield Metric.SCORE, (total.indicator, total.domain), value

    # A part of a breakdown would add up to a wrong total, so each is given whole or not at all.
    heads = reports.starting_at(connection, starts, d.breakdowns, domains, cells=False)
    heads.sort(key=lambda head: (head.size, head.subject))
    fitting = heads[: sum(so_far <= MOST_BREAKDOWN_SERIES for so_far in accumulate(head.size for head in heads))]
    subjects, largest = {head.subject for head in fitting}, fitting[-1].size if fitting else 0
    small = sharing.filled(connection, reports.starting_at(connection, starts, d.breakdowns, domains, largest=largest))
    decoded = ((report, cells.decode(report.cells)) for report in small if report.subject in subjects)
    given = {report: scores for report, scores in decoded if all(len(key[0]) <= LONGEST_ELEMENT for key in scores)}
    yield from _elements(snapshot, given)
    yield Metric.BREAKDOWN_SERIES_OMITTED, (), sum(head.size for head in heads) - sum(report.size for report in given)


def _elements(snapshot: Snapshot, given: dict[StoredReport, dict[cells.Elements, float | None]]) -> Iterator[Sample]:
    breakdowns, elements = {report.breakdown for report in given}, {key[0] for one in given.values() for key in one}
    labels = reports.labels_of(snapshot.connection, breakdowns, elements)
    for report, scores in given.items():
        for (element,), value in scores.items():
            if value is not None:
                label = labels.get((report.breakdown, element), element)[:LONGEST_ELEMENT]
                yield Metric.BREAKDOWN_SCORE, (report.indicator, report.domain, report.breakdown, element, label), value
