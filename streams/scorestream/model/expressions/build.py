"""Builds typed nodes of the tree: widens numbers, reads constants as the type beside them, and refuses the rest."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal

from scorestream.clock import MINUTE, SECOND
from scorestream.model.expressions import literals
from scorestream.model.expressions.scope import PLAIN, ExpressionError, Scope
from scorestream.model.expressions.tree import (
    COMPARISONS,
    TRUE,
    Bound,
    Call,
    Constant,
    Field,
    Node,
    Past,
    Type,
    bounds,
    walk,
)
from scorestream.suggest import did_you_mean

FALSE = Constant(False, "boolean")
NULL = Constant(None, "text")

NUMBERS: tuple[Type, ...] = ("integer", "decimal", "float")
TIMES: tuple[Type, ...] = ("date", "datetime")
ORDERINGS = frozenset({"<", "<=", ">", ">="})


def constant(value: bool | int | float | Decimal | str | date | timedelta | None) -> Constant:
    """A datetime without a zone is taken as UTC."""
    match value:
        case None:
            return NULL
        case bool():
            return Constant(value, "boolean")
        case str():
            return Constant(value, "text")
        case datetime():
            return literals.instant(value, "UTC")
        case date():
            return Constant(value, "date")
        case timedelta():
            return Constant(value // timedelta(microseconds=1), "duration")
        case _:
            return literals.read_number(str(value))


def is_null_constant(node: Node) -> bool:
    return isinstance(node, Constant) and node.value is None


def describe(node: Node) -> str:
    """How a message names a part of an expression."""
    if isinstance(node, Past):
        return f"the {node.type} {node.label}"
    if isinstance(node, Field):
        return f"the {node.type} field '{node.label}'"
    if isinstance(node, Bound):
        return node.name
    if isinstance(node, Constant) and node.type in ("text", *NUMBERS):
        return f"the text '{node.value}'" if node.type == "text" else f"the number {node.value}"
    return {"text": "text", "integer": "an integer"}.get(node.type, f"a {node.type}")


def mismatch(node: Node, wanted: Type) -> ExpressionError:
    """The refusal of `node` where another type is needed, with the fix if it is an undeclared field."""
    needed = "a number" if wanted in ("decimal", "float") else describe(Call("", (), wanted))
    advice = ""
    if isinstance(node, Field) and node.type == "text":
        declared = "decimal" if wanted == "float" else wanted
        advice = f": declare `{node.name}: {declared}` under its table's `fields`"
        advice += did_you_mean(node.name, ("period_start", "period_end")) if "period" in node.name.lower() else ""
    return ExpressionError(f"{describe(node)} is used as {needed}{advice}")


def coerce(node: Node, wanted: Type, scope: Scope = PLAIN) -> Node:
    """The same value in the wanted type, where nothing is lost. A date stands for its day's first instant."""
    if is_null_constant(node):
        return Constant(None, wanted)
    node = _read(node, wanted, scope)
    if node.type == wanted:
        return node
    if node.type in NUMBERS and wanted in NUMBERS[NUMBERS.index(node.type) :]:
        if isinstance(node, Constant) and isinstance(node.value, int | Decimal):
            return Constant(float(node.value) if wanted == "float" else Decimal(node.value), wanted)
        return Call("widen", (node,), wanted)
    if (node.type, wanted) == ("date", "datetime"):
        if isinstance(node, Constant) and isinstance(node.value, date):
            return literals.first_instant(node.value, scope)
        return Call("day_start", (node, *day_settings(scope)), "datetime")
    raise mismatch(node, wanted)


def day_settings(scope: Scope) -> tuple[Constant, Constant]:
    """The zone, and how long after midnight a day starts there."""
    start = scope.day_starts_at
    return constant(scope.timezone), Constant((start.hour * 60 + start.minute) * MINUTE, "duration")


def _read(node: Node, wanted: Type, scope: Scope) -> Node:
    if isinstance(node, Constant) and isinstance(node.value, str):
        return literals.read_as(node.value, wanted, scope)
    return node


