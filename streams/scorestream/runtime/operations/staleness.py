"""Tells from the watermarks whether the served scores have fallen behind the clock, as when no worker runs."""

from typing import NamedTuple

import sqlalchemy as sa

from scorestream.clock import MINUTE, SECOND, to_datetime
from scorestream.pipeline.score import target_cursors
from scorestream.storage import generations, inputs, streams

STALE_AFTER = MINUTE  # workers advance a watermark every five seconds


class Staleness(NamedTuple):
    tables: frozenset[str]  # those that are not being read, though nothing blocks them
    since: int  # changes from this instant on may be missing; 0 if any may

    @property
    def warning(self) -> str:
        """It names no table or record, so anybody may see it."""
        changes = f"changes since {to_datetime(self.since):%Y-%m-%d %H:%M} UTC" if self.since else "changes"
        return f"scores are stale: {changes} may be missing, because no worker is running or the workers are behind"


def staleness(connection: sa.Connection, now: int) -> Staleness | None:
    """A table that only files fill is never stale. A blocked table or source has its own warning."""
    served, every, unread = generations.served(connection), streams.every(connection), {}
    for name, number in served.streams.items():
        stream, table = every[number], served.definitions.tables[name]
        # A pull trails the clock by design, and may miss one turn.
        allowed = STALE_AFTER + ((table.pull.overlap + 2 * table.pull.every) * SECOND if table.pull else 0)
        until = stream.read_until(table)
        is_old = now - (until or served.created_at) > allowed and not stream.blocked_reason
        if is_old and (until if table.pull else table.topics and inputs.reads_topics(connection, number)):
            unread[name] = until
    unscored = [
        target.build.scored.watermark
        for target in target_cursors(connection, now)
        if target.generation.id == served.id and not target.build.halted
        if 0 < target.build.scored.watermark < target.cursor.watermark - STALE_AFTER
    ]
    return Staleness(frozenset(unread), min([*unread.values(), *unscored])) if unread or unscored else None
