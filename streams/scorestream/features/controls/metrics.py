"""Metrics of where control indicators stand."""

from collections.abc import Iterator
from enum import unique

import sqlalchemy as sa

from scorestream.clock import SECOND
from scorestream.features.controls.lists import counts
from scorestream.features.controls.tables import tasks
from scorestream.features.controls.tables.items import issues, items
from scorestream.features.controls.tables.results import indicators
from scorestream.features.controls.tables.runs import STAGES, batches, runs
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.metrics.names import Metrics, Sample


@unique
class ControlMetric(Metrics):
    CONTROL_INDICATORS = "gauge", "template outcome", "Control indicators by their latest outcome"
    CONTROL_ITEMS = "gauge", "kind status", "Controls and risks"
    CONTROL_OPEN_ISSUES = "gauge", "", "Open issues"
    CONTROL_OPEN_TASKS = "gauge", "", "Open tasks of manual indicators"
    CONTROL_OVERDUE_TASKS = "gauge", "", "Those of them that are past their due time"
    CONTROL_PENDING_BATCHES = "gauge", "stage", "Batches that unfinished runs have left"
    CONTROL_LAST_RUN_TIMESTAMP_SECONDS = "gauge", "", "When a run last finished"


def samples(snapshot: Snapshot) -> Iterator[Sample]:
    if not snapshot.definitions.controls.templates:
        return
    connection = snapshot.connection
    for (template, outcome), count in counts(connection, indicators.c.template, indicators.c.outcome).items():
        yield ControlMetric.CONTROL_INDICATORS, (template, outcome or "none"), count
    for labels, count in counts(connection, items.c.kind, items.c.status).items():
        yield ControlMetric.CONTROL_ITEMS, labels, count
    yield ControlMetric.CONTROL_OPEN_ISSUES, (), counts(connection, issues.c.state).get("open", 0)
    yield ControlMetric.CONTROL_OPEN_TASKS, (), tasks.count_open(connection)
    overdue = sa.select(sa.func.count()).where(tasks.IS_OPEN, tasks.tasks.c.due_at < snapshot.now)
    yield ControlMetric.CONTROL_OVERDUE_TASKS, (), connection.execute(overdue).scalar_one()
    pending = counts(connection, batches.c.stage)
    for stage in STAGES:
        yield ControlMetric.CONTROL_PENDING_BATCHES, (stage,), pending.get(stage, 0)
    if finished := connection.scalar(sa.select(sa.func.max(runs.c.finished_at))):
        yield ControlMetric.CONTROL_LAST_RUN_TIMESTAMP_SECONDS, (), finished / SECOND
