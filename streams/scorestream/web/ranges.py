"""The periods that a page shows. A choice that cannot be met is set aside, with a message for the pickers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import time
from zoneinfo import ZoneInfo

from scorestream.clock import to_datetime
from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.query.period_names import named_instant, named_periods
from scorestream.query.query import Query
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot

HISTORY = 30  # periods
MAX_POINTS = 5000


@dataclass
class PageRange:
    """`seen` is when the page was first shown. The script puts it in the address, so a copy keeps its periods."""

    first: str | None = None
    last: str | None = None
    seen: str | None = None
    problems: list[str] = field(default_factory=list)
    cut_at: int | None = None  # `seen`, if a period has ended since then and is left out

    @contextmanager
    def noting(self) -> Iterator[None]:
        """A `UsageError` ends the block, and becomes one of the `problems`."""
        try:
            yield
        except UsageError as error:
            self.problems += [str(error)] * (str(error) not in self.problems)

    def query(self, snapshot: Snapshot, ask: Callable[[str | None, str | None], Query], length: int) -> Query:
        """`ask` parses the rest of the question with a first and a last period. Without a first, it has `length`."""
        query = ask(None, None)
        periods = periods_of(snapshot.definitions, query.indicator, query.series)
        first, last = (self._unless_future(snapshot, periods, words) for words in (self.first, self.last))
        self.first = self.last = None
        with self.noting():
            wanted = begun(snapshot, ask(first, last)) if first or last else query
            if len(wanted.window) > MAX_POINTS:
                raise UsageError(
                    f"a chart shows up to {MAX_POINTS:,} periods; choose a shorter range, or a longer period"
                )
            query, self.first, self.last = wanted, first, last
        with self.noting():
            query = self._as_seen(snapshot, periods, query, self.seen) if self.seen else query
        return query if self.first else recent(query, length)

    def _unless_future(self, snapshot: Snapshot, periods: Periods, words: str | None) -> str | None:
        with self.noting():
            return words if words and named_past(snapshot, periods, words) else None
        return None

    def _as_seen(self, snapshot: Snapshot, periods: Periods, query: Query, seen: str) -> Query:
        """Dates that were chosen after that time hold all the same."""
        instant, window = named_instant(seen, snapshot.definitions.timezone), query.window
        then = periods.holding(instant)
        is_later = (self.first and window.start >= then) or (self.last and window[-1] > then)
        if is_later or not 0 < then < min(window.stop, periods.holding(snapshot.now)):
            return query
        self.cut_at = instant
        return replace(query, window=range(window.start, then))


def seen_now(snapshot: Snapshot, shown: Iterable[Periods]) -> str:
    """The value for `seen`: the last time that one of these periods began, so that the address seldom changes."""
    began = max((periods.start(periods.holding(snapshot.now)) for periods in shown), default=snapshot.now)
    local = to_datetime(began).astimezone(ZoneInfo(snapshot.definitions.timezone))
    return local.date().isoformat() if local.time() == time(0) else local.isoformat(timespec="minutes")


def named_past(snapshot: Snapshot, periods: Periods, words: str) -> range:
    """Those of the named periods that have begun. Raises `UsageError` if none has."""
    named = named_periods(periods, words, snapshot.now)
    if not (past := range(named.start, min(named.stop, periods.holding(snapshot.now) + 1))):
        raise UsageError(f"{words.strip()} is in the future")
    return past


def begun(snapshot: Snapshot, query: Query) -> Query:
    """Without the periods that have not begun."""
    present = periods_of(snapshot.definitions, query.indicator, query.series).holding(snapshot.now)
    return replace(query, window=range(query.window.start, min(query.window.stop, present + 1)))


def recent(query: Query, periods: int = HISTORY) -> Query:
    """Over that many periods, up to its last."""
    return replace(query, window=range(max(0, query.window.stop - periods), query.window.stop))
