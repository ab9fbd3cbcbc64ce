"""The API's routes for the table cleaner."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, ConfigDict, Field

from scorestream.errors import ScorestreamError
from scorestream.features.cleaner import foreground, overview, runs, tables
from scorestream.features.cleaner.forgetting import forget
from scorestream.web.access import Admin, Viewer
from scorestream.web.listing import ROWS, Listing, json_answer

router = APIRouter(tags=["cleaner"])


class Rules(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rule: str | None = Field(None, description="Without one, the whole cleaner.")

    @property
    def names(self) -> list[str]:
        return [] if self.rule is None else [self.rule]


class Switch(Rules):
    active: bool


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid")

    table: str
    key: list[str] = Field(description="A value for each field of the table's key.")
    dry_run: bool = False


@router.get("/api/cleaner/rules", responses=ROWS)
def cleaner_rules(visitor: Viewer, listing: Listing) -> Response:
    """Each rule, with what it has deleted in all and how its last run ended."""
    with visitor.site.store.read() as connection:
        return listing.of(*overview.rule_list(connection, visitor.site.clock(), runs.stored_definitions(connection)))


@router.get("/api/cleaner/runs", responses=ROWS)
def cleaner_runs(visitor: Viewer, listing: Listing, rule: str | None = None) -> Response:
    """The runs, the latest first."""
    with visitor.site.store.read() as connection:
        return listing.of(*overview.run_list(r for r in tables.latest_runs(connection) if rule in (None, r.rule)))


@router.get("/api/cleaner/runs/{run}/chunks", responses=ROWS)
def cleaner_chunks(visitor: Viewer, listing: Listing, run: Annotated[int, Path(ge=1, le=2**31 - 1)]) -> Response:
    """The chunks of a run."""
    with visitor.site.store.read() as connection:
        return listing.of(*overview.chunk_list(connection, run))


@router.post("/api/cleaner/runs", status_code=202)
def begin_cleaning(visitor: Admin, asked: Rules) -> Response:
    """Begins a run now, which the workers carry out. A rule that has an open run keeps that one."""
    with visitor.site.store.write() as connection:
        d = runs.stored_definitions(connection)
        chosen = runs.chosen_rules(connection, d, asked.names)
        begun = runs.begin(connection, d, chosen, visitor.site.clock(), by_hand=False)
    return json_answer({"runs": begun}, 202)


@router.post("/api/cleaner/dry-run")
def count_cleaning(visitor: Admin, asked: Rules) -> Response:
    """By rule, how much a run would delete now. `errors` has the rules that cannot be counted, unless all fail."""
    with visitor.site.store.read() as connection:
        d = runs.stored_definitions(connection)
    counted = foreground.count(visitor.site.store, d, visitor.site.clock, asked.names)
    if counted.errors and not counted.counts:
        raise ScorestreamError(counted.failure)
    return json_answer({"would_delete": counted.counts} | ({"errors": counted.errors} if counted.errors else {}))


@router.post("/api/cleaner/switch")
def switch_cleaning(visitor: Admin, asked: Switch) -> Response:
    """Switches a rule's job, or the whole cleaner, on or off."""
    with visitor.site.store.read() as connection:
        d = runs.stored_definitions(connection)
    runs.switch(visitor.site.store, d, asked.names, asked.active)
    return json_answer({"rule": asked.rule, "active": asked.active})


@router.post("/api/cleaner/forget", status_code=202)
def forget_record(visitor: Admin, asked: Record) -> Response:
    """Erases one record for good. A worker then removes its kept versions and restates the scores."""
    gone = forget(visitor.site.store, visitor.site.clock, asked.table, asked.key, dry=asked.dry_run)
    return json_answer(vars(gone), 202)
