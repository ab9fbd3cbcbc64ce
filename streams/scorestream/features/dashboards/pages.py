"""The dashboards' page."""

from typing import Literal
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response

from scorestream.errors import UsageError
from scorestream.features.dashboards import pickers
from scorestream.features.dashboards.board import Board, read_board
from scorestream.features.dashboards.current import current_dashboards
from scorestream.features.dashboards.links import Links
from scorestream.features.dashboards.reports import MEDIA_TYPES, TILE_HELPERS, file_name, report_file
from scorestream.features.dashboards.selection import LATEST, Wanted, select
from scorestream.query.selection import ForeignDomain, has_domains
from scorestream.suggest import did_you_mean
from scorestream.web.access import DomainViewer
from scorestream.web.parameters import Choice, Chosen, open_domains
from scorestream.web.rendering import NavigationLink, render
from scorestream.wording import heading

router = APIRouter()
NAVIGATION = [NavigationLink("Dashboards", "/dashboards", 5)]


@router.get("/dashboards")
@router.get("/dashboards/{name:path}")
def dashboard_page(
    request: Request,
    visitor: DomainViewer,
    chosen: Chosen,
    name: str = "",
    period: str = "",
    frequency: str = "",
    compare: str = "",
    format: Literal["", "html", "xlsx"] = "",
) -> Response:
    """Without a name it shows the first. With a `format` it gives the report as a file."""
    with visitor.site.snapshot() as snapshot:
        current, d = current_dashboards(visitor.site.settings.config, snapshot), snapshot.definitions
        edit = current.problem if visitor.may("admin") else None
        if not (name := name or next(iter(current.dashboards), "")):
            return render(request, "no_dashboards.html", edit=edit)
        if not (dashboard := current.dashboards.get(name)):
            raise HTTPException(404, f"there is no dashboard {name[:200]!r}{did_you_mean(name, current.dashboards)}")
        wanted, refusal = Wanted(period, frequency, compare, chosen), None
        try:
            board = read_board(snapshot, visitor, name, dashboard, wanted, for_report=bool(format))
        except UsageError as error:
            if format or isinstance(error, ForeignDomain):
                raise
            unchosen = Wanted(choice=Choice(domain=chosen.domain))
            board, refusal = Board(name, select(snapshot, visitor, dashboard, unchosen, False), []), str(error)
        if format:
            disposition = {"content-disposition": f'attachment; filename="{file_name(board, format)}"'}
            return Response(report_file(board, format), 200, disposition, MEDIA_TYPES[format])
        by_domain = any(has_domains(d, one) for one in board.selection.indicators)
        return render(
            request,
            "dashboard.html",
            status_code=400 if refusal else 200,
            board=board,
            links=Links(board, period == LATEST),
            path=f"/dashboards/{quote(name, safe='')}",
            titles={key: one.title or heading(key) for key, one in current.dashboards.items()},
            pickers=pickers,
            domains=open_domains(visitor, d) if by_domain else [],
            refusal=refusal,
            edit=edit,
            **TILE_HELPERS,
        )
