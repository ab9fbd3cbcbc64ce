"""What commands, the API and the page list."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from scorestream.clock import utc
from scorestream.features.controls.tables.items import issues, items
from scorestream.features.controls.tables.results import indicators, results
from scorestream.features.controls.tables.runs import batches, runs
from scorestream.features.controls.tables.tasks import tasks
from scorestream.suggest import search_words

Subject = Literal["items", "indicators", "runs", "results", "issues", "tasks"]


class ControlList(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]
    total: int

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def _without(table: sa.Table, *names: str) -> sa.Select[Any]:
    return sa.select(*(column for column in table.c if column.name not in names))


_FAILURE_FACTOR = sa.case((items.c.kind == "risk", 100 * sa.cast(items.c.failing, sa.Double) / items.c.indicators))
_BATCHES_LEFT = sa.select(sa.func.count()).where(batches.c.run == runs.c.id).scalar_subquery()
_ANSWERS = results.c.run == tasks.c.run  # a task's result is the only one of its run

_QUERIES: dict[Subject, sa.Select[Any]] = {
    "items": sa.select(items, _FAILURE_FACTOR.label("failure_factor")).order_by(items.c.issue.is_(None), items.c.item),
    "indicators": _without(indicators, "status_run").order_by(indicators.c.item, indicators.c.template),
    "runs": _without(runs, "generation", "segment")
    .add_columns(_BATCHES_LEFT.label("batches_left"))
    .order_by(runs.c.id.desc()),
    "results": sa.select(results, tasks.c.completed_by)
    .outerjoin_from(results, tasks, _ANSWERS)
    .order_by(results.c.run.desc(), results.c.item, results.c.template),
    "issues": sa.select(issues).order_by(issues.c.id.desc()),
    "tasks": _without(tasks, "subject", "tried_at")
    .add_columns(results.c.outcome, results.c.value, results.c.detail.label("note"))
    .outerjoin_from(tasks, results, _ANSWERS)
    .order_by(tasks.c.state != "open", tasks.c.due_at, tasks.c.id),
}


def listed(
    connection: sa.Connection,
    subject: Subject,
    equal: Mapping[str, object],
    limit: int | None = None,
    offset: int = 0,
    contains: str = "",
) -> ControlList:
    """The rows whose columns have the values in `equal`, of which None is any. Times are text, in UTC.

    Each word of `contains`, which is for items, must be a part of the name or the title.
    """
    query = _QUERIES[subject]
    columns = list(map(str, query.selected_columns.keys()))
    query = query.where(*(query.selected_columns[name] == value for name, value in equal.items() if value is not None))
    for word in search_words(contains):
        query = query.where(sa.or_(*(text.icontains(word, autoescape=True) for text in (items.c.item, items.c.title))))
    total = connection.execute(sa.select(sa.func.count()).select_from(query.order_by(None).subquery())).scalar_one()
    timed = [name == "at" or name.endswith("_at") for name in columns]
    rows = [
        tuple(utc(value) if is_time and value else value for value, is_time in zip(row, timed, strict=True))
        for row in connection.execute(query.limit(limit).offset(offset))
    ]
    return ControlList(columns, rows, total)


def counts(connection: sa.Connection, *columns: sa.Column[Any]) -> dict[Any, int]:
    """Rows by their values in these columns of one table."""
    rows = connection.execute(sa.select(sa.func.count(), *columns).group_by(*columns))
    return {tuple(values) if len(values) > 1 else values[0]: count for count, *values in rows}
