"""Defines the functions that SQL expressions can call, each by the tree that it builds."""

import re
from collections.abc import Callable, Sequence
from inspect import signature

import polars as pl

from scorestream.clock import DAY, HOUR, MINUTE, SECOND
from scorestream.model.expressions import build, literals, past, times
from scorestream.model.expressions.build import NULL, NUMBERS, TIMES, arithmetic, coerce, constant
from scorestream.model.expressions.scope import ExpressionError, Scope
from scorestream.model.expressions.tree import Bound, Call, Constant, Field, Node, Type
from scorestream.suggest import did_you_mean

_UNITS = {"seconds": SECOND, "minutes": MINUTE, "hours": HOUR, "days": DAY}
_ZERO, _SPACE, _EVERYTHING = constant(0), constant(" "), constant(2**32)
CLOCK_ADVICE = "would make a score depend on the day of its replay: use as_of, period_start or period_end"


def call(name: str, args: Sequence[Node], scope: Scope) -> Node:
    name = name.lower()
    if name in ("now", "today", "getdate", "current_date", "current_timestamp"):
        raise ExpressionError(f"{name}() {CLOCK_ADVICE}")
    if name in ("count", "sum", "avg", "min", "max"):
        raise ExpressionError(f"{name}() spans records: set the indicator's `aggregate`, or use least() or greatest()")
    if name not in _FUNCTIONS:
        raise ExpressionError(f"there is no function '{name}'{did_you_mean(name, [*_FUNCTIONS, *past.FORMS])}")
    form = signature(_FUNCTIONS[name])
    try:
        form.bind(scope, *args)
    except TypeError:
        takes = [p.name if p.default is p.empty else f"[{p.name}]" for p in list(form.parameters.values())[1:]]
        raise ExpressionError(f"the form is {name}({', '.join(takes)})") from None
    return _FUNCTIONS[name](scope, *args)


def cast(node: Node, target: Type, scope: Scope) -> Node:
    if build.is_null_constant(node):
        return Constant(None, target)
    if isinstance(node, Constant) and isinstance(node.value, str):
        if target == "date":
            return constant(literals.read_moment(node.value).date())
        if target == "datetime":
            return literals.instant(literals.read_moment(node.value), scope.timezone)
        node = literals.read_as(node.value, target, scope)
    if node.type == target and not (target == "text" and isinstance(node, Field)):
        return node
    if node.type in TIMES and target in TIMES:
        return times.day_of(node, scope) if target == "date" else coerce(node, target, scope)
    if node.type in NUMBERS and target in NUMBERS[NUMBERS.index(node.type) :]:
        return coerce(node, target)
    if (node.type, target) == ("text", "datetime"):
        return Call("read_datetime", (node, constant(scope.table_timezone)), target)
    if (node.type, target) == ("datetime", "text"):
        node = Call("utc_to_local", (node, constant(scope.timezone)), "datetime")
    plain = {"text", "boolean", *NUMBERS}
    if {node.type, target} <= plain or ("text" in (node.type, target) and "duration" not in (node.type, target)):
        return Call("cast", (node,), target)
    raise ExpressionError(f"{build.describe(node)} cannot be cast to {target}")


def text(node: Node, scope: Scope) -> Node:
    return node if node.type == "text" else cast(node, "text", scope)


def _fixed_text(node: Node, what: str) -> str:
    if isinstance(node, Constant) and isinstance(node.value, str):
        return node.value
    raise ExpressionError(f"{what} must be a text in single quotes")


def _fixed_integer(node: Node, what: str, low: int, high: int) -> int:
    if isinstance(node, Constant) and node.type == "integer" and isinstance(node.value, int):  # noqa: SIM102
        if low <= node.value <= high:
            return node.value
    raise ExpressionError(f"{what} must be a whole number from {low} to {high}")


def _pattern(node: Node) -> Constant:
    pattern = _fixed_text(node, "a pattern")
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError as error:
        reason = next((line for line in str(error).splitlines() if line.startswith("error: ")), "error: too large")
        raise ExpressionError(f"the pattern cannot be used: {reason.removeprefix('error: ')}") from None
    return constant(pattern)