def unify(nodes: Sequence[Node], scope: Scope = PLAIN) -> tuple[Node, ...]:
    """All in one type."""
    known = [node for node in nodes if not is_null_constant(node)] or nodes
    wanted: Type = next((node.type for node in known if node.type != "text"), known[0].type)
    nodes = [_read(node, wanted, scope) for node in nodes]
    for family in (NUMBERS, TIMES):
        if wanted in family:
            wanted = max((node.type for node in nodes if node.type in family), key=family.index)
    return tuple(coerce(node, wanted, scope) for node in nodes)


def _connect(op: str, parts: Iterable[Node], neutral: Constant) -> Node:
    flat: list[Node] = []
    for part in parts:
        if isinstance(part, Call) and part.op == op:
            flat += part.args
        elif (condition := coerce(part, "boolean")) != neutral:
            flat.append(condition)
    return Call(op, tuple(flat), "boolean") if len(flat) > 1 else next(iter(flat), neutral)


def all_of(*parts: Node) -> Node:
    return _connect("and", parts, TRUE)


def any_of(*parts: Node) -> Node:
    return _connect("or", parts, FALSE)


def negate(condition: Node) -> Node:
    return Call("not", (coerce(condition, "boolean"),), "boolean")


def is_null(node: Node) -> Node:
    return Call("is_null", (node,), "boolean")


def is_true(condition: Node) -> Node:
    """Never null."""
    return all_of(negate(is_null(condition)), condition)


def compare(op: str, left: Node, right: Node, scope: Scope = PLAIN) -> Node:
    left, right = _seconds(left, right), _seconds(right, left)
    if op not in ORDERINGS:
        left, right = _code(left, right), _code(right, left)
    if "list" in (left.type, right.type):
        raise ExpressionError("a list cannot be compared: test for a member, as in 'x' IN tags")
    return Call(op, unify((left, right), scope), "boolean")


def is_same(left: Node, right: Node, scope: Scope = PLAIN) -> Node:
    """Equality in which empty is a value."""
    return any_of(is_true(compare("=", left, right, scope)), all_of(is_null(left), is_null(right)))


def _code(node: Node, beside: Node) -> Node:
    """In `priority = 1` an undeclared field is matched with the digits, and in `active = 1` a boolean with true."""
    if isinstance(node, Constant) and node.type == "integer" and beside.type in ("text", "boolean"):
        return node if is_null_constant(node) or isinstance(beside, Constant) else constant(str(node.value))
    return node


def _seconds(node: Node, beside: Node) -> Node:
    """A duration field is read, summed and put in buckets as seconds, so it is compared with a number as such."""
    if isinstance(beside, Field) and beside.type == "duration" and node.type in NUMBERS:
        return arithmetic("*", duration(SECOND), node)
    return node


def between(node: Node, low: Node, high: Node, scope: Scope = PLAIN) -> Node:
    """Both ends included."""
    return all_of(compare(">=", node, low, scope), compare("<=", node, high, scope))


def one_of(node: Node, options: Sequence[Node], scope: Scope = PLAIN) -> Node:
    tests = [compare("=", node, option, scope) for option in options]
    pairs = [test.args for test in tests if isinstance(test, Call)]
    plain = all(left is node and isinstance(right, Constant) and right.value is not None for left, right in pairs)
    if plain and len(pairs) > 1 and not bounds(node):
        return Call("in", (node, *(right for _, right in pairs)), "boolean")
    return any_of(*tests)


def case(branches: Sequence[tuple[Node, Node]], otherwise: Node = NULL, scope: Scope = PLAIN) -> Node:
    """The value of the first branch whose condition is true."""
    *values, otherwise = unify([*(value for _, value in branches), otherwise], scope)
    args: list[Node] = []
    for (condition, _), value in zip(branches, values, strict=True):
        args += coerce(condition, "boolean"), value
    return Call("case", (*args, otherwise), otherwise.type) if args else otherwise


