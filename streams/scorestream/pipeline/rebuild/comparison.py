"""Which scores differ between the served generation and the one that is building."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import polars as pl

from scorestream.engine.numbering import Numbers, rows_at
from scorestream.engine.plan import PERIOD
from scorestream.engine.ranges import merged
from scorestream.engine.totals import VALUE
from scorestream.pipeline.materialize import scope
from scorestream.pipeline.materialize.cells import Change
from scorestream.pipeline.materialize.drafts import in_portions, scores_in, shown_frame
from scorestream.pipeline.materialize.writing import ScoreCounts
from scorestream.query.score_frames import aligned
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import differences, generations
from scorestream.storage.frames import Packed, pack
from scorestream.storage.reports import Subject

_ABSENT = np.inf  # stands for a cell that a side lacks, as NaN does for one without a value; no score is infinite
_BEFORE, _AFTER = "::before", "::after"
_EXAMPLES = 10


@dataclass
class Difference(ScoreCounts):
    """Of one indicator. A period that is withheld on one side has no scores on that side."""

    periods: dict[int, str] = field(default_factory=dict)  # the names of those with a changed score, by start
    examples: list[tuple[Subject, str, Change]] = field(default_factory=list)  # with the period's name; totals first
    blocks: list[Packed] = field(default_factory=list)  # every changed score, as far as the store keeps them


class _Side:
    """An indicator in one generation, over the times that are compared."""

    def __init__(self, snapshot: Snapshot, indicator: str, times: list[range]) -> None:
        self._snapshot, self.subjects = snapshot, scope.subjects_of(snapshot, indicator)
        self.periods = periods_of(snapshot.definitions, indicator)
        holding = self.periods.holding
        windows = merged(range(holding(one.start), holding(min(one.stop - 1, snapshot.now)) + 1) for one in times)
        self._numbers = np.concatenate([np.arange(0), *(np.arange(one.start, one.stop) for one in windows)])
        self.starts = self.periods.starts.to_numpy()[self._numbers]

    def scores(self, subject: Subject, starts: Numbers, portion: range) -> pl.DataFrame | None:
        """The two sides' frequencies may differ, so `portion` and PERIOD are indexes into the starts of both."""
        indexes = starts.searchsorted(self.starts).astype(np.int32)
        numbers = self._numbers[slice(*indexes.searchsorted([portion.start, portion.stop]))]
        if not len(numbers) or subject not in self.subjects:
            return None
        windows = (
            range(one[0].item(), one[-1].item() + 1)
            for one in np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
        )
        read = (scores_in(shown_frame(self._snapshot, subject, window), subject) for window in windows)
        if not (frames := [frame for frame in read if frame is not None]):
            return None
        found = pl.concat(frames)
        return found.with_columns(pl.Series(PERIOD, indexes[self._numbers.searchsorted(found[PERIOD].to_numpy())]))


def compare_generations(reader: Reader) -> dict[str, Difference]:
    """For each indicator with a changed score in any precomputed grouping. Both sides are read from one snapshot."""
    with (
        reader.snapshot(building=True) as new,
        closing(Snapshot(reader, new.connection, generations.served(new.connection), new.now)) as old,
    ):
        names = {**old.definitions.indicators, **new.definitions.indicators}
        compared, room = {}, differences.MOST_ROWS
        for name in names:
            if (found := _compared(name, old, new, room)).periods:
                compared[name] = found
                room -= sum(block.rows for block in found.blocks)
        return compared


