"""Stores a cell once for as long as its score stays the same, where a large report mostly repeats the one before.

A breakdown by a unique id then takes room for each change, and not for each element in each period. Small reports,
quickly changing ones and that of the current period keep their own text, which is much quicker to write and read.
The audit's changes are shared in the same way, among the periods that are restated together.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby, pairwise
from typing import AnyStr, NamedTuple, TypeVar

import orjson
import polars as pl
import sqlalchemy as sa

from scorestream.engine.numbering import as_elements
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import COUNT, VALUE
from scorestream.pipeline.materialize import cells
from scorestream.storage import reports, restatements, shared_cells
from scorestream.storage.reports import SHARED, StoredReport, Subject
from scorestream.storage.restatements import Restatement, SharedChanges
from scorestream.storage.shared_cells import Span

_T = TypeVar("_T", bound=Hashable)

LARGE = 100  # cells

_REPORTS_AT_ONCE, _CELLS_AT_ONCE = 10_000, 1_000_000
_SAMPLES, _SAMPLE_CELLS = 8, 12  # half of those match where about 19 cells in 20 repeat


class Rearranged(NamedTuple):
    """What to write for one subject."""

    reports: list[StoredReport]
    gone: set[Span]
    new: dict[Span, str]


def filled(connection: sa.Connection, stored: Iterable[StoredReport]) -> Iterator[StoredReport]:
    """The same reports, each with all its cells. Those that had none of their own come later."""
    waiting = []
    for report in stored:
        if not report.is_shared:
            yield report
            continue
        waiting.append(report)
        if len(waiting) == _REPORTS_AT_ONCE:
            yield from _all_filled(connection, waiting)
            waiting = []
    yield from _all_filled(connection, waiting)


def rearranged(connection: sa.Connection, subject: Subject, changed: Sequence[StoredReport], now: int) -> Rearranged:
    """How to store these whole reports in place of the subject's present ones for their periods."""
    new = {report.period_start: report for report in changed}
    by_end = {report.period_end: report for report in changed}
    sharing = {
        at
        for at, report in new.items()
        if report.size >= LARGE and report.period_end <= now and _repeats(connection, report, by_end.get(at))
    }
    written = [report._replace(cells=SHARED) if at in sharing else report for at, report in new.items()]
    if not sharing and not shared_cells.overlapping(connection, subject, min(new), max(new)):
        return Rearranged(written, set(), {})

    # The cells of the shared reports just before and after may go on into those that are written.
    starts = sorted(shared_cells.starts_around(connection, subject, min(new), max(new)) | new.keys())
    low, high = bisect_left(starts, min(new)), bisect_right(starts, max(new))
    before, after = starts[max(low - 1, 0)], starts[min(high, len(starts) - 1)]
    old = {
        span: cells.flat(text) for span, text in shared_cells.overlapping(connection, subject, before, after).items()
    }
    began = {cell: first for (first, _), held in old.items() if low and first <= before for cell in held}
    ends = {cell: last for (_, last), held in old.items() if high < len(starts) and last >= after for cell in held}
    between = reports.between(connection, subject, min(new), max(new), cells=False)
    unchanged = filled(connection, [between[at]._replace(cells=SHARED) for at in starts[low:high] if at not in new])

    def series() -> Iterator[tuple[int, Set[cells.Cell]]]:
        for at in starts[low:high]:
            text = new[at].cells if at in sharing else cells.EMPTY if at in new else next(unchanged).cells
            yield at, cells.flat(text)
        if ends:
            yield after, ends.keys()

    found = defaultdict(set)
    for cell, first, last in runs(series(), began, before):
        found[first, ends.get(cell, last) if last == after else last].add(cell)
    differing = {span: cells.unflattened(held) for span, held in found.items() if held != old.get(span)}
    return Rearranged(written, old.keys() - found.keys(), differing)


