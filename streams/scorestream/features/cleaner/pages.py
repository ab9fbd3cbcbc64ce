"""The page that shows the cleaner's rules and runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from scorestream.clock import utc
from scorestream.features.cleaner import overview, runs, tables
from scorestream.features.cleaner.due import rows_due
from scorestream.storage import erasures
from scorestream.web.access import Viewer
from scorestream.web.rendering import NavigationLink, render

router = APIRouter()
NAVIGATION = [NavigationLink("Cleaner", "/cleaner", 60)]


@router.get("/cleaner")
def page(request: Request, visitor: Viewer, run: Annotated[int | None, Query(ge=1, le=2**31 - 1)] = None) -> Response:
    site = visitor.site
    with site.store.read() as connection:
        d = runs.stored_definitions(connection)
        columns, rows = overview.rule_list(connection, site.clock(), d)
        return render(
            request,
            "cleaner.html",
            rules=[dict(zip(columns, row, strict=True)) for row in rows],
            last_runs=tables.last_runs(connection),
            due=rows_due(site.store, d, site.clock) if rows and visitor.may("admin") else None,
            switched_off={name for name, job in tables.every_job(connection).items() if not job.active},
            runs=tables.latest_runs(connection, 50),
            chunks=run and overview.chunk_list(connection, run),
            run=run and tables.latest_runs(connection, id=run)[0],
            renewing=erasures.wanted(connection),
            acts=visitor.may("admin") and not site.settings.read_only,
            now=utc(site.clock()),
        )
