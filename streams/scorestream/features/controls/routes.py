"""Control indicators. Evidence holds records of any domain, so tokens that are limited to domains are refused."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, ConfigDict, FiniteFloat

from scorestream.features.controls.evidence import evidence_of
from scorestream.features.controls.lists import Subject, listed
from scorestream.features.controls.planning import begin_run
from scorestream.features.controls.statuses import close_issue
from scorestream.features.controls.tasks import complete_task
from scorestream.web.access import Admin, Viewer, Visitor
from scorestream.web.listing import ROWS, Listing, json_answer
from scorestream.web.parameters import Contains

router = APIRouter(tags=["controls"])

Number = Annotated[int, Path(ge=1, le=2**31 - 1)]
Run = Annotated[int | None, Query(ge=1, le=2**31 - 1)]
Text = Annotated[str | None, Query(pattern=r"^[^\x00]*$")]


class NewRun(BaseModel):
    model_config = ConfigDict(extra="forbid")

    templates: list[str] = []
    items: list[str] = []
    seed: str | None = None


class Completion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    outcome: Literal["pass", "fail"] | None = None
    value: FiniteFloat | None = None
    note: str | None = None


class Closing(BaseModel):
    model_config = ConfigDict(extra="forbid")


@router.get("/api/controls", responses=ROWS)
def controls(
    visitor: Viewer, listing: Listing, item: Text = None, status: Text = None, contains: Contains = ""
) -> Response:
    """Controls and risks, those with an open issue first."""
    return _page(visitor, listing, "items", contains, item=item, status=status)


@router.get("/api/controls/indicators", responses=ROWS)
def control_indicators(visitor: Viewer, listing: Listing, item: Text = None, template: Text = None) -> Response:
    """Where each indicator stands."""
    return _page(visitor, listing, "indicators", item=item, template=template)


@router.get("/api/controls/runs", responses=ROWS)
def control_runs(visitor: Viewer, listing: Listing, run: Run = None) -> Response:
    """Runs, latest first."""
    return _page(visitor, listing, "runs", id=run)


@router.get("/api/controls/results", responses=ROWS)
def control_results(
    visitor: Viewer, listing: Listing, item: Text = None, template: Text = None, run: Run = None, outcome: Text = None
) -> Response:
    """Results, latest first."""
    return _page(visitor, listing, "results", item=item, template=template, run=run, outcome=outcome)


@router.get("/api/controls/issues", responses=ROWS)
def control_issues(visitor: Viewer, listing: Listing, item: Text = None, state: Text = None) -> Response:
    """Issues, latest first."""
    return _page(visitor, listing, "issues", item=item, state=state)


@router.get("/api/controls/tasks", responses=ROWS)
def control_tasks(
    visitor: Viewer, listing: Listing, item: Text = None, owner: Text = None, state: Text = None
) -> Response:
    """Tasks, the open ones first, by due date."""
    return _page(visitor, listing, "tasks", item=item, owner=owner, state=state)


@router.get("/api/controls/evidence")
def control_evidence(visitor: Viewer, item: Text, template: Text, run: Run = None) -> Response:
    """An indicator's sample of records, from that run or else the latest."""
    return json_answer(evidence_of(visitor.site.reader, item or "", template or "", run))


@router.post("/api/controls/runs", status_code=202)
def start_control_run(visitor: Admin, asked: NewRun) -> Response:
    """Queues a run for the workers."""
    begun = begin_run(visitor.site.reader, templates=asked.templates, items=asked.items, seed=asked.seed)
    return json_answer({"run": begun.run.id, "indicators": begun.run.indicators}, 202)


@router.post("/api/controls/tasks/{task}/complete", status_code=202)
def complete_control_task(visitor: Admin, task: Number, answer: Completion) -> Response:
    """Writes the task's result, and queues it for the workers to update its control or risk."""
    run = complete_task(visitor.site.reader, task, by=visitor.actor, **answer.model_dump())
    return json_answer({"run": run}, 202)


@router.post("/api/controls/issues/{issue}/close")
def close_control_issue(visitor: Admin, issue: Number, closing: Closing) -> Response:
    """Closes an issue."""
    close_issue(visitor.site.store, issue, visitor.actor, visitor.site.clock())
    return json_answer({"issue": issue})


def _page(visitor: Visitor, listing: Listing, subject: Subject, contains: str = "", **equal: object) -> Response:
    with visitor.site.store.read() as connection:
        return listing.page(*listed(connection, subject, equal, listing.to_fetch, listing.offset, contains))
