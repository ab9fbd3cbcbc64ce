"""The pipeline's state, its jobs and its dead letters. They span all domains."""

from collections.abc import Iterable
from dataclasses import MISSING, asdict, fields
from typing import Any

from fastapi import APIRouter, Response

from scorestream.clock import to_datetime
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.jobs.history import count_jobs, job_differences, list_jobs, show_job
from scorestream.runtime.operations.edits import pending_edit
from scorestream.runtime.operations.letters import group_letters, list_letters, show_letter
from scorestream.runtime.operations.status import status
from scorestream.storage import actions, differences
from scorestream.storage.dead_letters import Letter, LetterGroup
from scorestream.storage.jobs import MOST_KEPT, Job, Kind
from scorestream.web.access import Admin
from scorestream.web.listing import ROWS, Listing, json_answer

router = APIRouter(tags=["operations"])


@router.get("/api/status")
def pipeline_status(visitor: Admin, limits: bool = True) -> Response:
    """As `scorestream status`: lag, limits, a recollection under way, and warnings."""
    with visitor.site.snapshot() as snapshot:
        found = status(snapshot, limits=limits, config=visitor.site.settings.config)
    return json_answer(asdict(found, dict_factory=timed))


@router.get("/api/definitions/edit")
def definitions_edit(visitor: Admin) -> Response:
    """How the server's definitions file differs from the store's definitions. `edit` is null if it does not."""
    with visitor.site.store.read() as connection:
        edit = pending_edit(visitor.site.settings.config, connection)
    shown = ("fingerprint", "diff", "goes_back", "problem")
    return json_answer({"edit": edit and {name: getattr(edit, name) for name in shown}})


@router.get("/api/actions", responses=ROWS)
def action_list(visitor: Admin, listing: Listing) -> Response:
    """Who made which change through the pages or the API, newest first."""
    with visitor.site.store.read() as connection:
        found, total = actions.latest(connection, listing.to_fetch, listing.offset), actions.count(connection)
    return listing.page(actions.Action._fields, [(to_datetime(at), *rest) for at, *rest in found], total)


@router.get("/api/jobs", responses=ROWS)
def jobs(visitor: Admin, listing: Listing, kind: Kind | None = None) -> Response:
    """Newest first."""
    with visitor.site.snapshot() as snapshot:
        found = list_jobs(snapshot, listing.offset + (listing.size or MOST_KEPT), kind)
        total = sum(count for (of, _), count in count_jobs(snapshot).items() if kind in (None, of))
    return listing.page(*_table(Job, listing.paged(found), "seconds"), total)


@router.get("/api/jobs/{number}", responses=ROWS)
def job_log(visitor: Admin, listing: Listing, number: int) -> Response:
    """The lines of its log, and the `job` itself."""
    with visitor.site.snapshot() as snapshot:
        job, lines = show_job(snapshot, number)
    rows = [(to_datetime(line.at), line.level, line.text) for line in lines]
    return listing.of(["at", "level", "text"], rows, job=asdict(job, dict_factory=timed))


@router.get("/api/jobs/{number}/differences", responses=ROWS)
def recollection_differences(visitor: Admin, listing: Listing, number: int) -> Response:
    """Every score that a recollection changed, or as a dry run would change."""
    with visitor.site.snapshot() as snapshot:
        found = job_differences(snapshot, number, listing.to_fetch, listing.offset)
    return listing.page(differences.COLUMNS, found.rows, found.total, notes=found.notes)


@router.get("/api/dead-letters", responses=ROWS)
def dead_letters(
    visitor: Admin, listing: Listing, table: str | None = None, cause: str | None = None, dismissed: bool = False
) -> Response:
    """Newest first, without their messages. With `dismissed`, those that were dismissed, in place of the others."""
    with visitor.site.snapshot() as snapshot:
        total = letter_count(snapshot, table, cause, dismissed)
        found = list_letters(snapshot, table, cause, listing.to_fetch, listing.offset, dismissed)
    return listing.page(*_table(Letter, found, "id"), total)


@router.get("/api/dead-letters/groups", responses=ROWS)
def dead_letter_groups(visitor: Admin, listing: Listing, table: str | None = None, dismissed: bool = False) -> Response:
    """By table and cause, the largest first."""
    with visitor.site.snapshot() as snapshot:
        return listing.of(*_table(LetterGroup, group_letters(snapshot, table, dismissed)))


@router.get("/api/dead-letters/{letter}")
def dead_letter(visitor: Admin, letter: str, table: str | None = None) -> Response:
    """With its message. Bytes that are not UTF-8 are written as escapes."""
    with visitor.site.snapshot() as snapshot:
        return json_answer(letter_with_message(snapshot, letter, table))


def letter_count(snapshot: Snapshot, table: str | None, cause: str | None = None, dismissed: bool = False) -> int:
    return sum(group.count for group in group_letters(snapshot, table, dismissed) if not cause or group.cause == cause)


def letter_with_message(snapshot: Snapshot, letter_id: str, table: str | None) -> dict[str, object]:
    def text(value: bytes | None) -> str | None:
        return None if value is None else value.decode(errors="backslashreplace")

    letter, message = show_letter(snapshot, letter_id, table)
    parts = {"key": text(message.key), "value": text(message.value)}
    headers = [(name, text(value)) for name, value in message.headers or ()]
    return {"id": letter.id, **asdict(letter, dict_factory=timed), **parts, "headers": headers}


def timed(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """With times in place of instants, which are known by their names."""
    return {
        name: to_datetime(value) if name.endswith(("_at", "_until")) and value is not None else value
        for name, value in pairs
    }


def _table(kind: Any, items: Iterable[object], *properties: str) -> tuple[list[str], list[list[object]]]:
    """Fields with a default come after the properties, so that the other columns of a CSV keep their places."""
    required = [field.name for field in fields(kind) if field.default is MISSING]
    columns = list(dict.fromkeys([*required, *properties, *(field.name for field in fields(kind))]))
    return columns, [list(timed((name, getattr(item, name)) for name in columns).values()) for item in items]
