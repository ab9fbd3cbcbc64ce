"""Thresholds and control charts, and where their alerts are announced."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from scorestream.definitions.base import Entry
from scorestream.definitions.problems import Report
from scorestream.definitions.subject import Subject
from scorestream.definitions.target import Amount
from scorestream.definitions.values import listed
from scorestream.notices import Channel

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

Pattern = Literal["outlier", "short_run", "long_run", "quiet"]
PATTERNS: tuple[Pattern, ...] = get_args(Pattern)


class Rule(Subject):
    title: str | None = None
    channel: Channel | None = None  # in place of the section's


class Threshold(Rule):
    above: Amount | None = None
    below: Amount | None = None
    all_time: Literal["high", "low"] | None = None
    repeat: bool = True  # else once for each unbroken run of periods above or below

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        super().check(d, name, report)
        given = [key for key in ("above", "below", "all_time") if getattr(self, key) is not None]
        if not given and all(map(report.is_readable, ("above", "below", "all_time"))):
            report.error("give 'above', 'below' or 'all_time'")
        if self.above is not None and self.below is not None and self.below > self.above:
            report.error("is more than 'above', so every score would fire", "below")


class Signal(Rule):
    """A control chart. Its baseline is the first `baseline` scores from `start`, or else moves with the scores."""

    baseline: Annotated[int, Field(ge=5, le=1000)] = 14
    start: date | None = None
    centre: Literal["mean", "trend"] = "mean"
    patterns: Annotated[tuple[Pattern, ...], BeforeValidator(listed), Field(min_length=1)] = PATTERNS[:3]


class Alerts(Entry):
    channel: Channel | None = None
    look_back: Annotated[int, Field(ge=1, le=1000)] = 2  # how many of the latest ended periods may fire
    thresholds: dict[str, Threshold] = {}
    signals: dict[str, Signal] = {}

    @property
    def rules(self) -> dict[str, Threshold | Signal]:
        return {**self.thresholds, **self.signals}

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        for section, rules in (("thresholds", self.thresholds), ("signals", self.signals)):
            for key, rule in rules.items():
                if not (0 < len(key) <= 200 and key.isprintable()):
                    report.error("a name has 1 to 200 printable characters", section, key)
                rule.check(d, key, report.within(section, key))
        for key in self.signals.keys() & self.thresholds.keys():
            report.error("a threshold has this name too", "signals", key)
