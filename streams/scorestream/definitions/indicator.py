"""An indicator: an aggregate over a source, a formula over other indicators, or scores entered by hand."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from scorestream.definitions.base import Model
from scorestream.definitions.values import Frequency, Names, spelled
from scorestream.suggest import did_you_mean

AGGREGATES = ("count", "sum", "average", "min", "max", "count_distinct", "median")

_PERCENTILE = re.compile(r"p(100|\d\d?(?:\.\d+)?)")


def _aggregate(name: str) -> str:
    if name not in AGGREGATES and not _PERCENTILE.fullmatch(name):
        hint = did_you_mean(name, AGGREGATES) or f"; use {', '.join(AGGREGATES)} or a percentile such as p90"
        raise ValueError(f"unknown aggregate {name!r}{hint}")
    return name


Aggregate = Annotated[
    str,
    spelled(AGGREGATES, {"avg": "average", "mean": "average", "minimum": "min", "maximum": "max"}),
    AfterValidator(_aggregate),
]
Direction = Literal["maximize", "minimize", "none"]
Pairs = tuple[tuple[str, str], ...]


class Indicator(Model):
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
    value_when_nil: Decimal | None = None
    collect_records: bool = True

    @property
    def kind(self) -> Literal["automated", "formula", "manual"]:
        return "formula" if self.formula is not None else "manual" if self.manual else "automated"

    @property
    def quantile(self) -> float | None:
        """From 0 to 1 for `median` and percentiles, else None."""
        if match := _PERCENTILE.fullmatch(self.aggregate):
            return float(Decimal(match[1]) / 100)
        return 0.5 if self.aggregate == "median" else None
