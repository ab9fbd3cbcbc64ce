"""Builds the trees for days, weeks and months in the definitions' zone, and for the time between two instants."""

from collections.abc import Callable

from scorestream.clock import DAY, HOUR
from scorestream.model.expressions import build
from scorestream.model.expressions.build import arithmetic, coerce, constant
from scorestream.model.expressions.literals import ELAPSED, Interval, unit_named
from scorestream.model.expressions.scope import ExpressionError, Scope
from scorestream.model.expressions.tree import Call, Constant, Node
from scorestream.suggest import did_you_mean

PARTS = ("year", "isoyear", "quarter", "month", "week", "day", "doy", "dow", "isodow", "hour", "minute", "second")
_PART_NAMES = {"dayofweek": "dow", "dayofyear": "doy", "dayofmonth": "day"}


def _time(node: Node, scope: Scope) -> Node:
    return node if node.type == "date" else coerce(node, "datetime", scope)


def _in_zone(op: str, moment: Node, scope: Scope) -> Node:
    return moment if scope.timezone == "UTC" else Call(op, (moment, constant(scope.timezone)), "datetime")


def day_of(node: Node, scope: Scope) -> Node:
    """The date that names the daily period in which a time falls."""
    node = _time(node, scope)
    return node if node.type == "date" else Call("day_of", (node, *build.day_settings(scope)), "date")


def shift(node: Node, by: Interval, scope: Scope, count: Node | None = None) -> Node:
    """Adds the interval, `count` times if that integer is given.

    Months and days keep the time on the wall clock. A date stays a date unless elapsed time is added.
    """

    def scaled(step: Constant) -> Node:
        return step if count is None else arithmetic("*", step, count)

    def later(moment: Node, length: int) -> Node:
        step = scaled(build.duration(abs(length)))
        return arithmetic("+" if length > 0 else "-", moment, step, scope) if length else moment

    def months_later(wall: Node) -> Node:
        return Call("add_months", (wall, scaled(constant(by.months))), wall.type) if by.months else wall

    node = _time(node, scope)
    if node.type == "date":
        node = arithmetic("+", months_later(node), scaled(constant(by.days))) if by.days else months_later(node)
    elif by.months or by.days:
        wall = months_later(_in_zone("utc_to_local", node, scope))
        node = _in_zone("local_to_utc", later(wall, by.days * DAY), scope)
    return later(node, by.micros)


def truncate(unit: str, node: Node, scope: Scope) -> Node:
    """The start of the unit that holds a time; a date for a date. Days start as daily periods do."""
    fiscal = unit.lower().startswith("fiscal_")
    unit = unit_named(unit.lower().removeprefix("fiscal_"))
    node = _time(node, scope)
    if unit in ELAPSED:
        moment = coerce(node, "datetime", scope)
        return Call("floor_time", (moment, constant(scope.timezone), build.duration(ELAPSED[unit])), "datetime")
    day = day_of(node, scope)
    if unit == "week":
        day = Call("week_start", (day, constant(scope.week_starts_on)), "date")
    elif unit != "day":
        length = {"month": 1, "quarter": 3, "year": 12}[unit]
        day = Call(
            "month_start", (day, constant(length), constant(scope.fiscal_year_starts_in if fiscal else 1)), "date"
        )
    return coerce(day, node.type, scope)


def extract(part: str, node: Node, scope: Scope) -> Node:
    """A part of a time as the wall clock shows it, or with `epoch` the seconds of a time or a duration."""
    part = _PART_NAMES.get(part.lower(), part.lower())
    if part == "epoch":
        length = node if node.type == "duration" else coerce(node, "datetime", scope)
        return build.ratio(build.micros(length), constant(ELAPSED["second"]))
    if part not in PARTS and (part := part.removesuffix("s")) not in PARTS:
        raise ExpressionError(f"'{part}' is not a part of a time{did_you_mean(part, [*PARTS, 'epoch'])}")
    if node.type == "duration":
        raise ExpressionError("a duration has no parts: use hours(), days() and the like for its whole length")
    node = _time(node, scope)
    wall = node if node.type == "date" else _in_zone("utc_to_local", node, scope)
    return Call("extract", (wall, constant(part)), "integer")


def elapsed(start: Node, end: Node, unit: int, scope: Scope) -> Node:
    """From start to end in units of so many microseconds, with fractions. Between two dates every day has 24 hours."""
    if start.type == end.type == "date":
        return build.ratio(arithmetic("*", arithmetic("-", end, start), constant(DAY)), constant(unit))
    start, end = (build.micros(coerce(node, "datetime", scope)) for node in (start, end))
    return build.ratio(arithmetic("-", end, start), constant(unit))


def business_time(start: Node, end: Node, calendar: Node, scope: Scope, unit: int = HOUR) -> Node:
    """Open time from start to end."""

    def measured(name: str) -> Node:
        chosen = Constant(scope.calendars[name], "text")
        first, last = (Call("open_micros", (coerce(at, "datetime", scope), chosen), "integer") for at in (start, end))
        return build.ratio(arithmetic("-", last, first), constant(unit))

    return for_each_calendar(calendar, scope, measured)


def for_each_calendar(calendar: Node, scope: Scope, measured: Callable[[str], Node]) -> Node:
    """What is `measured` by the calendar whose name `calendar` gives. A record that names none has no value."""
    if isinstance(calendar, Call) and calendar.op == "case":
        values = [for_each_calendar(name, scope, measured) for name in (*calendar.args[1::2], calendar.args[-1])]
        return build.case(list(zip(calendar.args[:-1:2], values[:-1], strict=True)), values[-1])
    calendar = coerce(calendar, "text")
    if not isinstance(calendar, Constant):
        if not scope.calendars:
            raise ExpressionError("no calendar is defined: add one under `calendars`")
        names = [constant(name) for name in sorted(scope.calendars)]
        return for_each_calendar(build.case([(build.compare("=", calendar, n), n) for n in names]), scope, measured)
    if calendar.value is None:
        return Constant(None, "float")
    name = str(calendar.value)
    if name not in scope.calendars:
        raise ExpressionError(f"there is no calendar '{name}'{did_you_mean(name, scope.calendars)}")
    return measured(name)
