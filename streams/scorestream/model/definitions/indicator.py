"""Models the sections that say what is scored: `sources`, `breakdowns`, `indicators` and `jobs`."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from scorestream.model.definitions.limits import Limit
from scorestream.model.definitions.schedule import Cron
from scorestream.model.definitions.values import PERCENTILE, Aggregate, Frequency, Model, Names, Zone, spelled


class TextIndex(Model):
    fields: Annotated[Names, Field(min_length=1)]
    stop_words: Names = ()
    system_stop_words: bool = True
    phrases: Names = ()


class Source(Model):
    """The records of one table that meet a condition, looked at once a period."""

    table: str
    title: str | None = None
    description: str | None = None
    frequency: Frequency = "daily"
    shifts: str | None = None
    timezone: Zone | None = None  # of its periods and expressions; by default that of the definitions
    history: Annotated[Literal["as_it_was", "restated"], spelled(("as_it_was", "restated"), {})] = "as_it_was"
    where: str | None = None
    query: str | None = None
    changes_of: str | None = None
    complete_from: date | None = None  # as a table's, for this source alone
    max_rows_per_source: Limit | None = None
    text_index: TextIndex | None = None


class ElementTable(Model):
    """The records of `table` that meet the conditions are the allowed elements, each named by its key."""

    table: str
    label: str | None = None
    parent: str | None = None
    where: str | None = None
    query: str | None = None


class Breakdown(Model):
    """How records are sorted into elements, and what the elements are called."""

    value: str
    title: str | None = None
    description: str | None = None
    buckets: dict[str, tuple[Decimal | None, Decimal | None]] = {}  # label: start included, end excluded
    max_breakdown_elements: Limit | None = None
    elements: Annotated[Names, Field(min_length=1)] | None = None
    labels: dict[str, str] = {}
    parents: dict[str, str] = {}
    elements_from: ElementTable | None = None
    unmatched_label: str = "Unmatched"

    @property
    def fixed_elements(self) -> tuple[str, ...]:
        """All elements in their order, then the parents above them; empty unless the definitions list them."""
        listed = (*self.buckets, *(self.elements or ()))
        return tuple(dict.fromkeys((*listed, *self.parents.values()))) if listed else ()


Direction = Literal["maximize", "minimize", "none"]
Pairs = tuple[tuple[str, str], ...]


class Indicator(Model):
    """An aggregate over a source, a formula over other indicators, or scores entered by hand."""

    source: str | None = None
    aggregate: Aggregate = "count"
    value: str | None = None
    where: str | None = None
    query: str | None = None
    breakdowns: Names = ()
    matrix: bool | Pairs = False
    exclude_pairs: Pairs = ()

    formula: str | None = None

    manual: bool = False
    frequency: Frequency | None = None  # of a manual indicator; see `frequency_of`

    title: str | None = None
    description: str | None = None
    unit: str | None = None
    direction: Annotated[
        Direction, spelled(("maximize", "minimize", "none"), {"maximise": "maximize", "minimise": "minimize"})
    ] = "none"
    precision: Annotated[int, Field(ge=0, le=10)] | None = None
    value_when_nil: Annotated[Decimal, Field(gt=-(10**18), lt=10**18)] | None = None
    collect_records: bool = True
    retention: Annotated[int, Field(ge=1)] | Literal["forever"] | None = None  # periods; see the cleaner
    renamed_from: Names = ()  # its former names, whose entered scores it takes over

    @property
    def kind(self) -> Literal["automated", "formula", "manual"]:
        return "formula" if self.formula is not None else "manual" if self.manual else "automated"

    @property
    def quantile(self) -> float | None:
        """From 0 to 1 for `median` and percentiles, else None."""
        if match := PERCENTILE.fullmatch(self.aggregate):
            return float(Decimal(match[1]) / 100)
        return 0.5 if self.aggregate == "median" else None


PeriodsAgo = Annotated[int, Field(ge=0, le=100_000)]


class JobDefinition(Model):
    """Publishes a range of periods again: from `start` to `end`, or else a relative one. Both ends are included."""

    schedule: Cron | None = None
    start: date | None = None
    end: date | None = None
    relative_start: PeriodsAgo = 1
    relative_end: PeriodsAgo = 1
    indicators: Names = ()  # all, if none is named
    exclude_breakdowns: Names = ()
    collect: Literal["scores", "text_index", "both"] = "both"
