"""Which kept versions can go without changing any score from a cutoff on, whatever arrives later.

A record keeps an unbroken tail of its history. A late change can only be put into that tail or before it, and a
replay can only bring back what lay before it, so neither gives a retained period a reason to look further back.
"""

from collections.abc import Callable, Collection

import polars as pl
import sqlalchemy as sa

from scorestream.engine.history import lacks
from scorestream.engine.ordering import out_of_order
from scorestream.engine.plan import precomputed_plan
from scorestream.engine.versions import (
    ABSENT,
    AT,
    FLAGS,
    KEY,
    KIND,
    OPTIONAL,
    SCHEMA,
    SEPARATOR,
    UNKEPT,
    Flag,
    Kind,
    flagged,
    lists,
)
from scorestream.model.definitions.model import Definitions
from scorestream.model.expressions.tree import PREVIOUS_CHANGED_AT, fields
from scorestream.storage import erasures, segments
from scorestream.storage.streams import Stream

_TAIL = "::tail"

Filter = Callable[[pl.DataFrame], pl.DataFrame]


def carried(connection: sa.Connection, d: Definitions, parent: Stream, stream: Stream) -> Filter | None:
    """The filter for the archive's versions that a new stream takes, if any are to be left out."""
    cutoff = erasures.version_cutoffs(connection).get(parent.table_name)
    # Versions that are read differently may fall into another order, or need other ones.
    if cutoff is None or stream.reading != parent.reading or not stream.columns.items() <= parent.columns.items():
        return None
    starts = tails(versions_before(connection, d, parent, cutoff), timed_fields(d, parent.table_name))
    return lambda versions: in_tails(versions, starts)


def archived(connection: sa.Connection, d: Definitions, stream: Stream) -> Filter:
    """The filter for the versions whose messages the archive must keep, once the stream has been cleaned.

    A record that a snapshot brought back is dated by that, though it rests on a row of an earlier time.
    """
    old = versions_before(connection, d, stream, erasures.version_cutoffs(connection).get(stream.table_name, 0))
    starts = tails(old, timed_fields(d, stream.table_name))
    if "updated_at" in stream.reading:
        returned = old.filter(flagged(Flag.LOADED), pl.col(KIND) <= Kind.UPDATE)[KEY]
        starts = starts.filter(~pl.col(KEY).is_in(returned.implode()))
    return lambda versions: in_tails(versions, starts)


def count_needless(connection: sa.Connection, d: Definitions, stream: Stream, cutoff: int) -> int:
    old = versions_before(connection, d, stream, cutoff)
    return len(old) - len(in_tails(old, tails(old, timed_fields(d, stream.table_name))))


def versions_before(connection: sa.Connection, d: Definitions, stream: Stream, cutoff: int) -> pl.DataFrame:
    """With the columns that `tails` reads. A record whose times are not its order has none here, and so keeps all."""
    schema = pl.Schema({**SCHEMA, **{name: OPTIONAL[name] for name in (FLAGS, ABSENT, UNKEPT)}})
    frames = segments.read(connection, stream.id, [*schema, *timed_fields(d, stream.table_name)])
    needed = (pl.col(AT) < cutoff) | flagged(Flag.LOGGED)
    versions = pl.concat(
        [schema.to_frame(), *(pl.concat([schema.to_frame(), one], how="diagonal").filter(needed) for one in frames)],
        how="diagonal",
    )
    return versions.filter(pl.col(AT) < cutoff, ~pl.col(KEY).is_in(out_of_order(versions, KEY).implode()))


def timed_fields(d: Definitions, table: str) -> set[str]:
    """The fields of which a source asks when they took their previous value."""
    plans = (precomputed_plan(d, name) for name, source in d.sources.items() if source.table == table)
    return {
        plan.changes_of
        for plan in plans
        for node in (plan.condition, *plan.nodes)
        if plan.changes_of and any(field.name == PREVIOUS_CHANGED_AT for field in fields(node))
    }


def tails(old: pl.DataFrame, timed: Collection[str]) -> pl.DataFrame:
    """For each record, the instant from which it keeps its versions, given those before the cutoff.

    The tail holds the last of them, the last with a time of its own, the last to give each field that others leave
    absent, and for a field in `timed` the last with another value. Past a deletion, it holds only the last version.
    """
    old = old.filter(pl.col(KIND) <= Kind.DELETE)
    partial = set(old[ABSENT].drop_nulls().unique().str.split(SEPARATOR).explode().drop_nulls())

    is_version = pl.col(KIND) <= Kind.UPDATE

    def latest(which: pl.Expr) -> pl.Expr:
        return pl.when(which).then(AT).max().fill_null(pl.col(AT).min())

    def gives(name: str) -> pl.Expr:
        return is_version & ~lists(ABSENT, [name])

    observed = is_version & ~flagged(Flag.LOADED)  # a milestone does not reach back over it
    needs = [observed | ~observed.any().over(KEY), *map(gives, partial)]
    for name in timed:
        sure = gives(name) & ~lacks([name])
        other = pl.col(name).ne_missing(pl.col(name).filter(sure).last().over(KEY))
        needs.append(sure & other if name in old else pl.lit(False))
    flags = {f"::need {number}": need for number, need in enumerate(needs)}
    start = pl.min_horizontal(pl.col(AT).max(), *(latest(pl.col(flag)) for flag in flags))
    start = pl.max_horizontal(start, latest(pl.col("::ends")))
    # Without any version, one that brings the record back would be its earliest, and count from `created_at`.
    start = pl.min_horizontal(start, latest(is_version))
    flags["::ends"] = ~is_version.any().over(KEY, AT)  # a deletion with a creation in its instant is an update
    return old.sort(AT).with_columns(**flags).group_by(KEY).agg(start.alias(_TAIL))


def in_tails(versions: pl.DataFrame, starts: pl.DataFrame) -> pl.DataFrame:
    """Tombstones and truncates all stay: they hold no fields, and end versions by offset as well as by time."""
    joined = versions.join(starts, on=KEY, how="left", maintain_order="left")
    return joined.filter((pl.col(KIND) > Kind.DELETE) | (pl.col(AT) >= pl.col(_TAIL)).fill_null(True)).drop(_TAIL)
