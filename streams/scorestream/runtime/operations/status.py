"""The state of the pipeline, from the store alone: for the command, the pages and the metrics."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import sqlalchemy as sa

from scorestream.cluster_names import name_and_cluster
from scorestream.pipeline.score import target_cursors
from scorestream.query.limit_use import Use, limit_use, near_limits
from scorestream.query.notes import halted_sources
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.operations.edits import pending_edit
from scorestream.runtime.operations.staleness import staleness
from scorestream.storage import builds, dead_letters, generations, inputs, jobs, segments, streams
from scorestream.storage.generations import Generation
from scorestream.storage.inputs import newest_inputs
from scorestream.storage.sharding import SHARDS

TableState = Literal["ok", "behind", "stale", "stopped", "unreadable"]
Phase = Literal["replaying", "scoring", "stopped"]


@dataclass(frozen=True)
class TableStatus:
    name: str
    state: TableState
    versions: int
    lag: int | None  # offsets not read when a worker last looked; None if no topic has been read, or it is stale
    lag_by_cluster: dict[str, int]
    read_until: int | None  # all input from before this instant is in
    dead_letters: int
    recent_errors: int  # those that count towards max_errors now
    hindrance: str | None  # why it is not being read, and what to do about it
    notes: list[str]  # what its history may lack


@dataclass(frozen=True)
class LimitUse:
    limit: str
    subject: str
    used: int  # in the period that uses the most
    allowed: int


@dataclass(frozen=True)
class SourceStatus:
    name: str
    table: str
    final_through: str | None  # the last period that is no longer live
    shards_behind: int
    limits: list[LimitUse]
    warnings: list[Use]  # at 80% of a limit or past it


@dataclass(frozen=True)
class Rebuild:
    generation: int
    cause: str
    dry_run: bool
    began_at: int
    job: int | None
    phase: Phase
    done: int  # offsets while replaying, shards while scoring
    total: int
    tables: list[str]  # those that are read again
    replayed: list[str]  # those of them that are read from their topics, not only from their kept versions
    sources: list[str]  # those that are scored again
    hindrance: str | None


@dataclass(frozen=True)
class PipelineStatus:
    generation: int
    fingerprint: str
    served_at: int | None
    tables: list[TableStatus]
    sources: list[SourceStatus]
    rebuild: Rebuild | None
    warnings: list[str]  # all that needs a person, each in a sentence
    stale: bool  # the scores have fallen behind the clock


def status(snapshot: Snapshot, *, limits: bool = True, config: Path | None = None) -> PipelineStatus:
    """Without `limits` it reads no deltas, and costs only a few small queries. `config` is checked for edits."""
    generation, d = snapshot.generation, snapshot.definitions
    stale = staleness(snapshot.connection, snapshot.now)
    tables = [_table(snapshot, stream, stale.tables if stale else ()) for stream in snapshot.streams.values()]
    behind = {
        target.build.id: sum(map(len, target.behind().values()))
        for target in target_cursors(snapshot.connection, snapshot.now)
    }
    sources = [_source(snapshot, name, behind.get(generation.builds[name], len(SHARDS)), limits) for name in d.sources]
    building = rebuild(snapshot.connection, snapshot.now)
    warnings = [table.hindrance for table in tables if table.hindrance]
    warnings += [stream.awaited_rebuild for stream in snapshot.streams.values() if stream.awaited_rebuild]
    warnings += halted_sources(snapshot, d.sources)
    warnings += [
        f"table '{table.name}' has {table.recent_errors:,} errors this hour; max_errors is {d.limits.max_errors:,}"
        for table in tables
        if table.recent_errors and table.recent_errors * 5 >= d.limits.max_errors * 4 and not table.hindrance
    ]
    warnings += [use.text for source in sources for use in source.warnings]
    if building:
        others = (
            build for build in builds.every(snapshot.connection).values() if build not in snapshot.builds.values()
        )
        waits = dict.fromkeys([building.hindrance, *(build.blocked_reason for build in others)])
        warnings += [f"the recollection waits: {why}" for why in waits if why]
    edit = pending_edit(config, snapshot.connection) if config else None
    warnings += [found.warning for found in (stale, edit) if found]
    return PipelineStatus(
        generation.id, generation.fingerprint, generation.served_at, tables, sources, building, warnings, bool(stale)
    )


def rebuild(connection: sa.Connection, now: int) -> Rebuild | None:
    """How far the building generation is, if there is one."""
    if len(active := generations.active(connection)) < 2:
        return None
    served, building = active
    every = streams.every(connection)
    fresh = [every[number] for number in building.streams.values() if number not in served.streams.values()]
    sources = [source for source, number in building.builds.items() if number not in served.builds.values()]
    blocked = next((stream.blocked_reason for stream in fresh if stream.blocked_reason), None)
    phase: Phase
    if all(stream.settled for stream in fresh):
        phase, (done, total) = "scoring", _scored(connection, building, sources, now)
    else:
        positions = newest_inputs(inputs.positions_of(connection, [stream.id for stream in fresh]))
        phase, done = "replaying", sum(at.next_offset for at in positions)
        total = done + sum(at.lag for at in positions)
    job = next((job.id for job in jobs.unfinished(connection, now) if job.generation == building.id), None)
    phase, tables = "stopped" if blocked else phase, [stream.table_name for stream in fresh]
    head = (building.id, building.cause, building.held, building.created_at, job)
    replayed = [stream.table_name for stream in fresh if stream.replay]
    return Rebuild(*head, phase, done, total, tables, replayed, sources, blocked)


def _scored(connection: sa.Connection, building: Generation, sources: list[str], now: int) -> tuple[int, int]:
    numbers = {building.builds[source] for source in sources}
    cursors = (
        at
        for target in target_cursors(connection, now)
        if target.build.id in numbers
        for at in target.build.cursors.values()
    )
    return sum(at.horizon > 0 for at in cursors), len(numbers) * len(SHARDS)


def _table(snapshot: Snapshot, stream: streams.Stream, stale: Collection[str]) -> TableStatus:
    connection, name = snapshot.connection, stream.table_name
    topics = snapshot.definitions.tables[name].qualified_topics
    lags: Counter[str] = Counter()
    for at in newest_inputs(inputs.positions_of(connection, [stream.id])):
        if at.input.name in topics:
            lags[name_and_cluster(at.input.name)[1]] += at.lag
    blocked_reason = stream.blocked_reason or snapshot.pull_problem(name)
    state: TableState = (
        "stopped" if stream.stopped else "unreadable" if blocked_reason else "behind" if lags.total() else "ok"
    )
    if state == "ok" and name in stale:  # nobody has looked for new messages, so a lag of 0 would mislead
        state, lags = "stale", Counter()
    return TableStatus(
        *(name, state, sum(segments.sizes(connection, stream.id).values())),
        lag=lags.total() if lags else None,
        lag_by_cluster=dict(lags),
        read_until=stream.read_until(snapshot.definitions.tables[name]) or None,
        dead_letters=dead_letters.count(connection, name, dismissed=False),
        recent_errors=dead_letters.count(connection, name, stream.errors_count_from(snapshot.now)),
        hindrance=blocked_reason,
        notes=stream.all_notes,
    )


def _source(snapshot: Snapshot, name: str, behind: int, limits: bool) -> SourceStatus:
    periods, watermark = snapshot.generation.plan(name).periods, snapshot.builds[name].scored.watermark
    final = periods.name(max(0, periods.holding(watermark) - 1)) if watermark else None
    uses, warnings = [], []
    if limits:
        peaks = limit_use(snapshot, None, name).group_by("limit", "subject").max().sort("limit", "subject")
        uses = [LimitUse(*row) for row in peaks.select("limit", "subject", "used", "allowed").rows()]
        warnings = near_limits(snapshot, source=name)
    return SourceStatus(name, snapshot.definitions.sources[name].table, final, behind, uses, warnings)
