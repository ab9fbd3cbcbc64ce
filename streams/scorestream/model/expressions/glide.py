"""Gives the times that `javascript:gs.…` helpers in an encoded query stand for. "Today" is the period being scored."""

import re
from datetime import datetime, timedelta

from scorestream.model.expressions import build, literals, times
from scorestream.model.expressions.scope import ExpressionError, Scope
from scorestream.model.expressions.tree import Bound, Call, Constant, Node
from scorestream.suggest import did_you_mean

_START, _END, AS_OF = Bound("period_start"), Bound("period_end"), Bound("as_of")
_TICK = build.duration(1)

_CALL = re.compile(r"javascript:\s*gs\.(\w+)\(([^()]*)\)\s*;?")
_UNIT = "(Minute|Hour|Day|Week|Month|Quarter|Year)"
_NEARBY = re.compile(rf"(beginningOf|endOf)(This|Current|Last|Next)(\d{{0,5}}){_UNIT}s?", re.ASCII)
_AGO = re.compile(rf"{_UNIT.lower()}sAgo(Start|End)?")
_DAY_NAMES = {"Today": "ThisDay", "Yesterday": "LastDay", "Tomorrow": "NextDay"}
_EXAMPLES = (
    *(
        f"{edge}Of{name}"
        for edge in ("beginning", "end")
        for name in (*_DAY_NAMES, "ThisWeek", "ThisMonth", "LastYear")
    ),
    *("daysAgo", "daysAgoStart", "daysAgoEnd", "hoursAgo", "monthsAgo", "dateGenerate", "nowDateTime"),
)


def is_script(value: str) -> bool:
    return value.lstrip().lower().startswith("javascript:")


def read_call(value: str) -> tuple[str, list[str]]:
    """A helper's name and its arguments, without their quotes."""
    call = _CALL.fullmatch(value.strip())
    if not call:
        raise ExpressionError("it runs JavaScript on the instance: put the value itself in its place")
    return call[1], [argument.strip(" '\"") for argument in call[2].split(",") if argument.strip()]


def helper(value: str, scope: Scope, *, as_date: bool) -> Node:
    """With `as_date`, for comparison with a date field, a written date is that day whatever its time."""
    name, args = read_call(value)
    spelled = re.sub("Today|Yesterday|Tomorrow", lambda day: _DAY_NAMES[day[0]], name)
    if (nearby := _NEARBY.fullmatch(spelled)) and not args:
        edge, which, count, unit = nearby.groups()
        ahead = {"Last": -1, "Next": 1}.get(which, 0)
        # "Last 7 days" runs from the start of the seventh day back to the end of today.
        first, last = sorted((0, ahead * int(count))) if count else (ahead, ahead)
        return _start(unit.lower(), first, scope) if edge == "beginningOf" else _end(unit.lower(), last, scope)
    if (ago := _AGO.fullmatch(name)) and len(args) == 1:
        unit, edge = ago.groups()
        ahead = -whole_number(args[0])
        if edge is None:
            return times.shift(AS_OF, literals.interval_of(ahead, unit), scope)
        return _start(unit, ahead, scope) if edge == "Start" else _end(unit, ahead, scope)
    match name, args:
        case "nowDateTime" | "nowNoTZ", []:
            return AS_OF
        case "now", []:
            return times.truncate("day", just_before(AS_OF), scope)
        case "dateGenerate", [day, time]:
            return _written(day, time, scope, as_date)
        case "getDurationDate", [length]:
            return literals.read_interval(re.sub(r"^(\d+) ", r"\1 days ", length)).elapsed()
    if name.startswith(("getUser", "user", "hasRole", "getProperty")):
        raise ExpressionError(f"gs.{name}() depends on the instance or its user: put the value itself in its place")
    if nearby or ago or name in _EXAMPLES:
        raise ExpressionError(f"gs.{name}() does not take these arguments")
    raise ExpressionError(f"gs.{name}() is not a known date helper{did_you_mean(name, _EXAMPLES)}")


def whole_number(text: str) -> int:
    if not re.fullmatch(r"-?\d{1,9}", text.strip(), re.ASCII):
        raise ExpressionError(f"'{text}' is not a whole number of up to nine digits")
    return int(text)


def just_before(moment: Node) -> Node:
    return build.arithmetic("-", moment, _TICK)


def compare(op: str, value: Node, other: Node, scope: Scope) -> Node:
    """`build.compare`, but against the last moment of an interval it compares with the next one's first."""
    if op in ("<=", ">") and isinstance(other, Call) and other.op == "-" and other.args[1] == _TICK:
        op, other = "<" if op == "<=" else ">=", other.args[0]
    return build.compare(op, value, other, scope)


def _start(unit: str, ahead: int, scope: Scope) -> Node:
    """The first instant of the unit that lies so many after the current one."""
    if unit in literals.ELAPSED:
        current = times.truncate(unit, just_before(AS_OF), scope)
        return times.shift(current, literals.interval_of(ahead, unit), scope)
    if unit == "day" and ahead in (0, 1):
        return _END if ahead else _START
    # Days ahead count from the period's end and days ago from its start, so the period itself is day 0.
    anchor, ahead = (_END, ahead - 1) if unit == "day" and ahead > 0 else (_START, ahead)
    current = times.truncate(unit, times.day_of(anchor, scope), scope)
    return build.coerce(times.shift(current, literals.interval_of(ahead, unit), scope), "datetime", scope)


def _end(unit: str, ahead: int, scope: Scope) -> Node:
    return just_before(_start(unit, ahead + 1, scope))


def _written(day: str, time: str, scope: Scope, as_date: bool) -> Node:
    date = build.constant(literals.read_moment(day).date())
    if as_date:
        return date
    if time == "start":
        return build.coerce(date, "datetime", scope)
    if time == "end":
        return just_before(build.coerce(build.arithmetic("+", date, build.constant(1)), "datetime", scope))
    return literals.instant(literals.read_moment(f"{day} {time}"), scope.timezone)


def stored_duration(value: str) -> Constant:
    """ServiceNow writes a duration as the time that long after 1970-01-01."""
    length: timedelta = literals.read_moment(value).replace(tzinfo=None) - datetime(1970, 1, 1)
    return build.constant(length)
