"""Finds the targets that hold for an indicator when it is read by another frequency than its own."""

from dataclasses import replace

from scorestream.features.targets.targets import targets
from scorestream.model.definitions import resolve
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.expressions.formula import parse_formula
from scorestream.model.expressions.tree import Bound, Call, Field, Node, bounds
from scorestream.query.query import Query
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot


def targets_for(snapshot: Snapshot, query: Query) -> dict[int, float]:
    """By period. A backlog or a share keeps its target, since it does not grow with the length of the period.

    A count of what happened in the period has only a target that was set on a series such as `By week SUM`.
    """
    own = snapshot.unvaried
    if not own or not snapshot.variant.frequency:
        return targets(snapshot, query)
    d, name = own.definitions, query.indicator
    periods, theirs = periods_of(snapshot.definitions, name), periods_of(d, name)
    if not (aims := [target for target in d.targets.values() if target.indicator == name]):
        return {}
    if _growth(d, name) == 0:
        last = {period: theirs.holding(periods.end(period) - 1) for period in query.window}
        found = targets(own, replace(query, window=range(min(last.values()), max(last.values()) + 1)))
        return {period: found[at] for period, at in last.items() if at in found}
    sums = (series for aim in aims if (series := aim.over_time) and series.kind == "by" and series.aggregate == "sum")
    series = next((series for series in sums if periods_of(d, name, series) == periods), None)
    return targets(own, replace(query, series=series)) if series and _growth(d, name) == 1 else {}


@memoized
def _growth(d: Definitions, name: str) -> int | None:
    """The power of the period's length that the score grows with: 0 for a backlog, 1 for a flow. None if unknown."""
    indicator = d.indicators[name]
    if indicator.formula is not None:
        formula = parse_formula(indicator.formula)
        parts = [None if part.series else _growth(d, part.indicator) for part in formula.components]
        return _growth_of(formula.tree, parts)
    if indicator.source is None:
        return None
    value = resolve.indicator_value(d, name)
    if value and Bound("period_start") in bounds(value):
        return None
    conditions = resolve.source_condition(d, indicator.source), resolve.indicator_condition(d, name)
    is_flow = d.sources[indicator.source].changes_of or any(Bound("period_start") in bounds(one) for one in conditions)
    return {"count": 1, "sum": 1, "count_distinct": None}.get(indicator.aggregate, 0) if is_flow else 0


def _growth_of(node: Node, parts: list[int | None]) -> int | None:
    if isinstance(node, Field):
        return parts[int(node.name)]
    found = [_growth_of(argument, parts) for argument in node.args] if isinstance(node, Call) else [0]
    known = [growth for growth in found if growth is not None]
    if len(known) < len(found):
        return None
    if isinstance(node, Call) and node.op in ("*", "/"):
        return sum(known) if node.op == "*" else known[0] - known[1]
    return max(known, default=0) if len(set(known)) <= 1 else None
