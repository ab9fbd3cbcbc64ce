"""What a condition says of times, and what it may give where a field is unknown."""

from collections.abc import Iterator
from functools import lru_cache

from scorestream.engine.periods import Periods
from scorestream.model.expressions.build import all_of, negate
from scorestream.model.expressions.tree import COMPARISONS, Bound, Call, Field, Node, bounds, fields, walk

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "<>": "=", "=": "<>", "and": "or", "or": "and"}
_TO_A_DAY = ("day_of", "day_start")
_TIMES = ("date", "datetime")


def conjuncts(node: Node) -> list[Node]:
    if isinstance(node, Call) and node.op == "and":
        return [part for arg in node.args for part in conjuncts(arg)]
    return [node]


def bounded_times(condition: Node) -> set[Field]:
    """The time fields that it bounds on both sides by the period."""
    found: set[Field] = set()
    for part in walk(_without_not(condition)):
        limits = [limit for term in conjuncts(part) for limit in _limits(term)]
        below, above = ({field for field, op, _ in limits if op[0] in ("=", side)} for side in "<>")
        found |= below & above
    return found


@lru_cache(maxsize=1024)
def times_decide(condition: Node, periods: Periods, has_created_at: bool) -> bool:
    """Whether a record's present fields say in which past periods it met the condition."""
    comparisons = (part for part in walk(condition) if isinstance(part, Call) and part.op in COMPARISONS)
    compared = {field for part in comparisons if bounds(part) for field in fields(part) if field.type in _TIMES}
    compared = {field for field in compared if not field.is_derived}
    return fields(condition) <= compared and (has_created_at or _needs_a_past_time(_without_not(condition), periods))


def unknown_flag(field: Field) -> Field:
    """The column that says whether the field is unknown, for `possibly`."""
    return Field(f"::is unknown::{field.column}", "boolean")


def possibly(condition: Node) -> Node:
    """True wherever some values of a record's unknown fields might meet the condition."""
    node = _without_not(condition)
    if isinstance(node, Call) and node.op in ("and", "or"):
        return Call(node.op, tuple(map(possibly, node.args)), "boolean")
    flags = sorted(map(unknown_flag, fields(node)), key=lambda flag: flag.name)
    return Call("or", (*flags, node), "boolean") if flags else node


def certainly(condition: Node) -> Node:
    """True only where the condition is met whatever a record's unknown fields hold."""
    node = _without_not(condition)
    if isinstance(node, Call) and node.op in ("and", "or"):
        return Call(node.op, tuple(map(certainly, node.args)), "boolean")
    return all_of(*(negate(unknown_flag(field)) for field in fields(node)), node)


def _without_not(node: Node, negated: bool = False) -> Node:
    """The same condition, with each NOT moved inside the ANDs, ORs and comparisons."""
    if isinstance(node, Call) and node.op == "not":
        return _without_not(node.args[0], not negated)
    if isinstance(node, Call) and node.op in _NEGATED:
        args = node.args if node.op in COMPARISONS else tuple(_without_not(arg, negated) for arg in node.args)
        return Call(_NEGATED[node.op] if negated else node.op, args, "boolean")
    return Call("not", (node,), "boolean") if negated else node


def _limits(term: Node) -> Iterator[tuple[Field, str, Node]]:
    """Where the term compares time fields with something of the period alone: each field, how, and with what."""
    if isinstance(term, Call) and term.op in _MIRRORED:
        left, right = term.args
        for own, op, other in ((left, term.op, right), (right, _MIRRORED[term.op], left)):
            if bounds(other) and not fields(other):
                yield from ((field, op, other) for field in _plain_times(own))


def _plain_times(node: Node) -> Iterator[Field]:
    if isinstance(node, Field) and node.type in _TIMES and not node.previous:
        yield node
    elif isinstance(node, Call) and node.op in ("coalesce", *_TO_A_DAY):
        for arg in node.args:
            yield from _plain_times(arg)


def _needs_a_past_time(node: Node, periods: Periods) -> bool:
    """Whether it holds only for a record with a time that precedes the period's end."""
    if isinstance(node, Call) and node.op in ("and", "or"):
        return (any if node.op == "and" else all)(_needs_a_past_time(arg, periods) for arg in node.args)
    if isinstance(node, Call) and any(
        isinstance(arg, Call) and arg.op == "coalesce" and bounds(arg) for arg in node.args
    ):
        return False  # a record without any of the times takes the period's
    ends = periods.values(Bound("period_end"))
    limits = (periods.values(limit) for _, op, limit in _limits(node) if op[0] in "<=")
    return any((limit.cast(ends.dtype) <= ends).all() for limit in limits)
