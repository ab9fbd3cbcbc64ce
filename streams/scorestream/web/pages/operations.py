"""Lag, limits, jobs, dead letters and recollection."""

from contextlib import suppress
from typing import get_args

from fastapi import APIRouter, Request, Response

from scorestream.pipeline.rebuild.job import EXAMPLE
from scorestream.runtime.jobs.history import job_differences, list_jobs, show_job
from scorestream.runtime.operations.edits import pending_edit
from scorestream.runtime.operations.letters import NoSuchLetter, group_letters, list_letters
from scorestream.runtime.operations.status import status
from scorestream.storage import actions, closings
from scorestream.storage.jobs import Kind
from scorestream.web.access import Admin
from scorestream.web.rendering import NavigationLink, PageNumber, render
from scorestream.web.routes.operations import letter_count, letter_with_message
from scorestream.wording import heading, moment

router = APIRouter()
NAVIGATION = [NavigationLink("Operations", "/operations", 70)]

_LIMITS, _JOBS, _LETTERS, _DIFFERENCES = 6, 10, 25, 50  # on a page


@router.get("/operations")
def overview(
    request: Request, visitor: Admin, kind: str = "", before: int | None = None, page: PageNumber = 1
) -> Response:
    with visitor.site.snapshot() as snapshot:
        found, jobs = status(snapshot), list_jobs(snapshot, _JOBS + 1, kind or None, before)
        groups, tables = group_letters(snapshot), snapshot.definitions.tables
        entries = closings.log(snapshot.connection, _JOBS)
        edit = pending_edit(visitor.site.settings.config, snapshot.connection)
        recollections, acted = list_jobs(snapshot, 1, "recollection"), actions.latest(snapshot.connection, _JOBS)
    limits = [(source.name, use) for source in found.sources for use in source.limits]
    limits.sort(key=lambda pair: -pair[1].used / (pair[1].allowed or 1))
    return render(
        request,
        "operations.html",
        status=found,
        warnings=[*visitor.site.trouble(), *found.warnings],
        limits=limits[(page - 1) * _LIMITS :][:_LIMITS],
        paging=(page, _LIMITS, len(limits)),
        jobs=jobs[:_JOBS],
        kind=kind,
        kinds=[("", "All"), *((name, heading(name)) for name in get_args(Kind))],
        older=jobs[_JOBS - 1].id if len(jobs) > _JOBS else None,
        groups=[(group.table, group.cause, group.count, moment(group.last_at), group.example) for group in groups],
        closing_columns=closings.LOG_COLUMNS,
        closings=[(moment(entry.at), *entry[2:]) for entry in entries],
        edit=edit,
        last_recollection=next(iter(recollections), None),
        actions=[(moment(at), *rest) for at, *rest in acted],
        replayable=[name for name, table in tables.items() if table.topics],
    )


@router.get("/operations/jobs/{number}")
def job_page(request: Request, visitor: Admin, number: int, page: PageNumber = 1) -> Response:
    with visitor.site.snapshot() as snapshot:
        job, lines = show_job(snapshot, number)
        skipped = (page - 1) * _DIFFERENCES
        found = job_differences(snapshot, number, _DIFFERENCES, skipped) if job.kind == "recollection" else None
    return render(
        request,
        "job.html",
        job=job,
        lines=[
            (moment(line.at), line.level, line.text) for line in lines if not (found and line.text.startswith(EXAMPLE))
        ],
        differences=found,
        paging=(page, _DIFFERENCES, found.total if found else 0),
    )


@router.get("/operations/dead-letters")
def letters_page(
    request: Request,
    visitor: Admin,
    table: str | None = None,
    letter: str | None = None,
    of: str | None = None,
    dismissed: bool = False,
    page: PageNumber = 1,
) -> Response:
    """`letter`, of the table `of`, is shown whole."""
    with visitor.site.snapshot() as snapshot:
        shown = None
        with suppress(NoSuchLetter):
            shown = letter and letter_with_message(snapshot, letter, of)
        return render(
            request,
            "dead_letters.html",
            table=table,
            dismissed=dismissed,
            letters=list_letters(snapshot, table, None, _LETTERS, (page - 1) * _LETTERS, dismissed),
            paging=(page, _LETTERS, letter_count(snapshot, table, dismissed=dismissed)),
            asked=letter,
            shown=shown,
            edit=pending_edit(visitor.site.settings.config, snapshot.connection),
        )
