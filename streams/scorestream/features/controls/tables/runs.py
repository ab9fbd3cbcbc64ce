"""Runs of control indicators, and their unfinished batches. A row holds a batch's state; a message only names it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from scorestream.storage.frames import Packed
from scorestream.storage.schema import Instant, metadata, next_number

Cause = Literal["schedule", "demand", "task"]
Stage = Literal["indicators", "supporting-data", "evidence"]
STAGES: tuple[Stage, ...] = ("indicators", "supporting-data", "evidence")

runs = sa.Table(
    "control_runs",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("segment", sa.BigInteger, nullable=False),
    sa.Column("seed", sa.Text, nullable=False),
    sa.Column("indicators", sa.Integer, nullable=False),
    sa.Column("finished_at", Instant),
    sa.Column("problem", sa.Text),
    *(sa.Column(name, sa.Integer, nullable=False, default=0) for name in ("pass", "fail", "empty", "error", "tasks")),
)

batches = sa.Table(
    "control_batches",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("run", sa.BigInteger, nullable=False),
    sa.Column("stage", sa.Text, nullable=False),
    sa.Column("queue", sa.Text),  # where it was sent; null also while a command works on it
    sa.Column("sent_at", Instant),  # null until it is handed over for its present stage
    sa.Column("data", sa.LargeBinary, nullable=False),
)


@dataclass(frozen=True)
class Run:
    """It sees the versions of the segments through `segment` that were in force at `at`."""

    id: int
    cause: Cause
    at: int
    generation: int
    segment: int
    seed: str
    indicators: int


@dataclass(frozen=True)
class Pending:
    id: int
    run: int
    stage: Stage
    queue: Stage | None
    sent_at: int | None


def begin(
    connection: sa.Connection, run: Run, work: Collection[Packed], stage: Stage, sent_at: int | None = None
) -> int:
    """Gives the run's number, in place of `run.id`."""
    number = next_number(connection, "control run")
    connection.execute(runs.insert(), vars(run) | {"id": number, "finished_at": None if work else run.at})
    for part in work:
        row = {"id": next_number(connection, "control batch"), "run": number, "stage": stage, "sent_at": sent_at}
        connection.execute(batches.insert(), row | {"data": part.data})
    return number


def find(connection: sa.Connection, run: int) -> Run | None:
    row = connection.execute(sa.select(*runs.c[:7]).where(runs.c.id == run)).first()
    return Run(*row) if row else None


def pending(connection: sa.Connection) -> list[Pending]:
    return [Pending(*row) for row in connection.execute(sa.select(*batches.c[:5]).order_by(batches.c.id))]


def work_of(connection: sa.Connection, batch: int, stage: Stage) -> tuple[Run, bytes] | None:
    """None unless the batch is at that stage."""
    query = sa.select(*runs.c[:7], batches.c.data).join_from(batches, runs, batches.c.run == runs.c.id)
    row = connection.execute(query.where(_at(batch, stage))).first()
    return (Run(*row[:-1]), row[-1]) if row else None


def advance(connection: sa.Connection, batch: int, stage: Stage, sent_at: int | None) -> bool:
    """Moves the batch on to the next stage. False if another worker has, and then nothing else may be written."""
    values = {"stage": STAGES[STAGES.index(stage) + 1], "queue": None, "sent_at": sent_at}
    return bool(connection.execute(batches.update().where(_at(batch, stage)), values).rowcount)


def replace_work(connection: sa.Connection, batch: int, work: Packed) -> None:
    connection.execute(batches.update().where(batches.c.id == batch), {"data": work.data})


def finish(connection: sa.Connection, batch: int, stage: Stage, run: int, now: int) -> bool:
    """As `advance`, after the batch's last stage. The last batch finishes its run."""
    if not connection.execute(batches.delete().where(_at(batch, stage))).rowcount:
        return False
    unfinished = sa.exists().where(batches.c.run == run)
    connection.execute(runs.update().where(runs.c.id == run, ~unfinished), {"finished_at": now})
    return True


def mark_sent(connection: sa.Connection, batch: int, stage: Stage, queue: Stage | None, at: int | None) -> None:
    connection.execute(batches.update().where(_at(batch, stage)), {"queue": queue, "sent_at": at})


def tally(connection: sa.Connection, run: int, counts: dict[str, int]) -> None:
    if counts:
        added = {name: runs.c[name] + count for name, count in counts.items()}
        connection.execute(runs.update().where(runs.c.id == run).values(added))


def note_problem(connection: sa.Connection, run: int, problem: str) -> None:
    connection.execute(runs.update().where(runs.c.id == run), {"problem": problem.replace("\0", "")})


def _at(batch: int, stage: Stage) -> sa.ColumnElement[bool]:
    return (batches.c.id == batch) & (batches.c.stage == stage)
