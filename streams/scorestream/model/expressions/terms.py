"""Builds the condition that one term of an encoded query stands for, from its field, operator and value."""

from scorestream.model.expressions import build, functions, glide, literals, times
from scorestream.model.expressions.build import constant, negate, text_order
from scorestream.model.expressions.scope import ExpressionError, Scope
from scorestream.model.expressions.tree import TRUE, Call, Constant, Field, Node

_ORDER = {"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EE": "="}
_FIELD_ORDER = {"LT_FIELD": "<", "LT_OR_EQUALS_FIELD": "<=", "GT_FIELD": ">", "GT_OR_EQUALS_FIELD": ">="}
_TEXT_TESTS = {"LIKE": "contains", "CONTAINS": "contains", "STARTSWITH": "starts_with", "ENDSWITH": "ends_with"}
_OPPOSITES = {
    "NOT LIKE": "LIKE",
    "DOES NOT CONTAIN": "LIKE",
    "NOT IN": "IN",
    "NOTON": "ON",
    "NSAMEAS": "SAMEAS",
    "ISNOTEMPTY": "ISEMPTY",
}
_WITHOUT_VALUE = ("ISEMPTY", "EMPTYSTRING", "ANYTHING", "VALCHANGES")
_REFUSED = {
    "DYNAMIC": "a dynamic filter is a script on the instance, and often depends on its user: list the values with IN",
    "IN_HIERARCHY": "it needs the instance's hierarchy: list the values with IN",
    "IN_HIERARCHY_DYNAMIC": "it needs the instance's hierarchy and its user: list the values with IN",
    "INSTANCEOF": "it needs the instance's class hierarchy: list the classes with IN",
    "DOESNOTHAVE": "tags are kept on the instance, apart from the record",
    "EXCLUDING": "tags are kept on the instance, apart from the record",
    "MATCH_PAT": "patterns are matched by the instance: use LIKE in `where`",
    "MATCH_RGX": "patterns are matched by the instance: use regexp_like() in `where`",
}
OPERATORS = (
    *("=", "!=", *sorted(build.ORDERINGS), "IN", "BETWEEN", "ON", "SAMEAS", "MORETHAN", "LESSTHAN", "DATEPART"),
    *("CHANGESFROM", "CHANGESTO", *(f"RELATIVE{test}" for test in _ORDER)),
    *(*_FIELD_ORDER, *_TEXT_TESTS, *_OPPOSITES, *_WITHOUT_VALUE, *_REFUSED),
)
TEXT_TESTS = (*_TEXT_TESTS, *(operator for operator, opposite in _OPPOSITES.items() if opposite in _TEXT_TESTS))
ON_TIMES = ("ON", "NOTON", "MORETHAN", "LESSTHAN", "DATEPART", *(f"RELATIVE{test}" for test in _ORDER))
_NAMED_PARTS = {
    "dow": (0, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
    "month": (1, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
}


def condition(name: str, operator: str, value: str, scope: Scope) -> Node:
    if operator in _REFUSED:
        raise ExpressionError(_REFUSED[operator])
    if name == "123TEXTQUERY321":
        raise ExpressionError("a keyword search needs the instance's text index: use LIKE on a field")
    if operator in _OPPOSITES:
        return negate(condition(name, _OPPOSITES[operator], value, scope))
    if operator in _WITHOUT_VALUE and value.strip():
        raise ExpressionError("this operator takes no value")
    if not value and operator not in (*_WITHOUT_VALUE, "=", "!=", "CHANGESFROM", "CHANGESTO"):
        raise ExpressionError("this operator needs a value")
    field = _field(name, scope)
    match operator:
        case "ANYTHING":
            return TRUE
        case "ISEMPTY" | "EMPTYSTRING":
            return _is_empty(field)
        case "=":
            return _equals(field, [value], scope)
        case "!=":
            same = _equals(field, [value], scope)
            return negate(build.is_true(same) if value.lower() == "true" else same)
        case "IN":
            return _equals(field, [option.strip() for option in value.split(",") if option.strip()], scope)
        case "<" | "<=" | ">" | ">=":
            return _compare(operator, field, _operand(field, value, scope), scope)
        case "BETWEEN":
            return _between(field, *_split(value, "low@high"), scope=scope)
        case "ON":
            return _between(_time(field), *_split(value, "label@start@end")[1:], scope=scope)
        case "SAMEAS":
            return _same_as(field, value, scope)
        case "MORETHAN" | "LESSTHAN":
            return _distance(_time(field), operator, value, scope)
        case "DATEPART":
            return _date_part(_time(field), value, scope)
        case "VALCHANGES" | "CHANGESFROM" | "CHANGESTO":
            return _change(field, operator, value, scope)
    if operator in _FIELD_ORDER:
        return _compare(_FIELD_ORDER[operator], field, _field(value, scope), scope)
    if operator in _TEXT_TESTS:
        if glide.is_script(value):
            raise ExpressionError("it runs JavaScript on the instance: put the text itself in its place")
        return Call(_TEXT_TESTS[operator], (_folded(functions.text(field, scope)), constant(value.lower())), "boolean")
    return _relative(_time(field), _ORDER[operator.removeprefix("RELATIVE")], value, scope)


def _field(name: str, scope: Scope) -> Field:
    parts = tuple(name.strip().split("."))
    if not all(part.replace("_", "a").isalnum() for part in parts):
        raise ExpressionError(f"'{name}' is not the name of a field")
    if parts[0] == "sys_tags":
        raise ExpressionError(_REFUSED["EXCLUDING"])
    return scope.resolve(parts)


def _time(field: Field) -> Field:
    if field.type not in build.TIMES:
        raise build.mismatch(field, "datetime")
    return field


def _split(value: str, form: str) -> list[str]:
    parts = value.split("@")
    if len(parts) != form.count("@") + 1:
        raise ExpressionError(f"its value must have the form {form}")
    return parts


def _operand(field: Field, value: str, scope: Scope) -> Node:
    if glide.is_script(value):
        return glide.helper(value, scope, as_date=field.type == "date")
    if field.type == "date":
        return constant(literals.read_moment(value).date())
    if field.type == "datetime" and not literals.DATE.fullmatch(value):
        return literals.instant(literals.read_moment(value), scope.table_timezone)
    if field.type == "duration" and literals.DATE.match(value):
        return glide.stored_duration(value)
    return literals.read_as(value, field.type, scope)


def _folded(node: Node) -> Node:
    if node.type != "text":
        return node
    return constant(str(node.value).lower()) if isinstance(node, Constant) else Call("lower", (node,), "text")


def _compare(op: str, field: Field, other: Node, scope: Scope) -> Node:
    # The instance knows the field's type, and would not order a number or a time as text.
    if op in build.ORDERINGS and (advice := text_order(field, other)):
        raise ExpressionError(advice)
    exact = glide.compare(op, field, other, scope)
    return build.compare(op, _folded(field), _folded(other)) if field.type == "text" else exact


def _between(field: Field, *ends: str, scope: Scope) -> Node:
    if not all(ends):
        raise ExpressionError("it needs both ends")
    low, high = (_operand(field, end, scope) for end in ends)
    return build.all_of(_compare(">=", field, low, scope), _compare("<=", field, high, scope))


def _is_empty(field: Field) -> Node:
    if field.type == "list":
        return negate(build.is_true(build.compare(">", Call("list_length", (field,), "integer"), constant(0))))
    return build.is_null(field)


def _equals(field: Field, values: list[str], scope: Scope) -> Node:
    """Whether the field has one of the values, or for a list, holds one."""
    if not values:
        raise ExpressionError("this operator needs a value")
    options = [_operand(field, value, scope) for value in values if value.lower() not in ("", "null")]
    tests = [_is_empty(field)] if len(options) < len(values) else []
    if field.type == "list":
        items = build.case([(negate(_is_empty(field)), Call("list_lower", (field,), "list"))])
        tests += (functions.member(scope, items, _folded(build.coerce(option, "text"))) for option in options)
    elif all(option.type == "text" for option in options):
        tests.append(build.one_of(_folded(field), [_folded(option) for option in options]))
    else:
        tests.append(build.one_of(field, options, scope))
    return build.any_of(*tests)


def _unit(word: str) -> str:
    return "day" if word == "dayofweek" else literals.unit_named(word)


def _same_as(field: Field, value: str, scope: Scope) -> Node:
    name, _, unit = value.partition("@")
    other = _field(name, scope)
    if not unit:
        return _compare("=", field, other, scope)
    left, right = (times.truncate(_unit(unit), _time(side), scope) for side in (field, other))
    return build.compare("=", left, right, scope)


def _distance(field: Field, operator: str, value: str, scope: Scope) -> Node:
    """The distance counts in whole units, so "more than 1 day" starts at two days."""
    name, unit, direction, count = _split(value, "field@unit@before@number")
    other = _time(_field(name, scope))
    orders = {"before": [(field, other)], "after": [(other, field)]}
    orders["either"] = orders["before or after"] = orders["before"] + orders["after"]
    if direction not in orders:
        raise ExpressionError(f"the direction must be before, after or either, not '{direction}'")
    length = literals.interval_of(glide.whole_number(count) + (operator == "MORETHAN"), _unit(unit))

    def holds(early: Node, late: Node) -> Node:
        reached = build.compare("<=", times.shift(early, length, scope), late, scope)
        if operator == "MORETHAN":
            return reached
        return build.all_of(build.compare("<=", early, late, scope), negate(reached))

    return build.any_of(*(holds(*order) for order in orders[direction]))


def _relative(field: Field, op: str, value: str, scope: Scope) -> Node:
    _, unit, direction, count = _split(value, "@unit@ago@number")
    if direction not in ("ago", "ahead"):
        raise ExpressionError(f"the direction must be ago or ahead, not '{direction}'")
    unit = _unit(unit)
    length = literals.interval_of(glide.whole_number(count) * (-1 if direction == "ago" else 1), unit)
    if op != "=":
        return build.compare(op, field, times.shift(glide.AS_OF, length, scope), scope)
    moment = times.shift(glide.just_before(glide.AS_OF), length, scope)
    return build.compare("=", times.truncate(unit, field, scope), times.truncate(unit, moment, scope), scope)


def _date_part(field: Field, value: str, scope: Scope) -> Node:
    name, args = glide.read_call(_split(value, "label@javascript:gs.datePart(...)")[1])
    if name != "datePart" or len(args) != 3 or args[2] not in _ORDER:
        raise ExpressionError("it needs gs.datePart(part, value, test), where the test is EE, LT, LE, GT or GE")
    part, wanted, test = args
    part = "dow" if part == "dayofweek" else part
    first, names = _NAMED_PARTS.get(part, (0, ()))
    short = wanted[:3].lower()
    if part == "dow" and short not in names:
        raise ExpressionError(f"'{wanted}' is not the name of a day")
    number = first + names.index(short) if short in names else glide.whole_number(wanted)
    return build.compare(_ORDER[test], times.extract(part, field, scope), constant(number))


def _change(field: Field, operator: str, value: str, scope: Scope) -> Node:
    before = scope.previous(operator, field)
    new, old = (functions.text(side, scope) if side.type == "list" else side for side in (field, before))
    changed = negate(build.is_same(new, old))
    if operator == "VALCHANGES":
        return changed
    return build.all_of(changed, _equals(before if operator == "CHANGESFROM" else field, [value], scope))
