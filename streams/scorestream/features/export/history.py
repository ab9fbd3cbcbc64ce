"""A table's versions, each with the time for which it held."""

from collections.abc import Iterator

import polars as pl

from scorestream.engine.history import EARLIEST, UNTIL, history
from scorestream.engine.milestones import instant_of
from scorestream.engine.periods import Periods
from scorestream.engine.projection import Projection
from scorestream.engine.versions import AT, RECORD, SEPARATOR, UNKEPT, UNKNOWN, Flag, flagged
from scorestream.features.export.folder import BATCH
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import kept_columns
from scorestream.model.expressions.tree import Field, Type
from scorestream.query.snapshot import Snapshot
from scorestream.storage import erasures

_OURS = ("valid_from", "valid_to", "version", "unknown_fields", BATCH)
_TIME = pl.Datetime("us", "UTC")


def projection_of(d: Definitions, table: str) -> Projection:
    return Projection.of(d, table, (Field(name, kind) for name, kind in kept_columns(d, table).items()))


def frames(snapshot: Snapshot, projection: Projection, after: int) -> Iterator[pl.DataFrame]:
    """The whole history of each record that the segments after `after` touch, in at least one portion."""
    d, table = snapshot.definitions, projection.table
    erased = erasures.of(snapshot.connection, snapshot.streams[table])
    since = pl.col(AT)
    if projection.created_at:
        created = instant_of(projection, projection.created_at, Periods.from_definitions(d, "daily"))
        since = pl.when(EARLIEST, ~flagged(Flag.REKEYED)).then(pl.min_horizontal(AT, created)).otherwise(AT)
    names = dict.fromkeys([*d.tables[table].key, *projection.columns])
    unknown = pl.concat_str(UNKNOWN, UNKEPT, separator=SEPARATOR, ignore_nulls=True).replace("", None)
    columns = [
        *(_portable(name, projection.columns[name]) for name in names),
        since.cast(_TIME).alias("valid_from"),
        pl.col(UNTIL).clip(lower_bound=since).cast(_TIME).alias("valid_to"),
        pl.int_range(1, pl.len() + 1, dtype=pl.Int64).over(RECORD).alias("version"),
        unknown.str.split(SEPARATOR).list.unique(maintain_order=True).alias("unknown_fields"),
    ]
    with snapshot.state_view(projection) as view:
        for versions in view.portions(view.touched(after)):
            # An erasure that is under way has not yet reached the stored versions.
            yield erased.other_versions(history(projection.select(versions.own), distinct=True)).select(columns)


def _portable(name: str, kind: Type) -> pl.Expr:
    """Parquet has no type for a duration, so that is in seconds."""
    value = pl.col(name)
    if kind == "datetime":
        value = value.dt.replace_time_zone("UTC")
    elif kind == "duration":
        value = value.dt.total_microseconds() / 1e6
    return value.alias(f"record_{name}" if name.lower() in _OURS else name)
