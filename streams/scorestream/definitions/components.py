"""What a formula takes from its components, and whether they fit together."""

from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from scorestream.definitions.cycles import cycles
from scorestream.definitions.memo import memoized
from scorestream.definitions.problems import Report, Unresolved
from scorestream.errors import ScorestreamError
from scorestream.expressions.formula import Component, parse_formula
from scorestream.suggest import did_you_mean

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

MAX_FORMULA_LEVELS = 20


def frequency_of(d: "Definitions", indicator: str) -> str:
    """That of its source, of its components for a formula, or its own for a manual indicator (daily by default)."""
    return _periods(d, indicator)[0]


def shifts_of(d: "Definitions", indicator: str) -> str | None:
    """The name of the shifts that are its periods, if its frequency is `shift`."""
    return _periods(d, indicator)[1]


@memoized
def breakdowns_of(d: "Definitions", indicator: str) -> tuple[str, ...]:
    """Those it lists. A formula that lists none has those that all of its `[[ ]]` components have."""
    if listed := d.indicators[indicator].breakdowns:
        return listed
    shared = [breakdowns_of(d, part.indicator) for part in components_of(d, indicator) if part.follows_breakdown]
    return tuple(name for name in shared[0] if all(name in others for others in shared)) if shared else ()


def components_of(d: "Definitions", indicator: str) -> list[Component]:
    """A formula's direct components; none for other indicators."""
    formula = d.indicators[indicator].formula
    return [] if formula is None else list(dict.fromkeys(parse_formula(formula).components))


def check_formula(d: "Definitions", name: str, report: Report) -> None:
    with report.trying("formula"):
        parts = components_of(d, name)
        if not parts:
            report.error("names no indicator, so it has no periods; write one as [[name]]", "formula")
        levels, circles = _levels(d)
        if name in circles:
            report.error(f"is defined by itself: {' -> '.join(circles[name])}", "formula")
        if levels.get(name) == MAX_FORMULA_LEVELS + 1:
            report.error(f"rests on formulas nested more than {MAX_FORMULA_LEVELS} deep", "formula")
        by_periods = {}
        for part in parts:
            is_known = report.knows("indicators", part.indicator, d.indicators, "formula")
            if is_known and levels.get(part.indicator, MAX_FORMULA_LEVELS) < MAX_FORMULA_LEVELS:
                _check_breakdowns(d, name, part, report)
                with report.trying("formula", context=f"[[{part.indicator}]]"):
                    by_periods[_periods_of(d, part)] = part.indicator
        if len(by_periods) > 1:
            found = ", ".join(
                f"{other!r} is {shifts or frequency}" for (frequency, shifts), other in by_periods.items()
            )
            report.error(f"mixes frequencies: {found}; a series such as [[x / By month SUM]] changes one", "formula")


def _check_breakdowns(d: "Definitions", name: str, part: Component, report: Report) -> None:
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
def _levels(d: "Definitions") -> tuple[dict[str, int], dict[str, list[str]]]:
    """How many formulas deep each indicator is, and the circles by their first member.

    An indicator has no level if it rests on a circle, an unknown name or a formula that cannot be read.
    """
    graph = {}
    for name in d.indicators:
        try:
            graph[name] = [part.indicator for part in components_of(d, name)]
        except ScorestreamError:
            continue
    circles = {circle[0]: circle for circle in cycles(graph)}
    circular = {name for circle in circles.values() for name in circle}
    graph = {name: parts for name, parts in graph.items() if name not in circular}
    levels: dict[str, int] = {}
    for name in TopologicalSorter(graph).static_order():
        if name in graph and all(part in levels for part in graph[name]):
            levels[name] = max((levels[part] + 1 for part in graph[name]), default=0)
    return levels, circles


def _periods(d: "Definitions", indicator: str) -> tuple[str, str | None]:
    found = d.indicators[indicator]
    if parts := components_of(d, indicator):
        try:
            return _periods_of(d, parts[0])
        except ScorestreamError as error:
            raise Unresolved(str(error)) from None
    if found.kind == "manual":
        return found.frequency or "daily", None
    if found.source is None or found.source not in d.sources:
        raise Unresolved(f"{indicator!r} has no source")
    return d.sources[found.source].frequency, d.sources[found.source].shifts


def _periods_of(d: "Definitions", part: Component) -> tuple[str, str | None]:
    frequency, shifts = _periods(d, part.indicator)
    if part.series:
        frequency = part.series.frequency_over(frequency)
    return frequency, shifts if frequency == "shift" else None
