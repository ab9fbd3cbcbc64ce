"""Finds how an expression moves from period to period, for one version of a record.

A *clock* is an expression that reads period bounds and no field. An expression is *steady* if it keeps its value
between a few periods at which a rising clock crosses a value of the record. It is *linear* if it is a sum of
steady terms, each perhaps times a clock: an age is `period_end` minus a field.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

from scorestream.engine.periods import Periods
from scorestream.model.expressions.tree import COMPARISONS, TRUE, Bound, Call, Constant, Node, bounds, fields, walk

ONE = Constant(1, "integer")
_FALSE = Constant(False, "boolean")
_WHOLE = ("integer", "date", "datetime", "duration")
_WIDEST_FACTOR = 2**100  # in its numerator or denominator
_MOST_GUARD_NODES = 600  # guards multiply as choices nest, and soon cost more than going period by period


@dataclass(frozen=True)
class Term:
    """`factor * record * clock` where `guard` holds, else 0. Times count in microseconds, dates in days."""

    record: Node
    factor: Fraction = Fraction(1)
    clock: Node | None = None
    guard: Node = TRUE


@dataclass(frozen=True)
class Crossing:
    """The period at which the terms' sum passes zero. It can be found once those of earlier stages are."""

    terms: tuple[Term, ...]
    clock: Node
    stage: int


@lru_cache(maxsize=4096)
def crossings(node: Node, periods: Periods) -> frozenset[Crossing] | None:
    """Where a steady expression may change; None if it is not steady."""
    if not bounds(node):
        return frozenset()
    if not isinstance(node, Call):
        return None
    if (inner := _all_crossings(node.args, periods)) is not None:
        return inner
    if node.op == "is_null":
        parts = terms(node.args[0], periods)
        return None if parts is None else term_crossings(parts, periods)
    if node.op not in COMPARISONS or (difference := _sum(node.args, -1, periods)) is None:
        return None
    clock, *others = {term.clock for term in difference if term.clock is not None}
    if others or not periods.values(clock).is_sorted():
        return None
    inner = term_crossings(difference, periods)
    return inner | {Crossing(difference, clock, stage=1 + max((found.stage for found in inner), default=0))}


@lru_cache(maxsize=4096)
def terms(node: Node, periods: Periods) -> tuple[Term, ...] | None:
    """A number or time as a sum of terms; None if it is not linear.

    Constant factors are kept apart, so that hours are summed as whole microseconds and divided once.
    """
    steady = crossings(node, periods) is not None
    if isinstance(node, Call) and (node.type == "float" or not steady) and (scaled := _scaled(node)):
        parts = _times(terms(scaled[0], periods) or (), scaled[1])
        if parts and all(max(abs(term.factor.numerator), term.factor.denominator) < _WIDEST_FACTOR for term in parts):
            return parts
    if steady:
        return (Term(node),) if node.type in (*_WHOLE, "decimal", "float", "boolean") else None
    if isinstance(node, Bound) or (node.type in _WHOLE and not fields(node) and not _calls_script(node)):
        return None if periods.values(node).has_nulls() else (Term(ONE, clock=node),)
    if not isinstance(node, Call):
        return None
    if node.op in ("+", "-") and all(arg.type != "date" for arg in node.args):
        return _sum(node.args, -1 if node.op == "-" else 1, periods)
    return _chosen(node, periods)


def term_crossings(parts: tuple[Term, ...], periods: Periods) -> frozenset[Crossing]:
    steady_parts = tuple(node for term in parts for node in (term.record, term.guard))
    return _all_crossings(steady_parts, periods) or frozenset()


def _all_crossings(nodes: tuple[Node, ...], periods: Periods) -> frozenset[Crossing] | None:
    found: frozenset[Crossing] = frozenset()
    for node in nodes:
        if (own := crossings(node, periods)) is None:
            return None
        found |= own
    return found


def _calls_script(node: Node) -> bool:
    return isinstance(node, Call) and (node.op == "script" or any(map(_calls_script, node.args)))


def _times(parts: tuple[Term, ...], factor: Fraction | int) -> tuple[Term, ...]:
    return tuple(replace(term, factor=term.factor * factor) for term in parts)


def _sum(pair: tuple[Node, ...], sign: int, periods: Periods) -> tuple[Term, ...] | None:
    left, right = (terms(side, periods) for side in pair)
    return left and right and left + _times(right, sign)


def _scaled(node: Call) -> tuple[Node, Fraction] | None:
    """The operand and the factor, where the call only multiplies by a constant."""
    if node.op in ("widen", "micros"):
        return node.args[0], Fraction(1)
    if node.op in ("*", "/"):
        left, right = node.args
        if factor := _number(right):
            return left, factor if node.op == "*" else 1 / factor
        if node.op == "*" and (factor := _number(left)):
            return right, factor
    return None


def _number(node: Node) -> Fraction | None:
    if isinstance(node, Call) and node.op == "widen":
        return _number(node.args[0])
    if isinstance(node, Constant) and node.type in ("integer", "decimal", "float") and node.value is not None:
        return Fraction(str(node.value))
    return None


def _chosen(node: Call, periods: Periods) -> tuple[Term, ...] | None:
    """The terms of every branch that the call may choose, each guarded by that choice."""
    parts: list[Term] = []
    passed_over: list[Node] = []
    for condition, value in _branches(node):
        branch = terms(value, periods)
        if branch is None or crossings(condition, periods) is None:
            return None
        parts += (replace(term, guard=_test("and", *passed_over, condition, term.guard)) for term in branch)
        if sum(1 for term in parts for _ in walk(term.guard)) > _MOST_GUARD_NODES:
            return None
        passed_over.append(_test("not", _test("coalesce", condition, _FALSE)))
    return tuple(parts) or None


def _branches(node: Call) -> list[tuple[Node, Node]]:
    """Conditions with their values, of which the first that holds is taken."""
    args = node.args
    if node.op == "case":
        return [*zip(args[:-1:2], args[1::2], strict=True), (TRUE, args[-1])]
    if node.op == "coalesce":
        return [(has_value(arg), arg) for arg in args]
    if beats := {"least": "<=", "greatest": ">="}.get(node.op):
        wins = [
            [_test("coalesce", _test(beats, arg, later), TRUE) for later in args[i + 1 :]] for i, arg in enumerate(args)
        ]
        return [(_test("and", TRUE, has_value(arg), *won), arg) for arg, won in zip(args, wins, strict=True)]
    return []


def has_value(node: Node) -> Node:
    return _test("not", _test("is_null", node))


def _test(op: str, *args: Node) -> Node:
    return Call(op, args, "boolean")
