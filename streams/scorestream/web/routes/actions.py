"""What an admin can do. What needs Kafka or the pipeline is imported when it is asked for."""

import logging
import threading
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from scorestream.errors import ScorestreamError
from scorestream.query.entering import WrittenScore, enter
from scorestream.query.period_names import named_instant
from scorestream.runtime.operations.edits import confirmed_edit, pending_edit
from scorestream.storage import generations
from scorestream.web.access import Admin
from scorestream.web.listing import json_answer
from scorestream.web.site import Site

log = logging.getLogger(__name__)

router = APIRouter(tags=["actions"])


class Body(BaseModel):
    """A mistyped key is refused, since leaving one out widens what is done."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Score(Body):
    period: str
    value: str | float | None = Field(description="Null takes the score away.")
    elements: dict[str, str] = Field(default={}, description="By breakdown.")
    domain: str = ""


class Recollection(Body):
    table: str | None = None
    since: str | None = Field(default=None, description="A date or time: earlier messages are not read again.")
    dry_run: bool = False


class ShownEdit(Body):
    edit: str = Field(description="The `fingerprint` that `GET /api/definitions/edit` gives.")


class TableBody(Body):
    table: str


class Letters(Body):
    table: str | None = None
    cause: str | None = None
    ids: Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)] = []


class Retry(Letters):
    dismissed: bool = Field(default=False, description="Those that were dismissed, in place of the others.")


class Dismissal(Letters):
    all: bool = Field(default=False, description="Needed if nothing else says which.")


@router.post("/api/indicators/{indicator:path}/scores")
def enter_scores(visitor: Admin, indicator: str, scores: list[Score]) -> Response:
    """As `scorestream enter`. All of the scores are stored, or none."""
    written = (
        WrittenScore(one.period, "" if one.value is None else str(one.value), one.elements, one.domain)
        for one in scores
    )
    return json_answer({"entered": len(enter(visitor.site.reader, indicator, written))})


@router.post("/api/recollection")
def recollect(visitor: Admin, asked: Recollection) -> Response:
    """Begins a recollection, which running workers carry out. It gives the `job` to follow."""
    from scorestream.runtime.operations.recollect import begin

    site = visitor.site
    with site.store.read() as connection:
        served, newest = generations.served(connection), generations.active(connection)[-1]
    d = (served if newest.held else newest).definitions  # the served ones would undo an edit that is being built
    since = named_instant(asked.since, d.timezone) if asked.since else None
    tables = [asked.table] if asked.table else []
    job = begin(site.store, d, site.clock, tables, since, asked.dry_run)
    left_out = _left_out(site)
    return json_answer({"job": job} | ({"result": f"Job {job} has begun{left_out}"} if left_out else {}))


@router.post("/api/definitions/apply")
def apply_edit(visitor: Admin, asked: ShownEdit) -> Response:
    """Has the store take up the edited definitions file. It gives the `job` to follow."""
    from scorestream.runtime.operations.recollect import begin_edit

    site = visitor.site
    with site.store.read() as connection:
        edited = confirmed_edit(site.settings.config, connection, asked.edit)
    job = begin_edit(site.store, edited, site.clock, revert=True)
    if job and not site.worker and not site.store.shared:  # a store that only files fill may never see a worker
        threading.Thread(target=_finish, args=(site, job), name="recollection", daemon=True).start()
    result = f"Job {job} is applying the edit; Operations shows how far it is" if job else "The edit is applied"
    return json_answer({"job": job, "result": result})


@router.post("/api/recollection/cancel")
def cancel_recollection(visitor: Admin, _: Body) -> Response:
    """The served scores stay as they are."""
    from scorestream.runtime.operations.recollect import cancel

    cancel(visitor.site.store, visitor.site.clock)
    return json_answer({"cancelled": True})


@router.post("/api/resume")
def resume_table(visitor: Admin, asked: TableBody) -> Response:
    """As `scorestream resume`."""
    from scorestream.runtime.operations.resume import resume

    return json_answer({"result": resume(visitor.site.store, visitor.site.settings, asked.table, visitor.site.clock)})


@router.post("/api/dead-letters/retry")
def retry_letters(visitor: Admin, asked: Retry) -> Response:
    """Reads dead letters again, by the present definitions."""
    from scorestream.runtime.operations.letters import retry

    retried = retry(visitor.site.store, visitor.site.clock, asked.table, asked.cause, asked.ids, asked.dismissed)
    result = f"{retried.taken:,} taken in; {retried.left:,} still cannot be read{_left_out(visitor.site)}"
    return json_answer({"taken": retried.taken, "left": retried.left, "result": result})


@router.post("/api/dead-letters/dismiss")
def dismiss_letters(visitor: Admin, asked: Dismissal) -> Response:
    """As `scorestream dead-letters dismiss`."""
    from scorestream.runtime.operations.letters import dismiss

    count = dismiss(visitor.site.reader, asked.table, asked.cause, asked.ids, asked.all)
    return json_answer({"dismissed": count, "result": f"{count:,} dismissed"})


def _left_out(site: Site) -> str:
    """A clause for an action that went by the store's definitions, if the file has others."""
    with site.store.read() as connection:
        edit = pending_edit(site.settings.config, connection)
    return f"; {edit.warning}" if edit else ""


def _finish(site: Site, job: int) -> None:
    from scorestream.runtime.operations.recollect import finish

    try:
        finish(site.store, site.settings, site.clock, job)
    except ScorestreamError as error:
        log.error("Job %d is left to the workers: %s", job, error)
