"""From a rule to what it cleans."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from scorestream.features.cleaner.cascade import Cascade, Link
from scorestream.features.cleaner.conditions import Condition, old_enough, type_of
from scorestream.features.cleaner.databases import UserDatabase
from scorestream.features.cleaner.rows import SMALL_CHUNK, Rows, user_rows
from scorestream.features.cleaner.scores import Scores
from scorestream.features.cleaner.stretches import ByKey
from scorestream.features.cleaner.terms import Cleanable, Terms
from scorestream.features.cleaner.versions import Versions
from scorestream.features.controls.tables import results
from scorestream.features.producer_statistics import tables
from scorestream.model.definitions.model import Definitions
from scorestream.model.expressions.tree import Type
from scorestream.storage import dead_letters, jobs, reports_audit
from scorestream.storage.database import Store


class Own(NamedTuple):
    match: sa.Column[int]  # an instant
    finished: sa.ColumnElement[bool] = sa.true()  # rows that are still needed stay, however old
    links: tuple[Link, ...] = ()  # what goes with them


_HOUR = (tables.statistics.c.producer, tables.statistics.c.hour)

OWN = {
    "job_logs": Own(jobs.jobs.c.alive_at),
    "dead_letters": Own(dead_letters.dead_letters.c.rejected_at),
    "audit": Own(reports_audit.restatements.c.at),
    "evidence": Own(results.evidence.c.at),
    "statistics": Own(
        tables.statistics.c.hour,
        tables.statistics.c.published == sa.true(),
        (Link((tables.reports.c.producer, tables.reports.c.hour), _HOUR),),
    ),
}


class Opened:
    """A run's target, which is opened by the first thread that needs it."""

    def __init__(self, store: Store, d: Definitions, terms: Terms, foreseen: Mapping[str, int] = {}) -> None:
        self._store, self._definitions, self._terms, self._foreseen = store, d, terms, foreseen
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
        store, d, terms, rule = self._store, self._definitions, self._terms, self._terms.rule
        if rule.kind == "scores":
            return Scores(store, terms)
        if rule.kind == "versions":
            return Versions(store, terms, self._foreseen)
        if terms.database is None:
            return _own_rows(store, d, terms)
        self._database = self._database or UserDatabase(rule.database or "", terms.database, d.cleaner.chunk_timeout)
        return user_rows(self._database, d, terms)


def _own_rows(store: Store, d: Definitions, terms: Terms) -> Rows:
    rule, own = terms.rule, OWN[terms.rule.table]
    table = own.match.table
    types: dict[str, Type] = {
        column.name: "datetime" if column is own.match or column.name.endswith("_at") else type_of(column)
        for column in table.c
    }
    due = old_enough(own.match, "integer", terms, "us", store.engine.dialect.name) & own.finished
    condition = Condition(d, table, types, terms) if rule.where or rule.query else None
    return Rows(store, table, ByKey(table, rule.chunk_size or SMALL_CHUNK), due, condition, Cascade(own.links))
