"""The list of scorecards, under every target that is missed."""

from collections import Counter
from contextlib import suppress
from functools import partial

from fastapi import APIRouter, BackgroundTasks, Request, Response

from scorestream.errors import UsageError
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot
from scorestream.query.variants import varied
from scorestream.web.access import DomainViewer
from scorestream.web.charts import sparkline
from scorestream.web.parameters import Choice, Compare, Domains, Last, notes_for, open_domains, open_indicators
from scorestream.web.ranges import HISTORY, PageRange, seen_now
from scorestream.web.rendering import NavigationLink, PageNumber, render
from scorestream.web.scorecards import partial_periods, prepare_outlooks, recorded_values, scorecard
from scorestream.web.watched import verdicts

router = APIRouter()
NAVIGATION = [NavigationLink("Scorecards", "/", 10)]

_PAGE = 25


@router.get("/")
def scorecard_list(
    request: Request,
    visitor: DomainViewer,
    afterwards: BackgroundTasks,
    find: str = "",
    last: Last = None,
    seen: str | None = None,
    frequency: str | None = None,
    compare: Compare = "usual",
    domain: Domains = (),
    page: PageNumber = 1,
) -> Response:
    span, cards, notes = PageRange(last=last, seen=seen), [], {}
    with visitor.site.snapshot() as served:
        d = served.definitions
        names = open_indicators(visitor, d, domain, find)
        for name in names[(page - 1) * _PAGE :][:_PAGE]:
            snapshot = _by_frequency(served, name, frequency)
            query = span.query(snapshot, partial(Choice(domain=domain).query, visitor, snapshot, name, ()), HISTORY)
            card = scorecard(snapshot, query, compare=compare)
            cards.append((card, recorded_values(snapshot, card)))
            notes[name] = [*notes_for(visitor, served, name), *partial_periods(snapshot, card)]
        judged = verdicts(visitor, served, names, domain, span.last, span.cut_at) if cards else []
        seen = seen_now(served, {periods_of(d, name) for name in names})
    afterwards.add_task(prepare_outlooks)  # while the visitor chooses an indicator
    missed = [verdict for verdict in judged if verdict.is_missed]
    return render(
        request,
        "scorecards.html",
        cards=cards,
        sparkline=sparkline,
        notes=notes,
        missed=missed,
        misses=Counter(verdict.standing.indicator for verdict in missed),
        judged=Counter(verdict.standing.indicator for verdict in judged if verdict.standing.met is not None),
        span=span,
        seen=seen,
        paging=(page, _PAGE, len(names)),
        domains=open_domains(visitor, d),
    )


def _by_frequency(served: Snapshot, indicator: str, frequency: str | None) -> Snapshot:
    """An indicator that cannot have the frequency keeps its own."""
    with suppress(UsageError):
        return varied(served, indicator, frequency)
    return served
