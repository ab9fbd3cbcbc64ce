"""Checks that a formula's components exist and fit together."""

from graphlib import TopologicalSorter

from scorestream.errors import ScorestreamError
from scorestream.model.definitions import resolve
from scorestream.model.definitions.checks.common import cycles
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.resolve import breakdowns_of, components_of
from scorestream.model.expressions.formula import Component
from scorestream.suggest import did_you_mean

MAX_FORMULA_LEVELS = 20


def check_formula(d: Definitions, name: str, report: CheckReport) -> None:
    with report.trying("formula"):
        parts = components_of(d, name)
        if not parts:
            report.error("names no indicator, so it has no periods; write one as [[name]]", "formula")
        levels, cycle_from = _levels(d)
        if name in cycle_from:
            report.error(f"is defined by itself: {' -> '.join(cycle_from[name])}", "formula")
        if levels.get(name) == MAX_FORMULA_LEVELS + 1:
            report.error(f"rests on formulas nested more than {MAX_FORMULA_LEVELS} deep", "formula")
        by_periods, by_zone = {}, {}
        for part in parts:
            is_known = report.knows("indicators", part.indicator, d.indicators, "formula")
            if is_known and levels.get(part.indicator, MAX_FORMULA_LEVELS) < MAX_FORMULA_LEVELS:
                _check_breakdowns(d, name, part, report)
                with report.trying("formula", context=f"[[{part.indicator}]]"):
                    by_periods[resolve.component_periods(d, part)] = part.indicator
                if zones := resolve.source_zones(d, part.indicator):
                    by_zone[min(zones)] = part.indicator
        if len(by_zone) > 1:
            found = ", ".join(f"{other!r} is in {zone}" for zone, other in by_zone.items())
            report.error(f"mixes time zones: {found}; their periods do not coincide", "formula")
        if len(by_periods) > 1:
            found = ", ".join(
                f"{other!r} is {shifts or frequency}" for (frequency, shifts), other in by_periods.items()
            )
            report.error(f"mixes frequencies: {found}; a series such as [[x / By month SUM]] changes one", "formula")


def _check_breakdowns(d: Definitions, name: str, part: Component, report: CheckReport) -> None:
    has = breakdowns_of(d, part.indicator)
    if not report.elsewhere("indicators", part.indicator).is_readable("breakdowns"):
        return
    for breakdown in d.indicators[name].breakdowns:
        if part.follows_breakdown and breakdown in d.breakdowns and breakdown not in has:
            whole = "{{" + part.indicator + "}}"
            report.error(f"{part.indicator!r} has no breakdown {breakdown!r}; add it, or write {whole}", "breakdowns")
    for breakdown, element in part.pinned:
        if breakdown not in has:
            hint = did_you_mean(breakdown, has) or "; add it to that indicator's 'breakdowns'"
            report.error(f"{part.indicator!r} has no breakdown {breakdown!r}{hint}", "formula")
        elif breakdown in d.breakdowns and (found := d.breakdowns[breakdown]).fixed_elements:
            known = {*found.fixed_elements, *found.labels.values(), found.unmatched_label, ""}
            if element not in known:
                report.error(f"{breakdown!r} has no element {element!r}{did_you_mean(element, known)}", "formula")


@memoized
def _levels(d: Definitions) -> tuple[dict[str, int], dict[str, list[str]]]:
    """How many formulas deep each indicator is, and the cycles by their first member.

    An indicator has no level if it rests on a cycle, an unknown name or a formula that cannot be read.
    """
    graph = {}
    for name in d.indicators:
        try:
            graph[name] = [part.indicator for part in components_of(d, name)]
        except ScorestreamError:
            continue
    cycle_from = {cycle[0]: cycle for cycle in cycles(graph)}
    members = {name for cycle in cycle_from.values() for name in cycle}
    graph = {name: parts for name, parts in graph.items() if name not in members}
    levels: dict[str, int] = {}
    for name in TopologicalSorter(graph).static_order():
        if name in graph and all(part in levels for part in graph[name]):
            levels[name] = max((levels[part] + 1 for part in graph[name]), default=0)
    return levels, cycle_from
