"""Cleaning kept versions: the rule raises a table's cutoff, and `renewal.py` then gives it a stream without them."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from scorestream.clock import DAY
from scorestream.features.cleaner.spec import RunSpec, Split
from scorestream.model.definitions.resolve import tables_needed_whole
from scorestream.pipeline.rebuild.retention import count_needless
from scorestream.storage import cutoffs, erasures, generations, streams
from scorestream.storage.database import Store


class OldVersions:
    """A chunk is a table."""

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
            awaited = any(name == table and cause == "cleaning" for name, cause, *_ in erasures.wanted(connection))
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
        """No later than any retained score that reads the table. In whole days, since each rise costs a rebuild.

        It is 0 for a table whose history functions need all versions.
        """
        stored, active = cutoffs.every(connection), generations.active(connection)
        if any(table in tables_needed_whole(generation.definitions) for generation in active):
            return 0
        needed = [
            max(stored.get(indicator, 0), self._foreseen.get(indicator, 0))
            for generation in active
            for plan in map(generation.plan, generation.builds)
            if any(part.table == table for part in plan.projection.walk())
            for indicator in plan.tallies
        ]
        cutoff = min([self._spec.cutoff, *needed]) // DAY * DAY
        return max(cutoff, erasures.version_cutoffs(connection).get(table, 0))
