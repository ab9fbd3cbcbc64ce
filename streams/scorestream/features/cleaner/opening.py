"""Opens what a rule cleans: scores, versions, one of the store's tables or a table in a user's database."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from scorestream.features.cleaner.cascade import Cascade, ForeignKey
from scorestream.features.cleaner.conditions import Condition, old_enough, type_of
from scorestream.features.cleaner.databases import UserDatabase
from scorestream.features.cleaner.key_ranges import ByKey
from scorestream.features.cleaner.rows import SMALL_CHUNK, OldRows, user_rows
from scorestream.features.cleaner.scores import OldScores
from scorestream.features.cleaner.spec import Cleanable, RunSpec
from scorestream.features.cleaner.versions import OldVersions
from scorestream.features.controls.tables import results
from scorestream.features.producer_statistics import tables
from scorestream.model.definitions.model import Definitions
from scorestream.model.expressions.tree import Type
from scorestream.storage import dead_letters, jobs, restatements
from scorestream.storage.database import Store


class StoreTable(NamedTuple):
    match: sa.Column[int]  # an instant
    finished: sa.ColumnElement[bool] = sa.true()  # rows that are still needed stay, however old
    links: tuple[ForeignKey, ...] = ()  # what goes with them


_HOUR = (tables.statistics.c.producer, tables.statistics.c.hour)

STORE_TABLES = {
    "job_logs": StoreTable(jobs.jobs.c.alive_at),
    "dead_letters": StoreTable(dead_letters.dead_letters.c.rejected_at),
    "audit": StoreTable(restatements.restatements.c.at),
    "evidence": StoreTable(results.evidence.c.at),
    "statistics": StoreTable(
        tables.statistics.c.hour,
        tables.statistics.c.published == sa.true(),
        (ForeignKey((tables.reports.c.producer, tables.reports.c.hour), _HOUR),),
    ),
}


class LazyCleanable:
    """A run's target, which is opened by the first thread that needs it."""

    def __init__(self, store: Store, d: Definitions, spec: RunSpec, foreseen: Mapping[str, int] = {}) -> None:
        self._store, self._definitions, self._spec, self._foreseen = store, d, spec, foreseen
        self._lock = threading.Lock()
        self._database: UserDatabase | None = None
        self._target: Cleanable | None = None

    @property
    def target(self) -> Cleanable:
        with self._lock:
            self._target = self._target or self._open()
            return self._target

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _open(self) -> Cleanable:
        store, d, spec, rule = self._store, self._definitions, self._spec, self._spec.rule
        if rule.kind == "scores":
            return OldScores(store, spec)
        if rule.kind == "versions":
            return OldVersions(store, spec, self._foreseen)
        if spec.database is None:
            return _own_rows(store, d, spec)
        self._database = self._database or UserDatabase(rule.database or "", spec.database, d.cleaner.chunk_timeout)
        return user_rows(self._database, d, spec)


def _own_rows(store: Store, d: Definitions, spec: RunSpec) -> OldRows:
    rule, own = spec.rule, STORE_TABLES[spec.rule.table]
    table = own.match.table
    types: dict[str, Type] = {
        column.name: "datetime" if column is own.match or column.name.endswith("_at") else type_of(column)
        for column in table.c
    }
    due = old_enough(own.match, "integer", spec, "us", store.engine.dialect.name) & own.finished
    condition = Condition(d, table, types, spec) if rule.where or rule.query else None
    return OldRows(store, table, ByKey(table, rule.chunk_size or SMALL_CHUNK), due, condition, Cascade(own.links))