def like(scope: Scope, value: Node, pattern: Node, escape: str = "", *, ignore_case: bool = False) -> Node:
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", _fixed_text(pattern, "a pattern"), re.DOTALL)
    regex = "".join({"%": ".*", "_": "."}.get(piece) or pl.escape_regex(piece[-1]) for piece in pieces)
    return _matches(scope, value, constant(f"(?s{'i' * ignore_case})^{regex}$"))


def _matches(scope: Scope, value: Node, pattern: Node) -> Node:
    return Call("matches", (text(value, scope), _pattern(pattern)), "boolean")


def _regexp_extract(scope: Scope, value: Node, pattern: Node, group: Node = _ZERO) -> Node:
    _fixed_integer(group, "the group", 0, 99)
    return Call("regexp_extract", (text(value, scope), _pattern(pattern), group), "text")


def _trim(side: str) -> Callable[..., Node]:
    def trim(scope: Scope, value: Node, characters: Node = _SPACE) -> Node:
        _fixed_text(characters, "what is trimmed")
        return Call("trim", (text(value, scope), characters, constant(side)), "text")

    return trim


def _substring(scope: Scope, value: Node, start: Node, length: Node = _EVERYTHING) -> Node:
    return Call("substring", (text(value, scope), coerce(start, "integer"), coerce(length, "integer")), "text")


def _right(scope: Scope, value: Node, length: Node) -> Node:
    _fixed_integer(length, "the length", 0, 1_000_000)
    return Call("right", (text(value, scope), length), "text")


def _replace(scope: Scope, value: Node, old: Node, new: Node) -> Node:
    for part in (old, new):
        _fixed_text(part, "what is replaced, and its replacement,")
    return Call("replace", (text(value, scope), old, new), "text")


def _split_part(scope: Scope, value: Node, separator: Node, position: Node) -> Node:
    if not _fixed_text(separator, "the separator") or not _fixed_integer(position, "the position", -1000, 1000):
        raise ExpressionError("the separator cannot be empty, and positions count from 1, or back from -1")
    return Call("split_part", (text(value, scope), separator, position), "text")


def _concat(scope: Scope, first: Node, *others: Node) -> Node:
    parts = (build.choose("coalesce", (text(part, scope), constant(""))) for part in (first, *others))
    return Call("concat", tuple(parts), "text")


def _length(scope: Scope, value: Node) -> Node:
    if value.type == "list":
        return Call("list_length", (value,), "integer")
    return Call("length", (text(value, scope),), "integer")


def member(scope: Scope, items: Node, item: Node) -> Node:
    return Call("list_contains", (coerce(items, "list"), text(item, scope)), "boolean")


def _text_test(op: str) -> Callable[..., Node]:
    def test(scope: Scope, value: Node, part: Node) -> Node:
        if op == "contains" and value.type == "list":
            return member(scope, value, part)
        return Call(op, (text(value, scope), text(part, scope)), "boolean")

    return test


def _abs(scope: Scope, value: Node) -> Node:
    value = value if value.type == "duration" else build.number(value)
    return Call("abs", (value,), value.type)


def _round(scope: Scope, value: Node, places: Node = _ZERO) -> Node:
    value = build.number(value)
    if (digits := _fixed_integer(places, "the number of places", -10, 10)) >= 0:
        return Call("round", (value, places), value.type)
    scaled = arithmetic("*", value, literals.read_number(f"1e{digits}"))
    return cast(arithmetic("*", _round(scope, scaled), constant(10**-digits)), value.type, scope)


def _whole(op: str, value: Node) -> Node:
    value = build.number(value)
    return value if value.type == "integer" else Call(op, (value,), value.type)


def _power(scope: Scope, base: Node, exponent: Node) -> Node:
    return Call("power", (coerce(base, "float"), coerce(exponent, "float")), "float")


