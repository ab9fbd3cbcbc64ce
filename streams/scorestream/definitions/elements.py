"""The trees that turn a value into a measure or into a breakdown's element."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from scorestream.clock import SECOND
from scorestream.definitions.scopes import require_type
from scorestream.expressions import build
from scorestream.expressions.tree import Call, Node


def as_number(node: Node, rule: str) -> Node:
    """A boolean counts as 1 or 0, and a duration in seconds. Other types are refused with the `rule`."""
    if node.type == "boolean":
        return Call("cast", (node,), "integer")
    if node.type == "duration":
        return build.ratio(build.micros(node), build.constant(SECOND))
    require_type(node, ("decimal", "integer", "float"), rule)
    return node


def bucket_label(value: Node, buckets: Mapping[str, tuple[Decimal | None, Decimal | None]]) -> Node:
    number = as_number(value, "buckets need a number")
    branches = []
    for label, ends in buckets.items():
        tests = [
            build.compare(op, number, build.constant(end))
            for op, end in zip((">=", "<"), ends, strict=True)
            if end is not None
        ]
        branches.append((build.all_of(*tests) if tests else build.negate(build.is_null(number)), build.constant(label)))
    return build.case(branches)


def allowed_only(value: Node, elements: Sequence[str]) -> Node:
    options = [build.constant(element) for element in elements]
    if value.type == "list":
        return Call("list_only", (value, *options), "list")
    return build.case([(build.one_of(value, options), value)])