def _compared(name: str, old: Snapshot, new: Snapshot, room: int) -> Difference:
    held = {column: one for column, one in ((_BEFORE, old), (_AFTER, new)) if name in one.definitions.indicators}
    since = min(periods_of(one.definitions, name).start(scope.first_period(one, name)) for one in held.values())
    times = [time for one in held.values() for time in _reported_times(one, name, since)]
    sides = {column: _Side(one, name, times) for column, one in held.items()}
    calendars = {start: side.periods for side in sides.values() for start in side.starts.tolist()}
    starts, found, touched = np.array(sorted(calendars), np.int64), Difference(), set[int]()

    @cache
    def period_name(start: int) -> str:
        return calendars[start].name(calendars[start].holding(start))

    for subject in dict.fromkeys(subject for side in sides.values() for subject in side.subjects):
        for _, changed in in_portions(range(len(starts)), partial(_changed, sides, subject, starts)):
            if changed is None or changed.is_empty():
                continue
            inserts, deletes = (int((changed[column] == _ABSENT).sum()) for column in (_BEFORE, _AFTER))
            found.inserts += inserts
            found.updates += len(changed) - inserts - deletes
            found.deletes += deletes
            indexes = changed[PERIOD].unique().to_list()
            touched.update(starts[indexes].tolist())
            if room:
                named = {index: period_name(int(starts[index])) for index in indexes}
                found.blocks.append(pack(_listed(changed.head(room), name, subject, named)))
                room -= found.blocks[-1].rows
            for index, change in _first(changed, _EXAMPLES - len(found.examples)):
                found.examples.append((subject, period_name(int(starts[index])), change))
    found.periods = {start: period_name(start) for start in sorted(touched)}
    return found


def _reported_times(snapshot: Snapshot, name: str, since: int) -> list[range]:
    periods = periods_of(snapshot.definitions, name)
    parts = scope.without_gaps(snapshot, name, range(periods.holding(since), periods.holding(snapshot.now) + 1))
    return [range(periods.start(part.start), periods.start(part.stop)) for part in parts if part]


def _changed(sides: dict[str, _Side], subject: Subject, starts: Numbers, portion: range) -> pl.DataFrame | None:
    """PERIOD, the elements, _BEFORE and _AFTER, for the cells that differ. None if neither side has any."""
    read = {column: side.scores(subject, starts, portion) for column, side in sides.items()}
    if not (listed := {column: scores for column, scores in read.items() if scores is not None}):
        return None
    cells, indexes = aligned(list(listed.values()))
    values = {column: np.full(len(cells), _ABSENT) for column in (_BEFORE, _AFTER)}
    for (column, scores), at in zip(listed.items(), indexes, strict=True):
        values[column][at] = scores[VALUE].to_numpy()
    before, after = values.values()
    rows = np.flatnonzero((before != after) & ~(np.isnan(before) & np.isnan(after)))
    return cells[rows_at(rows)].hstack([pl.Series(name, one[rows], nan_to_null=True) for name, one in values.items()])


def _listed(changed: pl.DataFrame, indicator: str, subject: Subject, periods: dict[int, str]) -> pl.DataFrame:
    """With `differences.COLUMNS`, in order of time and elements."""
    elements = [name for name in changed.columns if name not in (PERIOD, _BEFORE, _AFTER)]
    nothing = pl.lit(None, pl.String)
    pairs = [(pl.lit(by), pl.col(name).cast(pl.String)) for by, name in zip(subject.grouping, elements, strict=True)]
    added, removed = (pl.col(side).eq_missing(_ABSENT) for side in (_BEFORE, _AFTER))
    columns = (
        pl.lit(indicator),
        pl.col(PERIOD).replace_strict(periods, return_dtype=pl.String),
        *(column for pair in [*pairs, (nothing, nothing), (nothing, nothing)][:2] for column in pair),
        pl.lit(subject.domain or None, pl.String),
        pl.when(added).then(pl.lit("added")).when(removed).then(pl.lit("removed")).otherwise(pl.lit("changed")),
        pl.when(~added).then(_BEFORE),
        pl.when(~removed).then(_AFTER),
    )
    in_order = changed.sort(PERIOD, *(pl.col(name).cast(pl.String) for name in elements))
    return in_order.select(**dict(zip(differences.COLUMNS, columns, strict=True)))


def _first(changed: pl.DataFrame, most: int) -> Iterator[tuple[int, Change]]:
    """In order of time and elements, each with its PERIOD."""
    if most:
        named = changed.with_columns(pl.exclude(PERIOD, _BEFORE, _AFTER).cast(pl.String).fill_null(""))
        for index, *elements, before, after in named.sort(named.columns[:-2]).head(most).iter_rows():
            yield index, (tuple(elements), before != _ABSENT and before, after != _ABSENT and after)
