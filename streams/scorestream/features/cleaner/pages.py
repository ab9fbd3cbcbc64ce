"""The page that shows the cleaner's rules and runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from scorestream.features.cleaner import overview, runs, tables
from scorestream.storage import erasures
from scorestream.web.access import Viewer
from scorestream.web.rendering import NavigationLink, render

router = APIRouter()
NAVIGATION = [NavigationLink("Cleaner", "/cleaner", 60)]


@router.get("/cleaner")
def page(request: Request, visitor: Viewer, run: Annotated[int | None, Query(ge=1, le=2**31 - 1)] = None) -> Response:
    with visitor.site.store.read() as connection:
        columns, rows = overview.rule_list(connection, runs.stored_definitions(connection))
        return render(
            request,
            "cleaner.html",
            rules=[dict(zip(columns, row, strict=True)) for row in rows],
            switched_off={name for name, job in tables.every_job(connection).items() if not job.active},
            runs=overview.run_list(tables.latest_runs(connection, 50)),
            run=run,
            chunks=run and overview.chunk_list(connection, run),
            renewing=erasures.wanted(connection),
            acts=visitor.may("admin") and not visitor.site.settings.read_only,
        )
