"""Builds: the deltas of one source under one plan, and how far each shard of its records is scored."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from scorestream.engine.periods import NEVER
from scorestream.engine.ranges import merged
from scorestream.storage.schema import Instant, metadata, next_number
from scorestream.storage.sharding import SHARDS, range_of

builds = sa.Table(
    "builds",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("plan", sa.Text, nullable=False),
    sa.Column("runaway", sa.JSON, nullable=False, default=[]),
    sa.Column("cleaned_before", Instant, nullable=False, server_default="0"),
)


def build_column(primary_key: bool = False) -> sa.Column[int]:
    """For a table whose rows go when their build does."""
    owner = sa.ForeignKey(builds.c.id, ondelete="CASCADE")
    return sa.Column("build", sa.Integer, owner, nullable=False, primary_key=primary_key)


cursors = sa.Table(
    "cursors",
    metadata,
    build_column(primary_key=True),
    sa.Column("shard", sa.Integer, primary_key=True),
    sa.Column("segment", sa.BigInteger, nullable=False, default=0),
    sa.Column("horizon", sa.Integer, nullable=False, default=0),
    sa.Column("read_until", Instant, nullable=False, default=0),
    sa.Column("halted", sa.Text),  # why a script or a failure keeps it from advancing
    sa.Column("boundary", sa.BigInteger, nullable=False, server_default="0"),  # these three are `Progress`
    sa.Column("next_segment", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("next_horizon", sa.Integer, nullable=False, server_default="0"),
)

# Scores from `period` to `stop` may have changed. `mark` rises with every commit, so a reader clears only what it saw.
dirty = sa.Table(
    "dirty",
    metadata,
    build_column(primary_key=True),
    sa.Column("period", sa.Integer, primary_key=True),
    sa.Column("mark", sa.BigInteger, nullable=False),
    sa.Column("stop", sa.Integer, nullable=False, server_default=str(NEVER)),
)

_PLACE = ("segment", "horizon", "read_until", "boundary", "next_segment", "next_horizon")  # `Cursor` and `Progress`

# Building these takes longer than running them.
_BUILDS, _CURSORS = sa.select(builds), sa.select(cursors)
_AMONG = "build = :build AND (CAST(:shards AS INTEGER) >> shard) & 1 = 1"  # a bit for each, as a list is slow to bind
_OLD, _NEW = ([f"{name} = :{side}_{name}" for name in _PLACE] for side in ("old", "new"))
_HALT = sa.text(f"UPDATE cursors SET halted = :reason WHERE {_AMONG}")
_MOVE = sa.text(
    f"UPDATE cursors SET halted = NULL, {', '.join(_NEW)} WHERE {_AMONG}"
    f" AND :count = (SELECT count(*) FROM cursors WHERE {_AMONG} AND {' AND '.join(_OLD)})"
)
_MARK_DIRTY = sa.text(
    "INSERT INTO dirty (build, period, stop, mark) VALUES (:build, :period, :stop, :mark)"
    " ON CONFLICT (build, period) DO UPDATE"
    " SET mark = excluded.mark, stop = CASE WHEN excluded.stop > dirty.stop THEN excluded.stop ELSE dirty.stop END"
)


class Dirty(NamedTuple):
    periods: list[range]  # those that may have changed
    mark: int  # for `clear_dirty`, once they are dealt with


class Cursor(NamedTuple):
    segment: int  # every version up to this segment is scored
    horizon: int  # for the periods before this one
    watermark: int  # and those versions are all the input from before this instant


class Progress(NamedTuple):
    """Of a shard that has too much to score for one step: its records before `boundary` are further than its cursor."""

    boundary: int = 0  # 0 where none are
    segment: int = 0
    horizon: int = 0


@dataclass(frozen=True)
class Build:
    id: int
    plan: str  # its fingerprint
    runaway: list[str]  # the dimensions that passed their limit, so that no grouping with one of them is stored
    cursors: dict[int, Cursor]  # by shard
    halted: dict[int, str] = field(default_factory=dict)  # the shards that are held up, with the reason
    cleaned_before: int = 0  # its deltas before this instant have been added into an opening balance
    progress: dict[int, Progress] = field(default_factory=dict)  # of the shards that have any

    @property
    def blocked_reason(self) -> str | None:
        return next(iter(self.halted.values()), None)

    @property
    def scored(self) -> Cursor:
        """How far all shards are."""
        return Cursor(*map(min, zip(*self.cursors.values(), strict=True)))

    @property
    def segments(self) -> dict[int, list[range]]:
        """By the last segment that is scored for them, the key ranges."""
        found = defaultdict(list)
        for shard, cursor in self.cursors.items():
            keys = range_of(shard)
            if ahead := self.progress.get(shard):
                found[ahead.segment].append(range(keys.start, ahead.boundary))
                keys = range(ahead.boundary, keys.stop)
            found[cursor.segment].append(keys)
        return {segment: merged(ranges) for segment, ranges in found.items()}


def every(connection: sa.Connection, only: Collection[int] | None = None) -> dict[int, Build]:
    heads, shards = _BUILDS, _CURSORS
    if only is not None:
        heads, shards = heads.where(builds.c.id.in_(only)), shards.where(cursors.c.build.in_(only))
    found = {
        row.id: Build(row.id, row.plan, row.runaway, {}, {}, row.cleaned_before) for row in connection.execute(heads)
    }
    for build, shard, segment, horizon, watermark, halted, *progress in connection.execute(shards).all():
        found[build].cursors[shard] = Cursor(segment, horizon, watermark)
        if progress[0]:
            found[build].progress[shard] = Progress(*progress)
        if halted:
            found[build].halted[shard] = halted
    return found


def create(connection: sa.Connection, plan: str) -> int:
    number = next_number(connection, "build")
    connection.execute(builds.insert(), {"id": number, "plan": plan})
    connection.execute(cursors.insert(), [{"build": number, "shard": shard} for shard in SHARDS])
    return number


def advance(
    connection: sa.Connection,
    build: int,
    shards: Collection[int],
    old: Cursor,
    new: Cursor,
    progress: tuple[Progress, Progress] = (Progress(), Progress()),
) -> bool:
    """Moves the cursors of all the shards, or of none if another worker has moved one since it was `old`.

    `progress` is their old and their new one.
    """
    places = _columns("old", old, progress[0]) | _columns("new", new, progress[1])
    return bool(connection.execute(_MOVE, _among(build, shards) | places | {"count": len(shards)}).rowcount)


def halt(connection: sa.Connection, build: int, shards: Collection[int], reason: str) -> None:
    """The reason stands until the shards advance."""
    connection.execute(_HALT, {**_among(build, shards), "reason": reason.replace("\0", "")})


def set_runaway(connection: sa.Connection, build: int, dimensions: Collection[str]) -> None:
    connection.execute(builds.update().where(builds.c.id == build).values(runaway=sorted(dimensions)))


def mark_cleaned(connection: sa.Connection, build: int, before: int) -> None:
    ours = builds.update().where(builds.c.id == build, builds.c.cleaned_before < before)
    connection.execute(ours.values(cleaned_before=before))


def mark_dirty(connection: sa.Connection, build: int, periods: Iterable[range]) -> None:
    """There must be a range, though it may be empty."""
    ours = {"build": build, "mark": next_number(connection, "dirty")}
    connection.execute(_MARK_DIRTY, [ours | {"period": part.start, "stop": part.stop} for part in periods])


def dirty_periods(connection: sa.Connection) -> dict[int, Dirty]:
    """By build."""
    found: dict[int, Dirty] = {}
    for build, period, mark, stop in connection.execute(sa.select(dirty).order_by(dirty.c.mark.desc())).all():
        found.setdefault(build, Dirty([], mark)).periods.append(range(period, stop))
    return found


def clear_dirty(connection: sa.Connection, build: int, mark: int) -> None:
    connection.execute(dirty.delete().where(dirty.c.build == build, dirty.c.mark <= mark))


def _among(build: int, shards: Collection[int]) -> dict[str, int]:
    return {"build": build, "shards": sum(1 << shard for shard in shards)}


def _columns(side: str, cursor: Cursor, progress: Progress) -> dict[str, int]:
    return {f"{side}_{name}": value for name, value in zip(_PLACE, (*cursor, *progress), strict=True)}


def keep_only(connection: sa.Connection, wanted: Collection[int]) -> None:
    connection.execute(builds.delete().where(builds.c.id.not_in(wanted)))
