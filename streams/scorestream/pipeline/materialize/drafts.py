"""Reports as a snapshot's scores give them now."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import polars as pl

from scorestream.engine.periods import Periods
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import COUNT, VALUE
from scorestream.pipeline.materialize import cells
from scorestream.pipeline.materialize.scope import watermark
from scorestream.query.query import REASON, STATUS, Query, TooLarge
from scorestream.query.score_frames import STATUS_NAMES, ScoreFrame, Status
from scorestream.query.scores import periods_of, score_frame
from scorestream.query.snapshot import Snapshot
from scorestream.storage.reports import WITHDRAWN, StoredReport, Subject

_T = TypeVar("_T")

_PERIODS_AT_ONCE = 1_000
_AHEAD = 2  # score frames that wait to be put into text
_WORTH_A_THREAD = 2_500_000  # bytes of a score frame; a smaller one is mostly Python's work, which threads cannot share


class DraftReports(NamedTuple):
    """A breakdown has no report for a period in which none of its cells holds a record."""

    subject: Subject
    time: range
    reports: dict[int, StoredReport]  # by start; they have no revision yet


def drafts(snapshot: Snapshot, windows: Iterable[tuple[Subject, range]]) -> Iterator[DraftReports]:
    """For each subject, its reports for successive parts of its window."""
    # One score frame is put into text while the next is worked out. Only this thread may use the snapshot.
    with ThreadPoolExecutor(1, "drafts") as helper:
        waiting = deque[Future[DraftReports]]()
        for subject, window in windows:
            periods = periods_of(snapshot.definitions, subject.indicator)
            closed_by = watermark(snapshot, subject.indicator)
            indicator = snapshot.definitions.indicators[subject.indicator]
            draft = partial(_draft, subject, indicator.aggregate == "average" and not indicator.formula)
            for portion, frame in in_portions(window, partial(shown_frame, snapshot, subject)):
                work = partial(draft, frame, periods, portion, closed_by, snapshot.now)
                if not waiting and frame.estimated_size() < _WORTH_A_THREAD:
                    yield work()
                    continue
                waiting.append(helper.submit(work))
                if len(waiting) > _AHEAD:
                    yield waiting.popleft().result()
        yield from map(Future.result, waiting)


def shown_frame(snapshot: Snapshot, subject: Subject, window: range) -> ScoreFrame:
    """As it is shown."""
    query = Query(subject.indicator, window, subject.grouping, domain=(subject.domain,) if subject.domain else None)
    return score_frame(snapshot, query).shown()


def scores_in(frame: ScoreFrame, subject: Subject) -> pl.DataFrame | None:
    """Those that a shown score frame gives the subject's reports: PERIOD, any elements, VALUE and COUNT."""
    if subject.breakdown:
        return frame.cells
    scored = frame.periods[STATUS] != Status.WITHHELD
    return pl.DataFrame([frame.periods[name].filter(scored) for name in (PERIOD, VALUE, COUNT)])


def in_portions(window: range, read: Callable[[range], _T], step: int = _PERIODS_AT_ONCE) -> Iterator[tuple[range, _T]]:
    """Portions that cover the window in order, each short enough to be read."""
    while portion := window[:step]:
        try:
            found = read(portion)
        except TooLarge:
            if len(portion) == 1:
                raise
            step = len(portion) // 2
        else:
            yield portion, found
            window = window[len(portion) :]


def withdrawn(report: StoredReport) -> StoredReport:
    return report._replace(status=WITHDRAWN, reason=None, digest="", size=0, parts=0, cells=cells.EMPTY)


def _draft(
    subject: Subject, counted: bool, frame: ScoreFrame, periods: Periods, window: range, closed_by: int, now: int
) -> DraftReports:
    scores, described, found = scores_in(frame, subject), _described(periods, window), {}
    texts = {} if scores is None else cells.encode(scores, frame.dimensions, counted)
    states = (frame.periods[PERIOD], STATUS_NAMES[frame.periods[STATUS]], frame.periods[REASON])
    for number, status, reason in zip(*(column.to_list() for column in states), strict=True):
        text, size = texts.get(number, (cells.EMPTY, 0))
        if size or status == "withheld":
            start, end, name = described[number]
            digest = hashlib.sha256(f"{end} {name} {status} {reason} {text}".encode()).hexdigest()[:16]
            closed = end <= closed_by if status == "withheld" else status != "live"
            parts = text.count("\n") + 1 if "\n" in text else 1
            own = (start, end, name, status, reason, digest, size, parts, now if closed else None, 0, text)
            found[start] = StoredReport._make(subject + own)
    return DraftReports(subject, range(periods.start(window.start), periods.start(window.stop)), found)


@lru_cache(maxsize=16)
def _described(periods: Periods, window: range) -> dict[int, tuple[int, int, str]]:
    """The start, end and name of each."""
    return {number: (periods.start(number), periods.end(number), periods.name(number)) for number in window}
