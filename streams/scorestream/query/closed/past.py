"""The store as it was at an earlier moment: the definitions of then, over the versions that had arrived by then."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NoReturn

import polars as pl

from scorestream.engine.fingerprint import ENGINE_VERSION
from scorestream.engine.periods import NEVER, Periods
from scorestream.engine.plan import Plan
from scorestream.engine.projection import Projection
from scorestream.engine.thinning import thinned
from scorestream.engine.versions import INPUT, OFFSET, SEGMENT, Versions
from scorestream.errors import UsageError
from scorestream.query.query import Query
from scorestream.query.score_frames import ScoreFrame
from scorestream.query.snapshot import Snapshot
from scorestream.query.variants import with_variant
from scorestream.storage import entered, erasures, generations, inputs, moments, names
from scorestream.storage.builds import Build, Cursor
from scorestream.storage.lsm.state_store import Thin
from scorestream.storage.moments import Moment
from scorestream.storage.sharding import NUMBERS, Records
from scorestream.storage.state import StateView
from scorestream.storage.streams import Stream


class _Streams(dict[str, Stream]):
    def __missing__(self, table: str) -> NoReturn:
        raise UsageError(f"the definitions no longer have the table '{table}'")


@dataclass(kw_only=True)
class PastSnapshot(Snapshot):
    """Nothing is stored for it, so all is computed. Where the versions no longer allow that, it raises `UsageError`."""

    present: Snapshot
    key: Hashable  # names the moment
    moment: Moment
    closing: int | None = None  # if the moment is that of a closing

    @cached_property
    def streams(self) -> dict[str, Stream]:
        return _Streams(self.present.streams)

    @cached_property
    def builds(self) -> dict[str, Build]:
        """They have no plan, so that none of their deltas are looked for, and no segments: see `segments`."""
        return {
            source: Build(number, "", [], {0: Cursor(0, NEVER, self.moment.watermarks.get(source, self.now))})
            for source, number in self.generation.builds.items()
        }

    def segments(self, source: str) -> dict[int, list[range]]:
        found = defaultdict(list)
        for segment, start, stop in self.moment.segments.get(source, [(self.moment.head, NUMBERS.start, NUMBERS.stop)]):
            found[segment].append(range(start, stop))
        return dict(found)

    def unscored_heads(self, plan: Plan) -> dict[str, int]:
        return dict.fromkeys(super().unscored_heads(plan), self.moment.head)

    def awaited(self, table: str) -> int | None:
        return self.moment.awaited.get(str(self.streams[table].id))

    def cutoff(self, indicator: str) -> int | None:
        return self.moment.cutoffs.get(indicator)

    def present_name(self, indicator: str) -> str:
        for old, new in self.present.once(("renames", self.generation.id), self._renames):
            indicator = new if indicator == old else indicator
        return indicator

    def with_present_definitions(self) -> Snapshot:
        return at_moment(self, self.key, self.now, self.moment, closing=self.closing, as_defined=False)

    def check_kept(self, projection: Projection) -> None:
        for part in projection.walk():
            for name, kind in part.columns.items():
                if self.streams[part.table].type_of(name) != kind:
                    raise UsageError(f"table '{part.table}' no longer keeps '{name}' as it did")

    def keeps(self, projection: Projection) -> bool:
        try:
            self.check_kept(projection)
        except UsageError:
            return False
        return True

    def doubt(self, tables: Collection[str]) -> str | None:
        """Why their versions may not give what they gave then."""
        for table in sorted(tables):
            if (erased := self.moment.erasures.get(str(self.streams[table].id))) is None:
                return f"table '{table}' has been rebuilt since"
            if erased != _erasures(self.present).get(table, 0):
                return f"a record of table '{table}' has been erased since"
        return "an upgrade has changed the rules since" if tables and self.moment.engine != ENGINE_VERSION else None

    def cleaned_before(self, projection: Projection) -> int:
        """The versions no longer tell of periods that start before this instant."""
        cutoffs = self.present.once("version cutoffs", lambda: erasures.version_cutoffs(self.connection))
        return max(cutoffs.get(part.table, 0) for part in projection.walk())

    def current_versions(
        self, projection: Projection, thin: Thin | None = None, *, coded: bool = False
    ) -> Iterator[Versions]:
        """A rebuilt table has other segments, but its versions still say where in which input they were."""
        offsets = {int(number): offset for number, offset in self.moment.offsets.items()}
        arrived = pl.col(OFFSET) < pl.col(INPUT).replace_strict(offsets, default=-(2**62), return_dtype=pl.Int64)
        rebuilt = self._is_rebuilt(projection)
        known = arrived if rebuilt else pl.col(SEGMENT) <= self.moment.head
        chosen = (lambda own: thin(own.filter(known))) if thin else None
        for portion in super().current_versions(projection, chosen, coded=coded):
            yield _filtered(portion, arrived) if rebuilt else portion.through(self.moment.head)

    def kept_versions(self, plan: Plan, window: range, records: Records | None = None) -> Iterator[Versions]:
        if not self.has_segments(plan.projection):
            return self.current_versions(plan.projection, partial(thinned, plan, window), coded=True)
        return super().kept_versions(plan, window, records)

    def has_segments(self, projection: Projection) -> bool:
        """Whether `segments` still says which of the versions had been scored."""
        return not self._is_rebuilt(projection) and self.generation.id == self.moment.generation

    def _is_rebuilt(self, projection: Projection) -> bool:
        return any(str(self.streams[part.table].id) not in self.moment.erasures for part in projection.walk())

    def _renames(self) -> list[tuple[str, str]]:
        return names.since(self.connection, "indicator", self.generation.id)

    def state_view(self, projection: Projection) -> AbstractContextManager[StateView]:  # type: ignore[override]
        self.check_kept(projection)
        return super().state_view(projection)


@dataclass(kw_only=True)
class ReportedSnapshot(Snapshot, ABC):
    """Its scores are those that had been reported by an instant. The materializer, which made them, reads them."""

    instant: int

    @abstractmethod
    def shown(self, query: Query) -> ScoreFrame:
        """For a query without a series."""

    @abstractmethod
    def plain(self, query: Query) -> ScoreFrame:
        """The same, for a series to be made of."""

    def then(self, indicator: str) -> tuple[Snapshot, str | None]:
        """The store as it was at the last such reports, and the indicator's name if it had today's periods then.

        Reports from before moments were stored have only the present to go by.
        """
        if not (found := self.once("moment", partial(moments.last_by, self.connection, self.instant))):
            return present_of(self), indicator
        past = at_moment(present_of(self), ("report", found[0]), found[1], found[2])
        name = next((name for name in past.definitions.indicators if past.present_name(name) == indicator), None)
        periods = Periods.of_indicator(self.definitions, indicator)
        return past, name if name and Periods.of_indicator(past.definitions, name).coincide_with(periods) else None


def moment_of(snapshot: Snapshot) -> Moment:
    """The snapshot's own, to be stored."""
    offsets: dict[str, int] = {}
    for at in inputs.positions_of(snapshot.connection, [stream.id for stream in snapshot.streams.values()]):
        offsets[str(at.input.id)] = max(at.next_offset, offsets.get(str(at.input.id), 0))
    awaited = {table: snapshot.awaited(table) for table in snapshot.streams}
    return Moment(
        snapshot.generation.id,
        ENGINE_VERSION,
        snapshot.closings_revision,
        max((stream.head for stream in snapshot.streams.values()), default=0),
        {
            source: [(at, keys.start, keys.stop) for at, ranges in snapshot.segments(source).items() for keys in ranges]
            for source in snapshot.builds
        },
        {source: build.scored.watermark for source, build in snapshot.builds.items()},
        offsets,
        {str(stream.id): _erasures(snapshot).get(table, 0) for table, stream in snapshot.streams.items()},
        {name: cutoff for name in snapshot.definitions.indicators if (cutoff := snapshot.cutoff(name)) is not None},
        sorted(entered.indicators(snapshot.connection)) if snapshot.entered_revision else [],
        {str(snapshot.streams[table].id): until for table, until in awaited.items() if until is not None},
    )


