"""What a run may delete: its rule, worked out for the moment at which the run began."""

from typing import Any, NamedTuple, Protocol

from scorestream.clock import DAY, SECOND
from scorestream.engine.periods import Periods
from scorestream.model.definitions.cleaner import CleanerRule, Database
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import frequency_of, shifts_of
from scorestream.model.definitions.values import Model

# How many periods of scores ServiceNow keeps. It has no hours or shifts, which are kept as long as days are.
SERVICENOW = {
    "daily": 732,
    "weekly": 105,
    "biweekly": 53,
    "four_weekly": 40,
    "monthly": 60,
    "bimonthly": 30,
    "quarterly": 20,
    "fiscal_quarterly": 20,
    "half_yearly": 20,
    "yearly": 10,
    "fiscal_yearly": 10,
}
_SNAPSHOTS = 183 * DAY  # how long it keeps daily lists of records, which is the least age of versions


class RunSpec(Model):
    """Stored as JSON with each run, in the column `terms`."""

    rule: CleanerRule
    database: Database | None
    now: int
    floors: dict[str, int]  # each indicator's retention cutoff, which is the start of its first retained period

    @property
    def cutoff(self) -> int:
        """What is from before this instant is old enough."""
        return self.now - (self.rule.age * SECOND if self.rule.age else _SNAPSHOTS)


class Split(NamedTuple):
    chunks: list[Any]  # the bounds of each, fit for JSON
    position: Any = None  # where to go on; None at the end


class Cleanable(Protocol):
    """What a rule cleans. Both methods are brief, safe to repeat, and called from several threads at once."""

    def split(self, position: Any) -> Split:
        """The next chunks. The first call is given None."""

    def clean(self, bounds: Any, *, dry: bool) -> int:
        """Deletes what is due within a chunk just now, or with `dry` only counts it."""


def spec_of(d: Definitions, name: str, now: int) -> RunSpec:
    rule = d.cleaner.rules[name]
    cutoffs = {
        indicator: _cutoff(d, indicator, rule, now)
        for indicator in ((rule.only or d.indicators) if rule.kind == "scores" else ())
        # A formula has no scores of its own, and follows its components unless it is singled out.
        if d.indicators[indicator].kind != "formula" or d.indicators[indicator].retention or rule.only
        if d.indicators[indicator].retention != "forever"
    }
    return RunSpec(rule=rule, database=d.cleaner.databases.get(rule.database or ""), now=now, floors=cutoffs)


def _cutoff(d: Definitions, indicator: str, rule: CleanerRule, now: int) -> int:
    """A number of periods counts those that have ended. An age is measured from a period's end."""
    frequency = frequency_of(d, indicator)
    periods = Periods.from_definitions(d, frequency, shifts_of(d, indicator))
    retention = d.indicators[indicator].retention or (SERVICENOW.get(frequency) if rule.preset else None)
    if isinstance(retention, int):
        return periods.start(max(0, periods.holding(now) - retention))
    return periods.start(periods.holding(now - (rule.age * SECOND if rule.age else SERVICENOW["daily"] * DAY)))
