"""The cleaner's jobs, runs and chunks. Work on a run or a chunk is leased, so that any worker can resume it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import upsert

State = Literal["ready", "processing", "complete", "error", "timeout"]

WHOLE_CLEANER = ""  # the name of the job that stands above those of the rules
RUNS_KEPT = 200  # for each rule
_OPEN = ("ready", "processing")

jobs = sa.Table(
    "cleaner_jobs",
    metadata,
    sa.Column("rule", sa.Text, primary_key=True),
    sa.Column("active", sa.Boolean, nullable=False, default=True),
    sa.Column("deleted", sa.BigInteger, nullable=False, default=0),  # by all of its runs, also those no longer kept
    sa.Column("chunks_failed", sa.BigInteger, nullable=False, default=0),
)

runs = sa.Table(
    "cleaner_runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("rule", sa.Text, nullable=False, index=True),
    sa.Column("terms", sa.Text, nullable=False),
    sa.Column("by_hand", sa.Boolean, nullable=False),
    sa.Column("state", sa.Text, nullable=False, default="ready", index=True),
    sa.Column("began_at", Instant, nullable=False),
    sa.Column("alive_at", Instant, nullable=False),
    sa.Column("cut", sa.Boolean, nullable=False, default=False),
    sa.Column("position", sa.JSON),
    *(
        sa.Column(name, sa.BigInteger, nullable=False, default=0)
        for name in ("chunks", "chunks_done", "chunks_failed", "deleted", "spent")
    ),
    sa.Column("failure", sa.Text),
    sa.Column("message", sa.Text),
    sa.Column("owner", sa.Text),
    sa.Column("leased_until", Instant, nullable=False, default=0),
    sqlite_autoincrement=True,
)

chunks = sa.Table(
    "cleaner_chunks",
    metadata,
    sa.Column("run", sa.Integer, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("bounds", sa.JSON, nullable=False),
    sa.Column("state", sa.Text, nullable=False, default="ready", index=True),
    sa.Column("deleted", sa.BigInteger, nullable=False, default=0),
    sa.Column("message", sa.Text),
    sa.Column("owner", sa.Text),
    sa.Column("leased_until", Instant, nullable=False, default=0),
)


@dataclass(frozen=True)
class RuleJob:
    rule: str
    active: bool = True
    deleted: int = 0
    chunks_failed: int = 0


@dataclass(frozen=True)
class CleanerRun:
    id: int
    rule: str
    terms: str  # its `RunSpec`, as JSON
    by_hand: bool  # it belongs to a `clean` command, whose databases the workers may not know
    state: State
    began_at: int
    alive_at: int  # when it ended, or was last worked on
    cut: bool  # all of its chunks are made
    position: Any  # where its producer goes on
    chunks: int
    chunks_done: int  # those that failed among them
    chunks_failed: int
    deleted: int
    spent: int  # microseconds of its producers' and consumers' time
    failure: State | None  # the state in which it is going to end, if not complete
    message: str | None
    owner: str | None
    leased_until: int

    @property
    def is_open(self) -> bool:
        return self.state in _OPEN


@dataclass(frozen=True)
class Chunk:
    run: int
    number: int
    bounds: Any
    state: State
    deleted: int
    message: str | None
    owner: str | None
    leased_until: int


def every_job(connection: sa.Connection) -> dict[str, RuleJob]:
    return {row.rule: RuleJob(*row) for row in connection.execute(sa.select(jobs))}


def switch(connection: sa.Connection, rule: str, active: bool) -> None:
    insert = upsert(connection, jobs).values(rule=rule, active=active)
    connection.execute(insert.on_conflict_do_update(index_elements=["rule"], set_={"active": active}))


def add_run(connection: sa.Connection, rule: str, terms: str, by_hand: bool, now: int) -> int:
    connection.execute(upsert(connection, jobs).on_conflict_do_nothing(), {"rule": rule})
    newest = sa.select(runs.c.id).filter_by(rule=rule).order_by(runs.c.id.desc()).limit(RUNS_KEPT - 1)
    connection.execute(runs.delete().where(runs.c.rule == rule, runs.c.id.not_in(newest)))
    row = {"rule": rule, "terms": terms, "by_hand": by_hand, "began_at": now, "alive_at": now}
    return int(connection.execute(runs.insert().returning(runs.c.id), row).scalar_one())


def open_runs(connection: sa.Connection) -> list[CleanerRun]:
    """Oldest first."""
    return [CleanerRun(*row) for row in connection.execute(_OPEN_RUNS)]


def latest_runs(connection: sa.Connection, limit: int | None = None, **equal: object) -> list[CleanerRun]:
    query = sa.select(runs).filter_by(**equal).order_by(runs.c.id.desc()).limit(limit)
    return [CleanerRun(*row) for row in connection.execute(query)]


def last_runs(connection: sa.Connection) -> dict[str, CleanerRun]:
    """By rule."""
    last = sa.select(sa.func.max(runs.c.id)).group_by(runs.c.rule)
    return {row.rule: CleanerRun(*row) for row in connection.execute(sa.select(runs).where(runs.c.id.in_(last)))}


def update_run(connection: sa.Connection, run: int, **values: Any) -> None:
    connection.execute(_UPDATE_RUN, {"run_id": run, **values})


def end_run(connection: sa.Connection, run: int, state: State, message: str | None, now: int) -> None:
    """Chunks that are not done end with it. One that is being deleted just now is still counted afterwards."""
    update_run(connection, run, state=state, message=message, alive_at=now, owner=None, leased_until=0)
    left = chunks.update().where(chunks.c.run == run, chunks.c.state.in_(_OPEN))
    connection.execute(left.values(state=state, message=message))


def add_chunks(connection: sa.Connection, run: CleanerRun, bounds: Sequence[Any]) -> None:
    if bounds:
        rows = [{"run": run.id, "number": n, "bounds": one} for n, one in enumerate(bounds, run.chunks + 1)]
        connection.execute(chunks.insert(), rows)
        update_run(connection, run.id, chunks=run.chunks + len(bounds))


def chunks_of(connection: sa.Connection, run: int) -> list[Chunk]:
    return [Chunk(*row) for row in connection.execute(sa.select(chunks).filter_by(run=run).order_by(chunks.c.number))]


def lease_chunks(
    connection: sa.Connection, among: Collection[int], most: int, owner: str, now: int, until: int
) -> list[Chunk]:
    """Chunks of those runs, so that no more than `most` are leased by all owners together."""
    room = most - connection.execute(_LEASED, {"now": now}).scalar_one()
    found = connection.execute(_FREE, {"runs": list(among), "now": now, "room": room}).all() if room > 0 else []
    for row in found:
        lease = {"state": "processing", "owner": owner, "leased_until": until}
        connection.execute(_UPDATE_CHUNK, {"run_id": row.run, "chunk_number": row.number, "holder": row.owner, **lease})
    return [Chunk(*row) for row in found]


def renew(connection: sa.Connection, owner: str, until: int) -> None:
    for table in (runs, chunks):
        connection.execute(table.update().filter_by(owner=owner, state="processing").values(leased_until=until))


def end_chunk(
    connection: sa.Connection,
    run: CleanerRun,
    chunk: Chunk,
    owner: str,
    state: State,
    deleted: int,
    message: str | None,
) -> None:
    """What it deleted is counted even if the lease has passed to another owner, who then finds those rows gone."""
    outcome = {"state": state, "deleted": deleted, "message": message, "owner": None, "leased_until": 0}
    held = connection.execute(
        _UPDATE_CHUNK, {"run_id": run.id, "chunk_number": chunk.number, "holder": owner, **outcome}
    )
    failed = held.rowcount * (state != "complete")
    counts = {"chunks_done": run.chunks_done + held.rowcount, "chunks_failed": run.chunks_failed + failed}
    update_run(connection, run.id, deleted=run.deleted + deleted, **counts)
    connection.execute(_COUNT, {"name": run.rule, "more": deleted, "failed": failed})


# These run for every chunk, and building a statement costs more than running it.
_OPEN_RUNS = sa.select(runs).where(runs.c.state.in_(_OPEN)).order_by(runs.c.id)
_UPDATE_RUN = runs.update().where(runs.c.id == sa.bindparam("run_id"))
_UPDATE_CHUNK = chunks.update().where(
    chunks.c.run == sa.bindparam("run_id"),
    chunks.c.number == sa.bindparam("chunk_number"),
    chunks.c.owner.is_not_distinct_from(sa.bindparam("holder")),
)
_LEASED = sa.select(sa.func.count()).where(chunks.c.state == "processing", chunks.c.leased_until > sa.bindparam("now"))
_FREE = (
    sa.select(chunks)
    .where(chunks.c.run.in_(sa.bindparam("runs", expanding=True)), chunks.c.state.in_(_OPEN))
    .where(chunks.c.leased_until <= sa.bindparam("now"))
    .order_by(chunks.c.run, chunks.c.number)
    .limit(sa.bindparam("room"))
)
_COUNT = (
    jobs.update()
    .where(jobs.c.rule == sa.bindparam("name"))
    .values(deleted=jobs.c.deleted + sa.bindparam("more"), chunks_failed=jobs.c.chunks_failed + sa.bindparam("failed"))
)
