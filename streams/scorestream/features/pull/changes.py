"""Decides what a row or a deletion adds to what was sent of its record, and from when it counts."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import orjson

from scorestream.clock import MINUTE, SECOND
from scorestream.connectors.servicenow.audit import updates_of
from scorestream.connectors.servicenow.client import Row
from scorestream.connectors.servicenow.paging import ID, instant_of, literal
from scorestream.storage.pulls import GONE, Sent


class Change(NamedTuple):
    key: str
    versions: Sequence[Row]  # the oldest first; none for a deletion
    sent: Sent


def digest_of(row: Row) -> int:
    """Never GONE. Empty fields do not count, so a new column does not change every row."""
    filled = orjson.dumps({name: value for name, value in row.items() if value}, option=orjson.OPT_SORT_KEYS)
    return int.from_bytes(blake2b(filled, digest_size=8).digest(), signed=True) or 1


def of_row(row: Row, earlier: Sequence[Row], time: str, before: Sent | None, now: int, comparison: int) -> Change:
    """A row counts from its own time, unless that would put it before what was sent of it, or in the future.

    That is so of a record that is restored or imported with its old time. It then counts from `now`, as its time says.
    """
    digest, updates, at = digest_of(row), updates_of(row), instant_of(row.get(time))
    if at is None or at > now + MINUTE or (before and _precedes(at, updates, before)):
        at = max(now // SECOND * SECOND, before.changed_at // SECOND * SECOND + SECOND if before else 0)
        row = row | {time: literal(at)}
    earlier = [version for version in earlier if version[time] <= row[time]]
    return Change(row[ID], [*earlier, row], Sent(digest, at, before and before.deleted_at, updates, comparison))


def of_deletion(key: str, at: int, before: Sent) -> Change:
    at = max(at // SECOND * SECOND, -(-before.changed_at // SECOND) * SECOND)
    return Change(key, (), before._replace(digest=GONE, changed_at=at, deleted_at=at))


def _precedes(at: int, updates: int | None, before: Sent) -> bool:
    if at != before.changed_at:
        return at < before.changed_at
    return at == before.deleted_at or (updates or 0) < (before.updates or 0)
