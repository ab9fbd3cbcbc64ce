"""Controls and risks with their issues, tasks and runs; or one of them with its results and evidence."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from scorestream.clock import utc
from scorestream.features.controls.lists import counts, listed
from scorestream.features.controls.routes import Text
from scorestream.features.controls.tables.items import items
from scorestream.web.access import Viewer
from scorestream.web.parameters import Contains
from scorestream.web.rendering import NavigationLink, render

router = APIRouter()
NAVIGATION = [NavigationLink("Controls", "/controls", 40)]

_ROWS = 25


@router.get("/controls")
def page(
    request: Request,
    visitor: Viewer,
    item: Text = None,
    status: Text = None,
    contains: Contains = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    item, status, skipped = item or None, status or None, (page - 1) * _ROWS
    with visitor.site.snapshot() as snapshot:
        connection = snapshot.connection
        lists = {
            "items": listed(
                connection, "items", {"item": item, "status": status}, _ROWS, 0 if item else skipped, contains
            ),
            "issues": listed(connection, "issues", {"item": item, "state": "open"}, 10),
            "tasks": listed(connection, "tasks", {"item": item, "state": "open"}, 10),
            "runs": listed(connection, "runs", {}, 5),
        }
        if item:
            lists["results"] = listed(connection, "results", {"item": item}, _ROWS, skipped)
        statuses = counts(connection, items.c.status)
    return render(
        request,
        "controls.html",
        lists=lists,
        statuses=statuses,
        controls=snapshot.definitions.controls,
        item=item,
        status=status,
        contains=contains,
        paging=(page, _ROWS, lists["results" if item else "items"].total),
        now=utc(snapshot.now),
    )
