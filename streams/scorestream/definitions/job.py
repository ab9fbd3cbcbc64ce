"""A job: publishes and logs a range of periods again, on a schedule or on demand."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from scorestream.definitions.base import Entry
from scorestream.definitions.controls import Cron
from scorestream.definitions.problems import Report
from scorestream.definitions.values import Names

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

PeriodsAgo = Annotated[int, Field(ge=0, le=100_000)]


class Job(Entry):
    """The range is fixed, from `start` to `end`, or else relative. Both ends are included."""

    schedule: Cron | None = None
    start: date | None = None
    end: date | None = None
    relative_start: PeriodsAgo = 1
    relative_end: PeriodsAgo = 1
    indicators: Names = ()  # all, if none is named
    exclude_breakdowns: Names = ()
    collect: Literal["scores", "text_index", "both"] = "both"

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        for index, indicator in enumerate(self.indicators):
            report.knows("indicators", indicator, d.indicators, "indicators", index)
        for index, breakdown in enumerate(self.exclude_breakdowns):
            report.knows("breakdowns", breakdown, d.breakdowns, "exclude_breakdowns", index)
        if (self.start is None) != (self.end is None):
            report.error("is missing; a fixed range has 'start' and 'end'", "end" if self.start else "start")
        elif self.start and self.end and self.start > self.end:
            report.error("lies before 'start'", "end")
        if self.start and {"relative_start", "relative_end"} & self.model_fields_set:
            report.error("cannot be combined with a relative range", "start")
        elif self.relative_start < self.relative_end:
            report.error("counts periods ago, so it cannot be more than 'relative_start'", "relative_end")
