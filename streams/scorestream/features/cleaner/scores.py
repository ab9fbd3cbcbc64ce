"""Cleaning scores: an indicator's cutoff rises, and the deltas before it become one opening total."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import sqlalchemy as sa

from scorestream.engine.deltas import net
from scorestream.engine.plan import PERIOD
from scorestream.features.cleaner.spec import RunSpec, Split
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.materialize.due import ALL_TIME
from scorestream.query.scores import periods_of
from scorestream.storage import aggregates, builds, closings, cutoffs, generations, moments
from scorestream.storage.aggregates import Extent, Rewrite
from scorestream.storage.database import Store
from scorestream.storage.entered import entered_scores
from scorestream.storage.frames import pack
from scorestream.storage.generations import Generation
from scorestream.storage.levels import BY_PERIOD
from scorestream.storage.merging import Merger
from scorestream.storage.reports import starting
from scorestream.storage.restatements import restatements


class OldScores:
    """A chunk is the indicators of one source, or all that have none. What is counted is stored deltas."""

    def __init__(self, store: Store, spec: RunSpec) -> None:
        self._store, self._cutoffs = store, spec.floors

    def split(self, position: Any) -> Split:
        with self._store.read() as connection:
            served = generations.active(connection)[:1]
        indicators = served[0].definitions.indicators if served else {}
        return Split(
            [[source] for source in dict.fromkeys(indicators[n].source for n in self._cutoffs if n in indicators)]
        )

    def clean(self, bounds: Any, *, dry: bool) -> int:
        (source,), gone = bounds, 0
        with self._store.read() if dry else self._store.write() as connection:
            generation = generations.served(connection)
            stored, closed = cutoffs.every(connection), closings.closed_until(connection)
            own = [name for name, one in generation.definitions.indicators.items() if one.source == source]
            reached = {name: max(stored.get(name, 0), self._cutoffs.get(name, 0)) for name in own}
            for name, cutoff in reached.items():
                if cutoff > stored.get(name, 0) and not dry:
                    cutoffs.raise_to(connection, name, cutoff)
                    audit = restatements.delete().filter_by(indicator=name)
                    connection.execute(audit.where(*starting(restatements, closed.get(name, ALL_TIME.start), cutoff)))
                gone += _drop_entered(connection, generation.definitions, name, cutoff, dry) if cutoff else 0
            if not dry and not closed:  # a moment tells only of periods that had ended by then
                moments.drop_before(
                    connection, min((stored | reached).get(name, 0) for name in generation.definitions.indicators)
                )
        return gone + (compact_to_cutoff(self._store, generation, source, reached, dry=dry) if source else 0)


def compact_to_cutoff(
    store: Store, generation: Generation, source: str, reached: Mapping[str, int], *, dry: bool
) -> int:
    """Sums the deltas before the cutoff into its period. One that arrives later still counts, in the running sum."""
    plan, build, gone = generation.plan(source), generation.builds[source], 0
    # Indicators of a source share deltas, which can be merged only as far as the earliest of their cutoffs.
    if not (cutoff := min((reached.get(name, 0) for name in plan.tallies), default=0)):
        return 0
    first = plan.periods.holding(cutoff)
    for grouping in (*plan.groupings, aggregates.DELTA_LOG):
        with store.read() as connection:
            if not any(one.plan == plan.fingerprint for one in builds.every(connection, [build]).values()):
                break
            blocks = aggregates.contents(connection, build, [grouping])
            own = [block for block in blocks if block.extent.level <= BY_PERIOD]  # the others have totals of these
            early = (block for block in own if block.extent.earliest < first)
            if not any((frame[PERIOD] < first).any() for frame in aggregates.read(connection, early, [PERIOD])):
                continue
            deltas = pl.concat(aggregates.read(connection, own))
            is_log = grouping == aggregates.DELTA_LOG
            clipped = deltas.with_columns(pl.col(PERIOD).clip(lower_bound=first))
            compacted = net([clipped], list(plan.dimensions) if is_log else grouping)
            if dry or compacted.is_empty():
                new = []
            elif is_log:
                new = [(pack(compacted), Extent())]
            else:
                new = Merger(connection, grouping, []).adding(compacted).new
        if not dry:
            with store.write() as connection:
                if not aggregates.replace(connection, build, [Rewrite(grouping, blocks, blocks, new)]):
                    continue  # compaction was first, so it is left to the next run
                builds.mark_cleaned(connection, build, plan.periods.start(first))
        gone += len(deltas) - len(compacted)
    return gone


def _drop_entered(connection: sa.Connection, d: Definitions, name: str, cutoff: int, dry: bool) -> int:
    """Scores that were entered or imported are kept by their period's name, which begins with its date."""
    periods = periods_of(d, name)
    day = periods.name(periods.holding(cutoff))[:10]
    cells = entered_scores.c
    old = (cells.indicator == name, cells.frequency == periods.frequency, cells.period < day)
    if dry:
        return connection.execute(sa.select(sa.func.count()).where(*old)).scalar_one()
    return connection.execute(entered_scores.delete().where(*old)).rowcount
