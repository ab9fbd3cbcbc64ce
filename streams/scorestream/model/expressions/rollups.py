"""Says what a rollup may read of a child record, and what type its aggregate has."""

from collections.abc import Iterator

from scorestream.model.expressions import build
from scorestream.model.expressions.build import NUMBERS, TIMES
from scorestream.model.expressions.scope import ExpressionError
from scorestream.model.expressions.tree import COMPARISONS, Bound, Call, Node, Past, Type, bounds, walk


def checked(node: Node) -> Node:
    """A child's condition or value, if it changes only with the child's versions or as the period passes its times."""
    if any(isinstance(part, Past) and part.function == "running" for part in walk(node)):
        raise ExpressionError("a rollup cannot hold hours_while(), which grows between versions")
    if Bound("as_of") in bounds(node):
        raise ExpressionError("a rollup is taken at the end of each period: write period_end in place of as_of")
    if len(list(times_against_bounds(node))) < sum(isinstance(part, Bound) for part in walk(node)):
        raise ExpressionError(
            "in a rollup, period_start and period_end must stand alone on one side of a comparison, "
            "as in due + INTERVAL '5 days' < period_end"
        )
    return node


def times_against_bounds(node: Node) -> Iterator[Node]:
    """The record's times that it compares with a bare period bound."""
    for part in walk(node):
        if isinstance(part, Call) and part.op in COMPARISONS:
            for one, other in (part.args, part.args[::-1]):
                if isinstance(other, Bound) and not bounds(one):
                    yield one


def aggregated(value: Node, aggregate: str) -> Node:
    """The value as the aggregate takes it. A boolean is 1 or 0, and a sum is exact, so a float is rounded first."""
    if aggregate not in ("sum", "average", "min", "max"):
        raise ExpressionError(f"a rollup can count, or take a sum, average, min or max, but no {aggregate}")
    value, is_extreme = checked(value), aggregate in ("min", "max")
    if value.type == "boolean":
        return Call("cast", (value,), "integer")
    if value.type == "float" and not is_extreme:
        return Call("cast", (value,), "decimal")
    if value.type not in (*NUMBERS, "duration", *(TIMES if is_extreme else ())):
        raise build.mismatch(value, "decimal")
    return value


def type_of(aggregate: str, value: Node | None) -> Type:
    if value is None:
        return "integer"
    return "float" if aggregate == "average" and value.type != "duration" else value.type
