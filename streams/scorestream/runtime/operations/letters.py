"""Reading dead letters, for commands, pages and metrics."""

import re

from scorestream.connectors.formats.batches import Rejected
from scorestream.errors import UsageError
from scorestream.query.snapshot import Snapshot
from scorestream.storage import dead_letters
from scorestream.storage.dead_letters import Group, Letter, Place
from scorestream.suggest import known


def list_letters(
    snapshot: Snapshot,
    table: str | None = None,
    cause: str | None = None,
    limit: int = 50,
    skip: int = 0,
    dismissed: bool = False,
) -> list[Letter]:
    """Newest first, without their bytes: those that are dismissed, or else the others."""
    limit, skip = (max(0, min(number, 2**31)) for number in (limit, skip))
    chosen = {"table_name": _table(snapshot, table), "cause": cause, "dismissed": dismissed}
    return dead_letters.latest(snapshot.connection, limit, skip, **chosen)


def group_letters(snapshot: Snapshot, table: str | None = None, dismissed: bool = False) -> list[Group]:
    """By table and cause, the largest first."""
    return dead_letters.groups(snapshot.connection, table_name=_table(snapshot, table), dismissed=dismissed)


def show_letter(snapshot: Snapshot, letter_id: str, table: str | None = None) -> tuple[Letter, Rejected]:
    """The letter, and the message as it came: value, key and headers."""
    log, offset = place = place_of(letter_id)
    found = dead_letters.latest(snapshot.connection, 1, table_name=_table(snapshot, table), log=log, offset=offset)
    if not found:
        raise UsageError(f"there is no dead letter {letter_id}; 'scorestream dead-letters list' gives their ids")
    return found[0], dead_letters.originals(snapshot.connection, found[0].table, [place])[0]


def place_of(letter_id: str) -> Place:
    if not (match := re.fullmatch(r"([0-9]{1,9}):([0-9]{1,18})", letter_id)):
        raise UsageError(f"{letter_id!r} is not the id of a dead letter, such as 3:1207")
    return int(match[1]), int(match[2])


def _table(snapshot: Snapshot, table: str | None) -> str | None:
    return table and known("table", table, snapshot.definitions.tables)
