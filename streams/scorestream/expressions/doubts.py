"""Comparisons that SQL allows, but that are seldom what was meant."""

from collections.abc import Iterator

from scorestream.expressions import build, literals
from scorestream.expressions.tree import COMPARISONS, Call, Constant, Field, Node, walk


def doubts(node: Node) -> Iterator[str]:
    for part in walk(node):
        if not isinstance(part, Call):
            continue
        if part.op in COMPARISONS and any(map(build.is_null_constant, part.args)):
            yield "a comparison with NULL is never true: write IS NULL or IS NOT NULL"
        elif part.op in (*build.ORDERINGS, "least", "greatest"):
            left, right = part.args[:2]
            if doubt := text_order(left, right) or text_order(right, left):
                yield f"{doubt}. As text, 10 comes before 9; CAST(... AS TEXT) says that this is meant"


def text_order(node: Node, other: Node) -> str | None:
    """What to declare, if an undeclared field is put in order with what may be a number or a time."""
    if not (isinstance(node, Field) and node.type == other.type == "text"):
        return None
    if isinstance(other, Field):
        return f"'{node.name}' and '{other.name}' are both text: declare them under `fields` as numbers or times"
    if isinstance(other, Constant) and isinstance(other.value, str):
        if literals.NUMBER.fullmatch(other.value):
            return str(build.mismatch(node, "decimal" if "." in other.value else "integer"))
        if literals.DATE.match(other.value):
            return str(build.mismatch(node, "datetime"))
    return None