def present_of(snapshot: Snapshot) -> Snapshot:
    """The snapshot from which this one was derived, or itself."""
    return snapshot.present if isinstance(snapshot, PastSnapshot) else snapshot.unvaried or snapshot


def at_moment(
    snapshot: Snapshot, key: Hashable, at: int, moment: Moment, *, closing: int | None = None, as_defined: bool = True
) -> Snapshot:
    """With the snapshot's variant. The `key` names the moment. Unless `as_defined` then, it has today's definitions."""
    present = present_of(snapshot)

    def made() -> PastSnapshot:
        then = generations.find(present.connection, moment.generation) if as_defined else present.generation
        # Results are kept from one snapshot to the next for as long as the versions of that time stay as they are.
        state = (present.generation.id, *sorted(_erasures(present).items()), *erasures.wanted(present.connection))
        reader = present.reader.apart((key, as_defined, state))
        past = PastSnapshot(
            reader, present.connection, then, at, present=present, key=key, moment=moment, closing=closing
        )
        past.shares_deltas = present.shares_deltas
        return past

    return with_variant(present.once((key, as_defined), made), snapshot.variant)


def _erasures(present: Snapshot) -> dict[str, int]:
    return present.once("erasures", lambda: erasures.counts(present.connection))


def _filtered(versions: Versions, wanted: pl.Expr) -> Versions:
    referred = {name: _filtered(theirs, wanted) for name, theirs in versions.referred.items()}
    return replace(versions, own=versions.own.filter(wanted), referred=referred)
