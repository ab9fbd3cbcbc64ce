"""Controls and risks with their issues, tasks and runs; or one of them with its results and evidence."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from scorestream.clock import utc
from scorestream.features.controls.evidence import evidence_of
from scorestream.features.controls.lists import counts, listed
from scorestream.features.controls.routes import Run, Text
from scorestream.features.controls.tables.items import items
from scorestream.features.controls.tables.tasks import owners
from scorestream.web.access import Viewer
from scorestream.web.parameters import Contains
from scorestream.web.rendering import NavigationLink, PageNumber, render

router = APIRouter()
NAVIGATION = [NavigationLink("Controls", "/controls", 40)]

_ROWS, _TASKS, _ISSUES = 25, 10, 10  # on a page


@router.get("/controls")
def page(
    request: Request,
    visitor: Viewer,
    item: Text = None,
    status: Text = None,
    contains: Contains = "",
    owner: Text = None,
    tasks: Literal["open", "completed", "cancelled"] = "open",
    page: PageNumber = 1,
    task_page: PageNumber = 1,
    issue_page: PageNumber = 1,
) -> Response:
    item, status, skipped = item or None, status or None, (page - 1) * _ROWS
    of_tasks = {"item": item, "state": tasks, "owner": owner or None}
    with visitor.site.snapshot() as snapshot:
        connection = snapshot.connection
        lists = {
            "items": listed(
                connection, "items", {"item": item, "status": status}, _ROWS, 0 if item else skipped, contains
            ),
            "issues": listed(
                connection, "issues", {"item": item, "state": "open"}, _ISSUES, (issue_page - 1) * _ISSUES
            ),
            "tasks": listed(connection, "tasks", of_tasks, _TASKS, (task_page - 1) * _TASKS),
            "runs": listed(connection, "runs", {}, 5),
        }
        if item:
            lists["results"] = listed(connection, "results", {"item": item}, _ROWS, skipped)
        statuses, every_owner = counts(connection, items.c.status), owners(connection)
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
        task_paging=(task_page, _TASKS, lists["tasks"].total),
        issue_paging=(issue_page, _ISSUES, lists["issues"].total),
        task_state=tasks,
        owner=owner,
        owners=every_owner,
        now=utc(snapshot.now),
    )


@router.get("/controls/evidence")
def evidence_page(
    request: Request, visitor: Viewer, item: Text, template: Text, run: Run = None, page: PageNumber = 1
) -> Response:
    found = evidence_of(visitor.site.reader, item or "", template or "", run)
    records = found["records"]
    return render(
        request,
        "evidence.html",
        evidence=found,
        records=records[(page - 1) * _ROWS :][:_ROWS],
        paging=(page, _ROWS, len(records)),
    )
