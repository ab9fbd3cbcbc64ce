"""Jobs, each with its state, its figures and its log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

import orjson
import sqlalchemy as sa

from scorestream.clock import SECOND
from scorestream.storage.schema import Instant, metadata

State = Literal["collecting", "collected", "collected with errors", "stopped"]
Kind = Literal["period", "collection", "recollection", "scheduled", "on demand"]
Level = Literal["info", "warning", "error"]

SILENCE = 60 * SECOND  # after this long without a sign of life, a job counts as stopped
MOST_KEPT = 20_000

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False, index=True),
    sa.Column("began_at", Instant, nullable=False),
    sa.Column("alive_at", Instant, nullable=False),
    sa.Column("generation", sa.Integer),
    *(
        sa.Column(name, sa.BigInteger, nullable=False, default=0)
        for name in ("inserts", "updates", "deletes", "errors", "warnings")
    ),
    sa.Column("log", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)


class LogLine(NamedTuple):
    at: int
    level: Level
    text: str


@dataclass(frozen=True)
class Job:
    id: int
    kind: Kind
    name: str
    state: State
    began_at: int
    alive_at: int  # when it ended, or was last seen working
    generation: int | None  # the one that it is building
    inserts: int
    updates: int
    deletes: int
    errors: int
    warnings: int

    @property
    def seconds(self) -> float:
        return (self.alive_at - self.began_at) / SECOND


def add(connection: sa.Connection, lines: Sequence[LogLine], **values: Any) -> int:
    row = values | {"log": _packed(lines)}
    return int(connection.execute(jobs.insert().returning(jobs.c.id), row).scalar_one())


def add_ended(connection: sa.Connection, ended: Sequence[tuple[Sequence[LogLine], dict[str, Any]]]) -> None:
    """Adds many at once, and forgets the oldest beyond MOST_KEPT."""
    if ended:
        connection.execute(jobs.insert(), [values | {"log": _packed(lines)} for lines, values in ended])
        oldest = sa.select(sa.func.max(jobs.c.id) - MOST_KEPT).scalar_subquery()
        connection.execute(jobs.delete().where(jobs.c.id <= oldest, jobs.c.state != "collecting"))


def update(connection: sa.Connection, job: int, lines: Sequence[LogLine] = (), **values: Any) -> None:
    """`lines` are added to its log."""
    if lines:
        values["log"] = _packed([*log_of(connection, job), *lines])
    connection.execute(jobs.update().where(jobs.c.id == job).values(**values))


def edit_logs(connection: sa.Connection, edit: Callable[[list[LogLine], str], list[LogLine]]) -> None:
    """Replaces the lines of every job's log. `edit` is also given the job's kind."""
    edited = []
    for job, kind, data in connection.execute(sa.select(jobs.c.id, jobs.c.kind, jobs.c.log)):
        if (packed := _packed(edit([LogLine(*line) for line in orjson.loads(data)], kind))) != data:
            edited.append((job, packed))
    for job, packed in edited:
        update(connection, job, log=packed)


def touch(connection: sa.Connection, job: int, now: int) -> None:
    """A sign of life."""
    connection.execute(jobs.update().where(jobs.c.id == job, jobs.c.state == "collecting").values(alive_at=now))


def recollection_of(connection: sa.Connection, generation: int) -> Job | None:
    query = _JOBS.where(jobs.c.state == "collecting", jobs.c.kind == "recollection", jobs.c.generation == generation)
    row = connection.execute(query).first()
    return Job(**row._asdict()) if row else None


def latest(
    connection: sa.Connection, now: int, limit: int, kind: str | None = None, before: int | None = None
) -> list[Job]:
    """Newest first."""
    query = _JOBS.order_by(jobs.c.id.desc()).limit(limit)
    if kind is not None:
        query = query.where(jobs.c.kind == kind)
    if before is not None:
        query = query.where(jobs.c.id < before)
    return _read(connection, query, now)


def find(connection: sa.Connection, job: int, now: int) -> Job | None:
    return next(iter(_read(connection, _JOBS.where(jobs.c.id == job), now)), None)


def unfinished(connection: sa.Connection, now: int) -> list[Job]:
    """Those that are collecting, and those that read as stopped only because they have gone silent."""
    return _read(connection, _JOBS.where(jobs.c.state == "collecting").order_by(jobs.c.id), now)


def counts(connection: sa.Connection, now: int) -> dict[tuple[str, str], int]:
    """How many are kept, by kind and state."""
    ended = sa.select(jobs.c.kind, jobs.c.state, sa.func.count()).where(jobs.c.state != "collecting")
    found = {(kind, state): count for kind, state, count in connection.execute(ended.group_by("kind", "state"))}
    for job in unfinished(connection, now):
        found[job.kind, job.state] = found.get((job.kind, job.state), 0) + 1
    return found


def log_of(connection: sa.Connection, job: int) -> list[LogLine]:
    data = connection.scalar(sa.select(jobs.c.log).where(jobs.c.id == job))
    return [LogLine(*line) for line in orjson.loads(data or b"[]")]


_JOBS = sa.select(*(jobs.c[field.name] for field in fields(Job)))


def _read(connection: sa.Connection, query: sa.Select[Any], now: int) -> list[Job]:
    found = (Job(**row._asdict()) for row in connection.execute(query))
    return [
        replace(job, state="stopped") if job.state == "collecting" and now - job.alive_at > SILENCE else job
        for job in found
    ]


def _packed(lines: Sequence[LogLine]) -> bytes:
    return orjson.dumps(list(map(tuple, lines)))
