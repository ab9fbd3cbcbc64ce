"""Cleaning kept versions. Scorers hold a served stream in memory, so the table gets a new stream without them."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from scorestream.clock import DAY, Clock
from scorestream.features.cleaner.forgetting import drop_letters, purge_left_out
from scorestream.features.cleaner.scores import compact_to_cutoff
from scorestream.features.cleaner.spec import RunSpec, Split
from scorestream.features.cleaner.traces import clear_traces
from scorestream.features.controls.erasure import drop_from_controls
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.rebuild.decision import last_served
from scorestream.pipeline.rebuild.pruning import drop_cleaned, drop_erased
from scorestream.pipeline.rebuild.retention import count_needless
from scorestream.storage import cutoffs, erasures, generations, streams
from scorestream.storage.database import Store
from scorestream.storage.generations import Generation


class OldVersions:
    """A chunk is a table. It raises the table's cutoff, and `renew` then has the versions left out."""

    def __init__(self, store: Store, spec: RunSpec, foreseen: Mapping[str, int]) -> None:
        """`foreseen` holds the cutoffs that a dry run would have given indicators by now."""
        self._store, self._spec, self._foreseen = store, spec, foreseen

    def split(self, position: Any) -> Split:
        with self._store.read() as connection:
            tables = [table for served in generations.active(connection)[:1] for table in served.streams]
        return Split([[table] for table in tables if table in (self._spec.rule.only or tables)])

    def clean(self, bounds: Any, *, dry: bool) -> int:
        (table,) = bounds
        with self._store.read() as connection:
            served, cutoff = generations.served(connection), self._cutoff(connection, table)
            stream = streams.find(connection, served.streams.get(table, 0))
            awaited = any(name == table and cause == "cleaning" for name, cause, _ in erasures.wanted(connection))
            if not stream or not cutoff or awaited:
                return 0
            needless = count_needless(connection, served.definitions, stream, cutoff)
        if needless and not dry:
            with self._store.write() as connection:
                if self._cutoff(connection, table) < cutoff:  # an indicator was added meanwhile
                    return 0
                erasures.raise_cutoff(connection, table, cutoff)
        return needless

    def _cutoff(self, connection: sa.Connection, table: str) -> int:
        """No later than any retained score that reads the table. In whole days, since each rise costs a rebuild."""
        stored = cutoffs.every(connection)
        needed = [
            max(stored.get(indicator, 0), self._foreseen.get(indicator, 0))
            for generation in generations.active(connection)
            for plan in map(generation.plan, generation.builds)
            if any(part.table == table for part in plan.projection.walk())
            for indicator in plan.tallies
        ]
        cutoff = min([self._spec.cutoff, *needed]) // DAY * DAY
        return max(cutoff, erasures.version_cutoffs(connection).get(table, 0))


def renew(store: Store, clock: Clock) -> bool:
    """Begins a generation for the tables whose streams hold what should be gone. False once there are none.

    It waits for any generation that is building, and begins its own again if another has replaced it.
    """
    with store.read() as connection:
        if not (wanted := erasures.wanted(connection)):
            return False
        served, *building = generations.active(connection)
    left = []
    for table, cause, through in wanted:
        if served.streams.get(table, 0) > through:
            _conclude(store, clock, served, table, cause, through)
        elif table in served.streams:
            left.append((table, cause))
        elif cause == "erasure" and purge_left_out(store, table):
            _conclude(store, clock, served, table, cause, through)
    if left and not building:
        cause = "erasure" if any(cause == "erasure" for _, cause in left) else "cleaning"
        tables = {table for table, _ in left}
        adopt(store, served.definitions, clock, replay=False, again=tables, cause=cause, after=served.id)
    return bool(left)


def _conclude(store: Store, clock: Clock, served: Generation, table: str, cause: erasures.Cause, through: int) -> None:
    with store.read() as connection:
        stream, reached = last_served(connection).get(table), cutoffs.every(connection)
        had = [one for one in generations.every(connection) if one.served_at and table in one.streams]
        erased = stream and erasures.of(connection, stream)
    if erased and cause == "erasure":  # intake may have been setting one aside as the record was erased
        drop_letters(store, erased)
        drop_from_controls(store, erased)
    if stream:
        (drop_erased if cause == "erasure" else drop_cleaned)(store, had[-1].definitions, stream)
    for source in served.builds:  # the new builds have deltas before the cutoffs again
        compact_to_cutoff(store, served, source, reached, dry=False)
    if cause == "erasure":
        clear_traces(store, clock, table)
        store.vacuum()
    with store.write() as connection:
        erasures.fulfil(connection, table, cause, through)
    if cause == "erasure":
        store.empty_log()