def choose(op: str, nodes: Sequence[Node], scope: Scope = PLAIN) -> Node:
    """`coalesce`, `least` or `greatest`."""
    args = unify(nodes, scope)
    if op != "coalesce" and len(args) > 1 and args[0].type == "list":
        raise ExpressionError("lists have no order")
    return Call(op, args, args[0].type) if len(args) > 1 else args[0]


def number(node: Node) -> Node:
    """The node, if it is a number of any type."""
    node = _read(node, "decimal", PLAIN)
    return node if node.type in NUMBERS else coerce(node, "decimal")


def micros(node: Node) -> Node:
    if isinstance(node, Constant):
        return Constant(node.value, "integer")
    return Call("micros", (node,), "integer")


def arithmetic(op: str, left: Node, right: Node, scope: Scope = PLAIN) -> Node:
    """`+`, `-`, `*`, `/` or `%`."""
    if {left.type, right.type} & {"date", "datetime", "duration"}:
        if op in "+*" and (right.type in TIMES or left.type in NUMBERS):
            left, right = right, left
        return _time_arithmetic(op, left, right, scope)
    args = unify((number(left), number(right)))
    return Call(op, args, "float" if op == "/" else args[0].type)


def _time_arithmetic(op: str, left: Node, right: Node, scope: Scope) -> Node:
    match op, left.type, right.type:
        case "+" | "-", "date", "integer":
            days = right if op == "+" else arithmetic("-", constant(0), right)
            return Call("add_days", (left, days), "date")
        case "+" | "-", "date" | "datetime" | "text", "duration":
            return Call(op, (coerce(left, "datetime", scope), right), "datetime")
        case "-", "date", "date":
            return arithmetic("-", Call("day_number", (left,), "integer"), Call("day_number", (right,), "integer"))
        case "-", "date" | "datetime" | "text", "date" | "datetime" | "text":
            return Call(op, (coerce(left, "datetime", scope), coerce(right, "datetime", scope)), "duration")
        case "+" | "-", "duration", "duration" | "text":
            return Call(op, (left, coerce(right, "duration")), "duration")
        case "/", "duration", "duration":
            return ratio(micros(left), micros(right))
        case "*" | "/", "duration", "integer" | "decimal" | "float" | "text":
            return Call("cast", (arithmetic(op, micros(left), right),), "duration")
        case "*", "text", "duration":
            return arithmetic(op, right, left)
    hint = "; write a length of time as INTERVAL '1 day'" if right.type in ("text", *NUMBERS) and op in "+-" else ""
    raise ExpressionError(f"'{op}' does not apply to {describe(left)} and {describe(right)}{hint}")


def ratio(amount: Node, unit: Node) -> Node:
    return arithmetic("/", coerce(amount, "float"), unit)


def duration(length: int) -> Constant:
    return Constant(length, "duration")


def warnings_about(node: Node) -> Iterator[str]:
    """Names the comparisons that SQL allows, but that are seldom what was meant."""
    for part in walk(node):
        if isinstance(part, Past):
            yield from warnings_about(part.subject)
        if not isinstance(part, Call):
            continue
        if part.op in COMPARISONS and any(map(is_null_constant, part.args)):
            yield "a comparison with NULL is never true: write IS NULL or IS NOT NULL"
        elif part.op in (*ORDERINGS, "least", "greatest"):
            left, right = part.args[:2]
            if advice := text_order(left, right) or text_order(right, left):
                yield f"{advice}. As text, 10 comes before 9; CAST(... AS TEXT) says that this is meant"


def text_order(node: Node, other: Node) -> str | None:
    """What to declare, if an undeclared field is put in order with what may be a number or a time."""
    if not (isinstance(node, Field) and node.type == other.type == "text"):
        return None
    if isinstance(other, Field):
        return f"'{node.name}' and '{other.name}' are both text: declare them under `fields` as numbers or times"
    if isinstance(other, Constant) and isinstance(other.value, str):
        if literals.NUMBER.fullmatch(other.value):
            return str(mismatch(node, "decimal" if "." in other.value else "integer"))
        if literals.DATE.match(other.value):
            return str(mismatch(node, "datetime"))
    return None
