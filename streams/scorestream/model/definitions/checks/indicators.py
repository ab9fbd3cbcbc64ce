"""Checks sources, breakdowns, indicators and jobs."""

from decimal import Decimal
from itertools import pairwise

from scorestream.errors import ScorestreamError
from scorestream.model.definitions import resolve
from scorestream.model.definitions.checks.common import (
    check_condition,
    check_parents,
    check_schedule,
    check_value_given,
)
from scorestream.model.definitions.checks.formulas import check_formula
from scorestream.model.definitions.indicator import Breakdown, ElementTable, Indicator, JobDefinition, Source
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.scopes import source_parser, table_parser
from scorestream.model.expressions.scope import MAX_BRANCHES
from scorestream.suggest import did_you_mean

_KINDS_TAKING = {
    **dict.fromkeys(("source", "aggregate", "value", "where", "query"), ("automated",)),
    **dict.fromkeys(("matrix", "exclude_pairs"), ("automated", "manual")),
    **dict.fromkeys(("manual", "frequency"), ("manual",)),
}


def check_source(d: Definitions, source: Source, name: str, report: CheckReport) -> None:
    if source.shifts is not None:
        report.knows("shifts", source.shifts, d.shifts, "shifts")
        if source.frequency != "shift":
            report.error("must be 'shift', since the source names shifts", "frequency")
    elif source.frequency == "shift":
        report.error("is needed with `frequency: shift`, to say which shifts", "shifts")
    if source.changes_of is not None and source.history == "restated":
        report.error("cannot be restated with 'changes_of': a record's latest version shows no changes", "history")
    if not report.knows("tables", source.table, d.tables, "table"):
        return
    parser = source_parser(d, name)
    check_condition(parser, source.where, source.query, report)
    with report.trying("changes_of"):
        if source.changes_of is not None and ((field := parser.field(source.changes_of)).via or field.is_derived):
            other = "one behind a reference" if field.via else "a rollup"
            report.error(f"must be a field of {source.table!r} itself, not {other}", "changes_of")
    for index, text in enumerate(source.text_index.fields if source.text_index else ()):
        keys = ("text_index", "fields", index)
        with report.trying(*keys):
            if (field := parser.field(text)).via or field.type != "text":
                report.error(f"{text!r} must be a text field of {source.table!r} itself", *keys)


def check_breakdown(d: Definitions, breakdown: Breakdown, name: str, report: CheckReport) -> None:
    """The value is checked by the indicators that use it, since its meaning depends on their sources."""
    if "=" in name:
        report.error("a breakdown's name cannot hold '=', which separates it from an element")
    if not any(name in indicator.breakdowns for indicator in d.indicators.values()):
        _check_unused(d, name, report)
    _check_buckets(breakdown, report.within("buckets"))
    check_parents(breakdown.parents, report.within("parents"))
    if breakdown.buckets and breakdown.elements:
        report.error("cannot be combined with 'buckets', whose labels are the elements", "elements")
    if known := breakdown.fixed_elements:
        for key, elements in (("labels", breakdown.labels), ("parents", breakdown.parents)):
            for element in elements.keys() - set(known):
                report.error(f"{element!r} is not one of the elements{did_you_mean(element, known)}", key, element)
    if breakdown.elements_from:
        _check_element_table(d, breakdown.elements_from, report.within("elements_from"))
        for key in ("buckets", "elements", "labels", "parents"):
            if getattr(breakdown, key):
                report.error("cannot be combined with 'elements_from'", key)


def _check_buckets(breakdown: Breakdown, report: CheckReport) -> None:
    if len(breakdown.buckets) > MAX_BRANCHES:
        report.error(f"a breakdown has at most {MAX_BRANCHES} buckets; compute the label in 'value' instead")
    ranges = []
    for label, (start, end) in breakdown.buckets.items():
        low, high = Decimal("-inf") if start is None else start, Decimal("inf") if end is None else end
        if not label:
            report.error("a bucket needs a label", label)
        if low < high:
            ranges.append((low, high, label))
        else:
            report.error("is empty: the start is included and the end excluded, so the end must be greater", label)
    for (_, end, earlier), (start, _, label) in pairwise(sorted(ranges)):
        if start < end:
            report.error(f"overlaps the bucket {earlier!r}", label)


