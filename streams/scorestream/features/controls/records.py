"""The records of a table as they were at a run."""

import hashlib
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller

import numpy as np
import polars as pl
import sqlalchemy as sa

from scorestream.engine.history import lacks
from scorestream.engine.in_force import spans_in_force
from scorestream.engine.periods import Periods
from scorestream.engine.projection import Projection
from scorestream.engine.versions import KEY, UNKEPT, UNKNOWN
from scorestream.errors import ScorestreamError
from scorestream.features.controls.tables.runs import Run
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.names import whole_histories
from scorestream.model.definitions.resolve import nodes_read_by
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.tree import Node, bounds, fields
from scorestream.storage import erasures, streams
from scorestream.storage.database import Store
from scorestream.storage.generations import Generation
from scorestream.storage.state import StateStores


@dataclass(frozen=True)
class _Until(Periods):
    """One period, which ends just after `instant`."""

    instant: int = 0

    @property
    def starts(self) -> pl.Series:
        return pl.Series([0, self.instant + 1])


@dataclass
class RunRecords:
    """A row for each record in force, with KEY and every field that the controls read."""

    frame: pl.DataFrame
    definitions: Definitions
    run: Run
    stale: str | None  # why they may be out of date
    table: str
    cleaned: Set[str]  # the tables that have lost old versions

    def check_current(self) -> None:
        """A verdict on stale records could pass a control that is failing."""
        if self.stale:
            raise ScorestreamError(self.stale)

    def ready_for(self, nodes: Iterable[Node], frequency: str = "daily") -> pl.DataFrame:
        """The frame, with the bounds of the period that holds the run. Raises if a field was not kept."""
        nodes, frame = list(nodes), self.frame
        read = sorted({field for node in nodes for field in fields(node)}, key=lambda field: field.name)
        for field in read:
            if frame[UNKEPT].count() and frame.select(lacks([field.name]).any()).item():
                raise ScorestreamError(f"{field.when_lacking} was not kept for some records; collect them again")
            if cleaned := sorted(whole_histories(self.definitions.tables, self.table, [field]) & self.cleaned):
                raise ScorestreamError(f"'{field.label}' needs versions that the cleaner took from '{cleaned[0]}'")
        for bound in {bound for node in nodes for bound in bounds(node)}:
            periods = Periods.from_definitions(self.definitions, frequency)
            period = periods.holding(self.run.at)
            instants = {"period_start": periods.start(period), "period_end": periods.end(period), "as_of": self.run.at}
            frame = frame.with_columns(pl.lit(instants[bound.name]).cast(pl.Datetime("us")).alias(bound.column))
        return frame

    @cached_property
    def hashes(self) -> pl.Series:
        """For each record, the first eight bytes of the SHA-256 of SEED:KEY, which any auditor can work out."""
        texts = self.frame.select(pl.concat_str(pl.lit(f"{self.run.seed}:"), KEY).cast(pl.Binary)).to_series()
        digests = b"".join(map(methodcaller("digest"), map(hashlib.sha256, texts.to_list())))
        return pl.Series(np.frombuffer(digests, ">u8")[::4].astype(np.uint64))


def records_at(store: Store, connection: sa.Connection, generation: Generation, run: Run, table: str) -> RunRecords:
    """Raises `ScorestreamError` if the versions that the run saw are gone."""
    d, every = generation.definitions, streams.every(connection)
    read = {
        field for owner, node in nodes_read_by(d, d.controls, "controls") if owner == table for field in fields(node)
    }
    projection = Projection.of(d, table, read)
    held, stale = {}, None
    for part in projection.walk():
        if not (stream := every.get(generation.streams[part.table])):
            raise ScorestreamError(f"table '{part.table}' has been collected anew since the run began")
        if stream.stopped:
            stale = f"table '{part.table}' is stopped: {stream.stopped}"
        elif not (stream.head or stream.watermark):
            stale = f"table '{part.table}' has not been read yet"
        held[part.table] = stream
    (view,) = StateStores(store).prepare(connection, [(projection, held)])
    columns = {KEY, UNKEPT, UNKNOWN, *(field.column for field in read)}
    portions = (
        spans_in_force(projection, portion.through(run.segment), _Until(instant=run.at), False).frame.select(
            sorted(columns)
        )
        for portion in view.portions(view.touched(0))
    )
    return RunRecords(
        pl.concat(portions, rechunk=True), d, run, stale, table, erasures.version_cutoffs(connection).keys()
    )


def as_text(node: Node) -> pl.Expr:
    return to_polars(node).cast(pl.String)
