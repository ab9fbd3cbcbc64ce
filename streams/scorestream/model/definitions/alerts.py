"""Models the sections that judge scores: `targets`, and the thresholds and control charts under `alerts`."""

from collections.abc import Hashable
from datetime import date
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from scorestream.model.definitions.values import Model, listed
from scorestream.model.expressions.series import Series, parse_series
from scorestream.notices import Channel


class ScoreSelector(Model):
    """One score a period: an indicator, narrowed to one element of each of some breakdowns, a series and a domain."""

    indicator: str
    elements: dict[str, str | None] = {}  # by breakdown, a value or a label; None is Unmatched
    series: str | None = None
    domain: str | None = None

    @property
    def over_time(self) -> Series | None:
        return parse_series(self.series) if self.series else None

    @property
    def scope(self) -> Hashable:
        return self.indicator, frozenset(self.elements.items()), self.over_time, self.domain

    @property
    def caption(self) -> str:
        """Such as `open (priority=1, 7d running AVG, emea)`."""
        elements = (f"{breakdown}={element or ''}" for breakdown, element in self.elements.items())
        details = ", ".join(str(part) for part in (*elements, self.over_time, self.domain) if part)
        return f"{self.indicator} ({details})" if details else self.indicator


Amount = Annotated[float, Field(gt=-1e18, lt=1e18, allow_inf_nan=False)]


class Baseline(Model):
    """The mean score of the periods from `start` to `end`, both included."""

    start: date
    end: date


class Target(ScoreSelector):
    """A value, or an improvement on the `baseline` or else on the target before it. It holds until the next starts."""

    start: date | None = None
    value: Amount | None = None
    improve_by: Amount | None = None
    improve_by_percent: Amount | None = None
    baseline: Baseline | None = None

    @property
    def holds_from(self) -> date:
        return self.start or date.min


Pattern = Literal["outlier", "short_run", "long_run", "quiet"]
PATTERNS: tuple[Pattern, ...] = get_args(Pattern)


class AlertRule(ScoreSelector):
    title: str | None = None
    channel: Channel | None = None  # in place of the section's


class Threshold(AlertRule):
    above: Amount | None = None
    below: Amount | None = None
    all_time: Literal["high", "low"] | None = None
    repeat: bool = True  # else once for each unbroken run of periods above or below


class Signal(AlertRule):
    """A control chart. Its baseline is the first `baseline` scores from `start`, or else moves with the scores."""

    baseline: Annotated[int, Field(ge=5, le=1000)] = 14
    start: date | None = None
    centre: Literal["mean", "trend"] = "mean"
    patterns: Annotated[tuple[Pattern, ...], BeforeValidator(listed), Field(min_length=1)] = PATTERNS[:3]


class Alerts(Model):
    channel: Channel | None = None
    look_back: Annotated[int, Field(ge=1, le=1000)] = 2  # how many of the latest ended periods may fire
    thresholds: dict[str, Threshold] = {}
    signals: dict[str, Signal] = {}

    @property
    def rules(self) -> dict[str, Threshold | Signal]:
        return {**self.thresholds, **self.signals}
