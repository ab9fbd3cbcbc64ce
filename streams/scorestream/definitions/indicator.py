"""An indicator: an aggregate over a source, a formula over other indicators, or scores entered by hand."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from scorestream.definitions import resolve
from scorestream.definitions.base import Entry
from scorestream.definitions.components import check_formula
from scorestream.definitions.problems import Report
from scorestream.definitions.scopes import source_reader
from scorestream.definitions.values import Frequency, Names, spelled
from scorestream.expressions.tree import Node
from scorestream.suggest import did_you_mean

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

AGGREGATES = ("count", "sum", "average", "min", "max", "count_distinct", "median")

_KINDS_TAKING = {
    **dict.fromkeys(("source", "aggregate", "value", "where", "query"), ("automated",)),
    **dict.fromkeys(("matrix", "exclude_pairs"), ("automated", "manual")),
    **dict.fromkeys(("manual", "frequency"), ("manual",)),
}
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


class Indicator(Entry):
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

    @property
    def kind(self) -> Literal["automated", "formula", "manual"]:
        return "formula" if self.formula is not None else "manual" if self.manual else "automated"

    @property
    def quantile(self) -> float | None:
        """From 0 to 1 for `median` and percentiles, else None."""
        if match := _PERCENTILE.fullmatch(self.aggregate):
            return float(Decimal(match[1]) / 100)
        return 0.5 if self.aggregate == "median" else None

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        if self.kind == "automated" and self.source is None:
            if report.is_readable("formula") and report.is_readable("manual"):
                report.error("is missing; an indicator needs a 'source', a 'formula' or `manual: true`", "source")
        else:
            for key, kinds in _KINDS_TAKING.items():
                if self.kind not in kinds and getattr(self, key) != type(self).model_fields[key].default:
                    hint = "; it has its source's" if (key, self.kind) == ("frequency", "automated") else ""
                    report.error(f"does not apply to {self.kind} indicators{hint}", key)
        if self.frequency == "shift":
            report.error("cannot be 'shift' for a manual indicator", "frequency")
        self._check_breakdowns(d, report)
        if self.formula is not None:
            check_formula(d, name, report)
        elif self.source is not None and report.knows("sources", self.source, d.sources, "source"):
            self._check_expressions(d, name, self.source, report)

    def reads(self, d: "Definitions", name: str) -> Iterator[tuple[str, Node]]:
        if self.source is not None:
            elements = (resolve.breakdown_element(d, breakdown, self.source) for breakdown in self.breakdowns)
            nodes = (resolve.indicator_condition(d, name), resolve.indicator_value(d, name), *elements)
            yield from ((d.sources[self.source].table, node) for node in nodes if node is not None)

    def _check_breakdowns(self, d: "Definitions", report: Report) -> None:
        for index, breakdown in enumerate(self.breakdowns):
            report.knows("breakdowns", breakdown, d.breakdowns, "breakdowns", index)
            if breakdown in self.breakdowns[:index]:
                report.error(f"names {breakdown!r} twice", "breakdowns", index)
        if self.exclude_pairs and not self.matrix:
            report.error("must be true for 'exclude_pairs' to have anything to exclude", "matrix")
        chosen = () if isinstance(self.matrix, bool) else self.matrix
        for key, pairs in (("matrix", chosen), ("exclude_pairs", self.exclude_pairs)):
            for index, pair in enumerate(pairs):
                if pair[0] == pair[1]:
                    report.error(f"pairs {pair[0]!r} with itself", key, index)
                for breakdown in pair:
                    if breakdown not in self.breakdowns and report.is_readable("breakdowns"):
                        hint = did_you_mean(breakdown, self.breakdowns)
                        report.error(f"{breakdown!r} is not among this indicator's breakdowns{hint}", key, index)

    def _check_expressions(self, d: "Definitions", name: str, source: str, report: Report) -> None:
        if self.value is None and self.aggregate != "count":
            report.error(f"is missing; {self.aggregate} needs a field or an expression", "value")
        elif self.value is not None and "aggregate" not in self.model_fields_set:
            report.error("is missing; say what to do with the value, as in `aggregate: sum`", "aggregate")
        elif self.value is not None and self.aggregate == "count":
            report.warn("is not used: count counts records, whether they have this value or not", "value")
        with report.trying():
            source_reader(d, source).check_condition(self.where, self.query, report)
        with report.trying("value"):
            resolve.indicator_value(d, name)
        for breakdown in self.breakdowns:
            if breakdown in d.breakdowns:
                with report.elsewhere("breakdowns", breakdown).trying("value", context=f"on source {source!r}"):
                    resolve.breakdown_element(d, breakdown, source)
