"""Tasks: opening them for manual indicators, and turning a completed one into a result."""

import math
from dataclasses import replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import orjson
import polars as pl
import sqlalchemy as sa

from scorestream.clock import to_datetime, to_instant
from scorestream.errors import UsageError
from scorestream.features.controls.evaluation import FOUND, judged
from scorestream.features.controls.planning import SUBJECT
from scorestream.features.controls.statuses import record_results
from scorestream.features.controls.tables import items, results, runs, tasks
from scorestream.features.controls.tables.runs import Run
from scorestream.model.definitions.controls import Template
from scorestream.model.definitions.model import Definitions
from scorestream.query.snapshot import Reader
from scorestream.storage import generations
from scorestream.storage.frames import pack
from scorestream.storage.statements import insert_frame

LONGEST_NOTE = 4_000


def open_tasks(
    connection: sa.Connection, run: Run, d: Definitions, template: Template, found: pl.DataFrame
) -> pl.DataFrame:
    """Opens one for each indicator that has none open. Gives `found`, with an error for those past the limit."""
    busy = tasks.items_with_open(connection, found["template"][0])
    wanted = found.filter(pl.col("outcome").is_null(), ~pl.col("item").is_in(busy))
    room = max(0, d.controls.max_open_tasks - tasks.count_open(connection))
    due = to_datetime(run.at).astimezone(ZoneInfo(d.timezone)) + timedelta(template.due_days)
    rows = wanted.head(room).with_columns(
        subject=pl.struct(*SUBJECT).struct.json_encode(),
        owner=pl.coalesce(pl.lit(template.owner, pl.String), "owner"),
        state=pl.lit("open"),
        opened_at=pl.lit(run.at),
        due_at=pl.lit(to_instant(due)),
        instructions=pl.lit(template.instructions, pl.String),
    )
    insert_frame(connection, tasks.tasks, items.numbered(connection, "control task", rows))
    runs.tally(connection, run.id, {"tasks": len(rows)})
    refused = pl.col("item").is_in(wanted["item"].slice(room).implode())
    reason = f"no task was opened: max_open_tasks is {d.controls.max_open_tasks:,}"
    return found.with_columns(
        outcome=pl.when(refused).then(pl.lit("error")).otherwise("outcome"),
        detail=pl.when(refused).then(pl.lit(reason)).otherwise("detail"),
    )


def complete_task(
    reader: Reader,
    number: int,
    *,
    by: str,
    outcome: str | None = None,
    value: float | None = None,
    note: str | None = None,
    queued: bool = True,
) -> int:
    """Writes the result, in a run of its own that goes on at the second stage. Gives that run's number."""
    for text in (by, note or ""):
        if len(text) > LONGEST_NOTE or not "".join(text.split()).isprintable():
            raise UsageError(f"a name or note has at most {LONGEST_NOTE:,} characters, all of them printable")
    now = reader.clock()
    with reader.store.write() as connection:
        task, generation = tasks.find(connection, number), generations.served(connection)
        if task is None or task.state != "open":
            raise UsageError(f"task {number} is {task.state} already" if task else f"there is no task {number}")
        template = generation.definitions.controls.templates.get(task.template)
        if template is None or template.type != "manual":
            raise UsageError(f"the template '{task.template}' of task {number} is no longer a manual one")
        answer = {"outcome": outcome, "value": value, "target": None, "detail": note}
        found = _checked(template, pl.DataFrame([orjson.loads(task.subject) | answer], {**SUBJECT, **FOUND}))
        run = Run(0, "task", now, generation.id, 0, "", 1)
        work = [pack(found)]
        run = replace(run, id=runs.begin(connection, run, work, "supporting-data", None if queued else now))
        record_results(connection, run, found, results.standing(connection, found["item"], task.template))
        tasks.update(connection, number, state="completed", completed_at=now, completed_by=by, run=run.id)
    return run.id


def _checked(template: Template, found: pl.DataFrame) -> pl.DataFrame:
    outcome, value = found.select("outcome", "value").row(0)
    if value is not None and not math.isfinite(value):
        raise UsageError("the value must be a finite number")
    if template.target is None:
        if outcome not in ("pass", "fail"):
            raise UsageError("give the outcome: pass or fail")
        return found
    if value is None:
        raise UsageError(f"give a value: the task has the target {template.target:g}")
    found = judged(template, found)
    if outcome not in (None, found["outcome"][0]):
        raise UsageError(f"{value:g} is a {found['outcome'][0]} against the target {template.target:g}")
    return found
