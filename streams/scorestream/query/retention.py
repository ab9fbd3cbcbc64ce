"""The cutoffs that the cleaner's rules give indicators. A cutoff is the start of the first retained period."""

from collections.abc import Mapping

from scorestream.clock import DAY, SECOND
from scorestream.engine.periods import Periods
from scorestream.model.definitions.cleaner import CleanerRule
from scorestream.model.definitions.model import Definitions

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


def cutoffs_by(d: Definitions, rule: CleanerRule, now: int) -> dict[str, int]:
    return {
        indicator: _cutoff(d, indicator, rule, now)
        for indicator in ((rule.only or d.indicators) if rule.kind == "scores" else ())
        # A formula has no scores of its own, and follows its components unless it is singled out.
        if d.indicators[indicator].kind != "formula" or d.indicators[indicator].retention or rule.only
        if d.indicators[indicator].retention != "forever"
    }


def still_wanted(d: Definitions, stored: Mapping[str, int], now: int) -> dict[str, int]:
    """The stored cutoffs, each lowered to the latest that any rule gives now, even one that is switched off."""
    given = [cutoffs_by(d, rule, now) for rule in d.cleaner.rules.values()] if stored else []
    lowered = {name: min(at, max((one.get(name, 0) for one in given), default=0)) for name, at in stored.items()}
    return {name: at for name, at in lowered.items() if at}


def _cutoff(d: Definitions, indicator: str, rule: CleanerRule, now: int) -> int:
    """A number of periods counts those that have ended. An age is measured from a period's end."""
    periods = Periods.of_indicator(d, indicator)
    retention = d.indicators[indicator].retention or (SERVICENOW.get(periods.frequency) if rule.preset else None)
    if isinstance(retention, int):
        return periods.start(max(0, periods.holding(now) - retention))
    return periods.start(periods.holding(now - (rule.age * SECOND if rule.age else SERVICENOW["daily"] * DAY)))
