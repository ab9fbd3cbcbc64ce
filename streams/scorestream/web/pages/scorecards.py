"""The list of scorecards."""

from fastapi import APIRouter, BackgroundTasks, Request, Response

from scorestream.web.access import DomainViewer
from scorestream.web.charts import sparkline
from scorestream.web.parameters import Choice, Domains, Last, notes_for, open_domains, open_indicators
from scorestream.web.rendering import NavigationLink, PageNumber, render
from scorestream.web.scorecards import prepare_outlooks, recent, scorecard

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
    domain: Domains = (),
    page: PageNumber = 1,
) -> Response:
    with visitor.site.snapshot() as snapshot:
        d = snapshot.definitions
        names = open_indicators(visitor, d, domain, find)
        queries = (
            Choice(domain=domain).query(visitor, snapshot, name, last=last)
            for name in names[(page - 1) * _PAGE :][:_PAGE]
        )
        cards = [scorecard(snapshot, recent(query)) for query in queries]
        notes = {card.query.indicator: notes_for(visitor, snapshot, card.query.indicator) for card in cards}
    afterwards.add_task(prepare_outlooks)  # while the visitor chooses an indicator
    return render(
        request,
        "scorecards.html",
        cards=[(card, sparkline([row.value for row in card.ended])) for card in cards],
        notes=notes,
        paging=(page, _PAGE, len(names)),
        domains=open_domains(visitor, d),
    )