def _check_element_table(d: Definitions, lookup: ElementTable, report: CheckReport) -> None:
    if not report.knows("tables", lookup.table, d.tables, "table"):
        return
    if len(d.tables[lookup.table].key) > 1:
        report.error(f"{lookup.table!r} has a key of several fields, so one value cannot name its records", "table")
    parser = table_parser(d, lookup.table)
    check_condition(parser, lookup.where, lookup.query, report)
    for key, name in (("label", lookup.label), ("parent", lookup.parent)):
        with report.trying(key):
            if name is not None and ((field := parser.field(name)).via or field.type == "list"):
                report.error(f"{name!r} must be a single-valued field of {lookup.table!r} itself", key)


def _check_unused(d: Definitions, name: str, report: CheckReport) -> None:
    """Its value must make sense for at least one source."""
    report.warn("no indicator uses this breakdown")
    failures = []
    for source in d.sources:
        try:
            resolve.breakdown_element(d, name, source)
        except ScorestreamError as error:
            failures.append(error)
        else:
            return
    if failures:
        with report.trying("value"):
            raise failures[0]


def check_indicator(d: Definitions, indicator: Indicator, name: str, report: CheckReport) -> None:
    if indicator.kind == "automated" and indicator.source is None:
        if report.is_readable("formula") and report.is_readable("manual"):
            report.error("is missing; an indicator needs a 'source', a 'formula' or `manual: true`", "source")
    else:
        for key, kinds in _KINDS_TAKING.items():
            if indicator.kind not in kinds and getattr(indicator, key) != Indicator.model_fields[key].default:
                hint = "; it has its source's" if (key, indicator.kind) == ("frequency", "automated") else ""
                report.error(f"does not apply to {indicator.kind} indicators{hint}", key)
    if indicator.frequency == "shift":
        report.error("cannot be 'shift' for a manual indicator", "frequency")
    _check_breakdowns(d, indicator, report)
    if indicator.formula is not None:
        check_formula(d, name, report)
    elif indicator.source is not None and report.knows("sources", indicator.source, d.sources, "source"):
        _check_expressions(d, indicator, name, indicator.source, report)


def _check_breakdowns(d: Definitions, indicator: Indicator, report: CheckReport) -> None:
    for index, breakdown in enumerate(indicator.breakdowns):
        report.knows("breakdowns", breakdown, d.breakdowns, "breakdowns", index)
        if breakdown in indicator.breakdowns[:index]:
            report.error(f"names {breakdown!r} twice", "breakdowns", index)
    if indicator.exclude_pairs and not indicator.matrix:
        report.error("must be true for 'exclude_pairs' to have anything to exclude", "matrix")
    chosen = () if isinstance(indicator.matrix, bool) else indicator.matrix
    for key, pairs in (("matrix", chosen), ("exclude_pairs", indicator.exclude_pairs)):
        for index, pair in enumerate(pairs):
            if pair[0] == pair[1]:
                report.error(f"pairs {pair[0]!r} with itself", key, index)
            for breakdown in pair:
                if breakdown not in indicator.breakdowns and report.is_readable("breakdowns"):
                    hint = did_you_mean(breakdown, indicator.breakdowns)
                    report.error(f"{breakdown!r} is not among this indicator's breakdowns{hint}", key, index)


def _check_expressions(d: Definitions, indicator: Indicator, name: str, source: str, report: CheckReport) -> None:
    check_value_given(indicator, report)
    with report.trying():
        check_condition(source_parser(d, source), indicator.where, indicator.query, report)
    with report.trying("value"):
        resolve.indicator_value(d, name)
    for breakdown in indicator.breakdowns:
        if breakdown in d.breakdowns:
            with report.elsewhere("breakdowns", breakdown).trying("value", context=f"on source {source!r}"):
                resolve.breakdown_element(d, breakdown, source)


def check_job(d: Definitions, job: JobDefinition, name: str, report: CheckReport) -> None:
    check_schedule(job.schedule, report)
    report.knows_each("indicators", job.indicators, d.indicators, "indicators")
    report.knows_each("breakdowns", job.exclude_breakdowns, d.breakdowns, "exclude_breakdowns")
    if (job.start is None) != (job.end is None):
        report.error("is missing; a fixed range has 'start' and 'end'", "end" if job.start else "start")
    elif job.start and job.end and job.start > job.end:
        report.error("lies before 'start'", "end")
    if job.start and {"relative_start", "relative_end"} & job.model_fields_set:
        report.error("cannot be combined with a relative range", "start")
    elif job.relative_start < job.relative_end:
        report.error("counts periods ago, so it cannot be more than 'relative_start'", "relative_end")
