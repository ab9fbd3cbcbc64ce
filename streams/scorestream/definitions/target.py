"""A target: what a score should be, from a date until the next target for the same scores starts."""

from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from scorestream.definitions.base import Model
from scorestream.definitions.problems import Report
from scorestream.definitions.subject import Subject
from scorestream.errors import UsageError

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

Amount = Annotated[float, Field(gt=-1e18, lt=1e18, allow_inf_nan=False)]


class Baseline(Model):
    """The mean score of the periods from `start` to `end`, both included."""

    start: date
    end: date


class Target(Subject):
    """A value, or an improvement on the `baseline` or else on the target before it."""

    start: date | None = None
    value: Amount | None = None
    improve_by: Amount | None = None
    improve_by_percent: Amount | None = None
    baseline: Baseline | None = None

    @property
    def holds_from(self) -> date:
        return self.start or date.min

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        super().check(d, name, report)
        amounts = ("value", "improve_by", "improve_by_percent")
        if sum(getattr(self, key) is not None or not report.is_readable(key) for key in amounts) != 1:
            report.error("give one of 'value', 'improve_by' and 'improve_by_percent'")
        if self.baseline and self.value is not None:
            report.error("is for 'improve_by' or 'improve_by_percent', not for 'value'", "baseline")
        elif self.baseline and self.baseline.start > self.baseline.end:
            report.error("lies before 'start'", "baseline", "end")
        improves = self.improve_by is not None or self.improve_by_percent is not None
        if self.indicator in d.indicators and d.indicators[self.indicator].direction == "none":
            if improves:
                report.error(f"{self.indicator!r} needs a 'direction' to say which way is an improvement", "indicator")
            else:
                report.warn(f"{self.indicator!r} has no 'direction', so lower is taken as better", "indicator")
        with suppress(UsageError):  # a bad series, which is reported where it stands
            others = {key: other for key, other in d.targets.items() if key != name and other.scope == self.scope}
            if twins := [key for key, other in others.items() if other.start == self.start and key < name]:
                report.error(f"{twins[0]!r} is a target for the same scores from the same date", "start")
            follows = any(other.holds_from < self.holds_from for other in others.values())
            if improves and not self.baseline and not follows:
                report.error("is missing, and there is no earlier target to improve on", "baseline")
