"""The one period, comparison, domain and set of filters that governs all of a dashboard's tiles."""

from dataclasses import dataclass, field, replace
from typing import get_args

from scorestream import wording
from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.features.dashboards import calendar
from scorestream.model.definitions.dashboards import Compare, Dashboard
from scorestream.model.definitions.resolve import can_break_down, frequency_of, shifts_of, zone_of
from scorestream.query.comparing import compared_period
from scorestream.query.parsing import element_words
from scorestream.query.selection import covered, permitted
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known
from scorestream.web.access import Visitor
from scorestream.web.parameters import Choice, open_indicators

LATEST = "latest"
COMPARISONS: tuple[str, ...] = get_args(Compare)

_TREND = {"hourly": 48, "shift": 21, "daily": 28, "weekly": 13, "quarterly": 8, "yearly": 5}  # periods; else 12


@dataclass(frozen=True)
class Wanted:
    """In the words of an address or a command line. What is empty is left to the dashboard."""

    period: str = ""
    frequency: str = ""
    compare: str = ""
    choice: Choice = field(default_factory=Choice)


@dataclass(frozen=True)
class Selection:
    snapshot: Snapshot
    visitor: Visitor
    dashboard: Dashboard
    choice: Choice
    indicators: list[str]  # those of the dashboard that can be read in the chosen domains
    frequency: str  # or the name of some shifts
    periods: Periods
    at: int
    latest: int  # the period that is shown unless another is asked for
    compare: str  # one of COMPARISONS, or a period's name
    other: int | None  # the period to compare with
    trend: range
    recorded: range  # the instants that the data of the chosen domains covers
    for_report: bool  # then nothing may be shown that the filters do not narrow

    @property
    def period(self) -> str:
        return self.periods.name(self.at)

    @property
    def filters(self) -> list[tuple[str, str]]:
        """Breakdowns, each with a value or a label."""
        return [element_words(words) for words in self.choice.element]

    @property
    def is_under_way(self) -> bool:
        return self.periods.end(self.at) > self.snapshot.now

    def in_words(self, period: int) -> str:
        return wording.period(self.periods.name(period), self.periods.frequency)


def select(snapshot: Snapshot, visitor: Visitor, dashboard: Dashboard, wanted: Wanted, for_report: bool) -> Selection:
    """Raises `UsageError`."""
    d, now = snapshot.definitions, snapshot.now
    elements, domain = (
        tuple(dict.fromkeys(filter(None, some))) for some in (wanted.choice.element, wanted.choice.domain)
    )
    choice = replace(wanted.choice, element=elements, domain=domain)
    readable = set(open_indicators(visitor, d, domain))
    indicators = [name for name in dashboard.indicators if name in readable]
    frequency = wanted.frequency or calendar.frequency_named_by(wanted.period) or own_frequency(snapshot, dashboard)
    periods = periods_for(snapshot, dashboard, frequency)
    recorded = calendar.recorded_time(snapshot, indicators, covered(d, permitted(d, domain, visitor.allowed_domains)))
    latest = calendar.latest_period(periods, recorded, now)
    at = latest if wanted.period in ("", LATEST) else calendar.one_period(periods, wanted.period, now)
    for words in elements:
        _check_filter(snapshot, visitor, indicators, words)

    compare = wanted.compare or dashboard.compare
    other = at if compare in COMPARISONS else calendar.one_period(periods, compare, now)
    if other != at:
        compare = periods.name(other)
    elif compare not in COMPARISONS:  # a period says nothing beside itself
        compare = dashboard.compare
    length = dashboard.periods or _TREND.get(periods.frequency.removeprefix("fiscal_"), 12)
    first = max(0, at + 1 - length, min(periods.holding(recorded.start), at - 1))
    return Selection(
        *(snapshot, visitor, dashboard, choice, indicators, frequency, periods, at, latest, compare),
        compared_period(periods, at, compare) if compare in COMPARISONS else other,
        range(first, at + 1),
        recorded,
        for_report,
    )


def own_frequency(snapshot: Snapshot, dashboard: Dashboard) -> str:
    d = snapshot.definitions
    theirs = (shifts_of(d, name) or frequency_of(d, name) for name in dashboard.indicators if name in d.indicators)
    return dashboard.frequency or next(theirs, "daily")


def periods_for(snapshot: Snapshot, dashboard: Dashboard, frequency: str) -> Periods:
    """In the time zone of the first indicator."""
    d = snapshot.definitions
    zone = next((zone_of(d, name) for name in dashboard.indicators if name in d.indicators), d.timezone)
    return calendar.periods_named(d, frequency, zone)


def _check_filter(snapshot: Snapshot, visitor: Visitor, indicators: list[str], words: str) -> None:
    d = snapshot.definitions
    breakdown = known("breakdown", element_words(words)[0], d.breakdowns)
    if not (fitting := [name for name in indicators if can_break_down(d, name, breakdown)]):
        raise UsageError(f"no indicator of this dashboard can be filtered by {breakdown!r}")
    Choice((words,)).query(visitor, snapshot, fitting[0], first="now", last="now")  # it refuses an unknown element