def with_shared_changes(new: Sequence[Restatement]) -> tuple[list[Restatement], list[SharedChanges]]:
    """What to store for restatements of one revision."""
    own, shared = [], []
    for _, group in groupby(sorted(new, key=lambda one: one[:5]), lambda one: one[:4]):
        theirs = list(group)
        texts = (cells.as_json(one.changes) for one in theirs)
        sharing = {
            one.period_start
            for one, (earlier, text) in zip(theirs[1:], pairwise(texts), strict=True)
            if (size := text.count(b"],[[") + 1) >= LARGE and _resembles(text, size, earlier)
        }
        own += [one._replace(changes=restatements.SHARED) if one.period_start in sharing else one for one in theirs]
        # The changes are compared as text, since Python takes a missing cell's False to equal a score of 0.
        series = (
            (one.period_start, _change_texts(one.changes) if one.period_start in sharing else set())
            for one in (theirs if sharing else ())
        )
        found = defaultdict(list)
        for change, first, last in runs(series):
            found[first, last].append(orjson.loads(change))
        shared += [SharedChanges(theirs[0].subject, *span, cells.pack(changes)) for span, changes in found.items()]
    return own, shared


def changes_in(connection: sa.Connection, restatement: Restatement) -> list[cells.Change]:
    """In the order of their elements."""
    if restatement.changes != restatements.SHARED or not restatement.breakdown:
        return cells.unpack(restatement.changes)
    found = (change for packed in restatements.shared_by(connection, restatement) for change in cells.unpack(packed))
    return sorted(found, key=lambda change: change[0])


def _change_texts(packed: bytes) -> set[bytes]:
    return set(map(orjson.dumps, orjson.loads(cells.as_json(packed))))


def runs(
    series: Iterable[tuple[int, Set[_T]]], began: Mapping[_T, int] | None = None, previous: int = 0
) -> Iterator[tuple[_T, int, int]]:
    """Each item with the first and last of the successive places that have it. Those in `began` were at `previous`."""
    firsts = dict(began or {})
    held = set(firsts)
    for at, items in series:
        for item in held ^ items:
            if item in firsts:
                yield item, firsts.pop(item), previous
            else:
                firsts[item] = at
        held, previous = set(items), at
    yield from ((item, first, previous) for item, first in firsts.items())


def _repeats(connection: sa.Connection, report: StoredReport, earlier: StoredReport | None) -> bool:
    earlier = earlier or reports.preceding(connection, report)
    return earlier is not None and _resembles(report.cells, report.size, next(filled(connection, [earlier])).cells)


def _resembles(text: AnyStr, size: int, other: AnyStr) -> bool:
    """Whether `other` has nearly all its `size` cells. Samples decide, as a wrong answer costs only time or room."""
    length, step = len(text) * _SAMPLE_CELLS // size, len(text) // _SAMPLES
    return 2 * sum(text[at : at + length] in other for at in range(step // 2, len(text), step)) >= _SAMPLES


def _all_filled(connection: sa.Connection, shared: Sequence[StoredReport]) -> Iterator[StoredReport]:
    for _, theirs in groupby(sorted(shared), lambda report: report.subject):
        portion, size = [], 0
        for report in theirs:
            portion.append(report)
            if (size := size + report.size) > _CELLS_AT_ONCE:
                yield from _filled(connection, portion)
                portion, size = [], 0
        yield from _filled(connection, portion)


def _filled(connection: sa.Connection, portion: Sequence[StoredReport]) -> Iterator[StoredReport]:
    """The reports are one subject's, in order."""
    if not portion:
        return
    subject, starts = portion[0].subject, [report.period_start for report in portion]
    rows = [
        (bisect_left(starts, first), bisect_right(starts, last), *cell[:-1], *cells.split(cell[-1]))
        for (first, last), text in shared_cells.overlapping(connection, subject, starts[0], starts[-1]).items()
        for cell in cells.flat(text)
    ]
    names = ["element", "second"][: len(subject.grouping)]
    schema = {"first": pl.Int32, "stop": pl.Int32, **dict.fromkeys(names, pl.String), VALUE: pl.Float64}
    schema[COUNT] = pl.Int64
    held = as_elements(
        pl.DataFrame(rows, pl.Schema(schema), orient="row").filter(pl.col("first") < pl.col("stop")), names
    )
    periods = pl.int_ranges("first", "stop", dtype=pl.Int32).alias(PERIOD)
    scores = held.select(periods, *names, VALUE, COUNT).explode(PERIOD, empty_as_null=False)
    texts = cells.encode(scores, names, counted=held[COUNT].count() > 0)
    for index, report in enumerate(portion):
        yield report._replace(cells=texts[index][0])
