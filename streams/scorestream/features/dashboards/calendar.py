"""Chooses the period that a dashboard shows."""

import re
from collections.abc import Collection, Iterable, Iterator

from scorestream import wording
from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.expressions.series import FREQUENCIES
from scorestream.model.expressions.tree import bounds
from scorestream.query.automated import recorded_periods
from scorestream.query.period_names import named_periods
from scorestream.query.scores import RECENT, sources_of
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known

_SPANS = {r"\d{4}": "yearly", r"\d{4}-?Q\d": "quarterly", r"\d{4}-\d\d": "monthly", r"\d{4}-?W\d\d": "weekly"}


def frequency_named_by(words: str) -> str | None:
    """`monthly` for `2026-03`, for example. None for a day or a time."""
    return next((name for pattern, name in _SPANS.items() if re.fullmatch(pattern, words.strip(), re.IGNORECASE)), None)


def periods_named(d: Definitions, frequency: str, zone: str) -> Periods:
    """`frequency` may name a set of shifts."""
    known("frequency", frequency, (*(name for name in FREQUENCIES if name != "shift"), *d.shifts))
    shifts = None if frequency in FREQUENCIES else frequency
    return Periods.from_definitions(d, "shift" if shifts else frequency, shifts, zone)


def one_period(periods: Periods, words: str, now: int) -> int:
    """A day stands for its first hour or shift. Raises `UsageError` for several periods, or one that has not begun."""
    found, span = named_periods(periods, words, now), frequency_named_by(words)
    if len(found) > 1 and span not in (None, periods.frequency):
        raise UsageError(
            f"{words!r} covers {len(found)} {periods.frequency} periods; name one, such as {periods.name(found[0])!r}"
        )
    if found[0] > periods.holding(now):
        raise UsageError(f"the period {periods.name(found[0])} has not begun")
    return found[0]


def recorded_time(snapshot: Snapshot, indicators: Iterable[str], domains: Collection[str] | None) -> range:
    """The instants from the first record until now, or until the data ends if that is long past. Empty without any."""
    starts, ends, ageing_ends = [], list[int](), list[int]()
    for source in {source for name in indicators for source in sources_of(snapshot.definitions, name)}:
        if span := recorded_periods(snapshot, source, domains):
            plan = snapshot.generation.plan(source)
            is_recent = span[-1] > plan.periods.holding(snapshot.now) - RECENT
            # A count such as "not updated for 30 days" goes on changing after the data has ended.
            is_ageing = any(bounds(tally.nodes[0]) for tally in plan.tallies.values())
            starts.append(plan.periods.start(span.start))
            (ageing_ends if is_ageing else ends).append(snapshot.now if is_recent else plan.periods.end(span[-1]))
    return range(min(starts, default=0), max(ends or ageing_ends, default=0))


def partly_recorded(periods: Periods, shown: Collection[int], recorded: range, now: int) -> Iterator[str]:
    """Warnings for the first and the last of the shown periods, if the data does not cover all of them."""
    if not recorded:
        return
    days = Periods("daily", periods.zone)
    first, last = (wording.period(days.name(days.holding(at)), "daily") for at in (recorded[0], recorded[-1]))
    earliest, latest = (wording.period(periods.name(at), periods.frequency) for at in (min(shown), max(shown)))
    if periods.start(min(shown)) < recorded.start:
        yield f"{earliest} may be incomplete: the first record is of {first}"
    if recorded.stop < min(now, periods.end(max(shown))):
        yield f"{latest} may be incomplete: the last change is of {last}"


def latest_period(periods: Periods, recorded: range, now: int) -> int:
    """The last that the data covers to its end, or else the one in which the data begins."""
    if not recorded:
        return periods.holding(now) - 1
    return max(periods.holding(recorded.stop) - 1, periods.holding(recorded.start))