def _previous(scope: Scope, field: Node) -> Node:
    if not isinstance(field, Field) or field.name.startswith("::"):
        raise ExpressionError("previous() takes the name of a field")
    return scope.previous("previous()", field)


def _script(scope: Scope, name: Node) -> Node:
    called = _fixed_text(name, "a script's name")
    if scope.scripts is None:
        raise ExpressionError("script() cannot be called here")
    if called not in scope.scripts:
        raise ExpressionError(f"there is no script '{called}'{did_you_mean(called, scope.scripts)}")
    script = scope.scripts[called]
    reads: list[Node] = [scope.resolve(tuple(field.split("."))) for field in script.fields]
    if script.reads_period:
        reads += Bound("period_start"), Bound("period_end")
    return Call("script", (name, *reads), script.type)


def _in_units(name: str, unit: int) -> dict[str, Callable[..., Node]]:
    functions: dict[str, Callable[..., Node]] = {
        name: lambda scope, duration: build.ratio(build.micros(coerce(duration, "duration")), constant(unit)),
        f"{name}_between": lambda scope, start, end: times.elapsed(start, end, unit, scope),
    }
    if unit < DAY:
        functions[f"business_{name}_between"] = lambda scope, start, end, calendar: times.business_time(
            start, end, calendar, scope, unit
        )
    return functions


def _part(part: str) -> Callable[..., Node]:
    return lambda scope, time: times.extract(part, time, scope)


def _choice(op: str) -> Callable[..., Node]:
    return lambda scope, first, *others: build.choose(op, (first, *others), scope)


_FUNCTIONS: dict[str, Callable[..., Node]] = {
    **dict.fromkeys(
        ("if", "iif"), lambda scope, condition, then, otherwise=NULL: build.case([(condition, then)], otherwise, scope)
    ),
    **dict.fromkeys(("coalesce", "ifnull", "nvl"), _choice("coalesce")),
    "least": _choice("least"),
    "greatest": _choice("greatest"),
    "nullif": lambda scope, value, other: build.case([(build.compare("=", value, other, scope), NULL)], value),
    "abs": _abs,
    "round": _round,
    "floor": lambda scope, value: _whole("floor", value),
    **dict.fromkeys(("ceil", "ceiling"), lambda scope, value: _whole("ceil", value)),
    "mod": lambda scope, value, divisor: arithmetic("%", value, divisor),
    **dict.fromkeys(("power", "pow"), _power),
    "sqrt": lambda scope, value: _power(scope, value, constant(0.5)),
    "lower": lambda scope, value: Call("lower", (text(value, scope),), "text"),
    "upper": lambda scope, value: Call("upper", (text(value, scope),), "text"),
    "trim": _trim("both"),
    "ltrim": _trim("leading"),
    "rtrim": _trim("trailing"),
    **dict.fromkeys(("length", "len", "char_length"), _length),
    **dict.fromkeys(("substring", "substr"), _substring),
    "left": lambda scope, value, length: _substring(scope, value, constant(1), length),
    "right": _right,
    "concat": _concat,
    "replace": _replace,
    "split_part": _split_part,
    **{op: _text_test(op) for op in ("contains", "starts_with", "ends_with")},
    **dict.fromkeys(("regexp_like", "regexp_matches", "regexp_match"), _matches),
    "regexp_extract": _regexp_extract,
    **dict.fromkeys(("list_contains", "array_contains"), member),
    **dict.fromkeys(
        ("cardinality", "array_length", "list_length"), lambda scope, items: _length(scope, coerce(items, "list"))
    ),
    "date": lambda scope, time: cast(time, "date", scope),
    "date_trunc": lambda scope, unit, time: times.truncate(_fixed_text(unit, "the unit"), time, scope),
    "date_part": lambda scope, part, time: times.extract(_fixed_text(part, "the part"), time, scope),
    **{part: _part(part) for part in ("year", "quarter", "month", "week", "day", "hour", "minute", "second")},
    **{name: function for word, unit in _UNITS.items() for name, function in _in_units(word, unit).items()},
    "previous": _previous,
    "script": _script,
}
