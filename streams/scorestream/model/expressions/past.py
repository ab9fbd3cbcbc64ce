"""Builds the trees for the history functions, which look at all of a record's versions so far."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from scorestream.clock import HOUR
from scorestream.model.expressions import build, times
from scorestream.model.expressions.scope import ExpressionError, Scope
from scorestream.model.expressions.tree import (
    CHANGED_AT,
    PREVIOUS_CHANGED_AT,
    Bound,
    Call,
    Constant,
    Field,
    Node,
    Past,
    Rollup,
    Type,
    walk,
)

FORMS = {
    "hours_while": ("condition", "[calendar]"),
    "first_time": ("condition",),
    "last_time": ("condition",),
    "times_changed": ("field",),
}


def call(name: str, args: Sequence[Node], first_as_written: str, scope: Scope) -> Node:
    if not scope.has_versions:
        raise ExpressionError(f"{name}() needs a record's versions, and a row has none")
    if not 0 < len(args) <= len(FORMS[name]):
        raise ExpressionError(f"the form is {name}({', '.join(FORMS[name])})")
    subject = args[0] if name == "times_changed" else build.coerce(args[0], "boolean", scope)
    _check(name, subject)
    written = f"{name}({first_as_written})"
    if name != "hours_while":
        return _past(name, "integer" if name == "times_changed" else "datetime", subject, None, written)

    def by_calendar(calendar: str) -> Node:
        chosen, text = Constant(scope.calendars[calendar], "text"), f"{name}({first_as_written}, '{calendar}')"
        return as_written(_past(name, "integer", subject, chosen, text), bool(scope.changes_of))

    if len(args) > 1:
        return times.for_each_calendar(args[1], scope, by_calendar)
    return as_written(_past(name, "integer", subject, None, written), bool(scope.changes_of))


def as_written(field: Field, of_events: bool = False) -> Node:
    """What users mean by the field's `label`. That is the field itself, unless it is a part of `hours_while`.

    While a stay runs, its two parts keep their values and only the clock moves, so it is linear in the period, as an
    age is.
    """
    if not isinstance(field, Past) or field.function not in ("hours_while", "running"):
        return field
    base, running = (
        _past(function, kind, field.subject, field.calendar, field.written)
        for function, kind in _PARTS_OF_HOURS.items()
    )
    now = clock(Field(CHANGED_AT, "datetime") if of_events else Bound("as_of"), field.calendar)
    total = build.arithmetic("+", base, build.case([(running, now)], build.constant(0)))
    return build.ratio(total, build.constant(HOUR))


def clock(moment: Node, calendar: Constant | None) -> Node:
    """Microseconds since a fixed origin: all of them, or the calendar's open ones."""
    return Call("open_micros", (moment, calendar), "integer") if calendar else build.micros(moment)


_PARTS_OF_HOURS: dict[str, Type] = {"hours_while": "integer", "running": "boolean"}


def _past(function: str, kind: Type, subject: Node, calendar: Constant | None, written: str) -> Past:
    found = Past("", kind, function=function, subject=subject, calendar=calendar, written=written)
    return replace(found, name=f"::{function}::{hashlib.sha256(repr(found).encode()).hexdigest()[:16]}")


def _check(name: str, subject: Node) -> None:
    """Each version is judged once, by what it holds itself."""
    parts = list(walk(subject))
    if any(isinstance(part, Past) and part.function == "running" for part in parts):
        raise ExpressionError(f"{name}() cannot hold hours_while(), which grows between versions")
    for part in parts:
        if isinstance(part, Bound):
            what: str = part.name
        elif isinstance(part, Call) and part.op == "script":
            what = "a script"
        elif isinstance(part, Field) and (part.previous or part.name in (CHANGED_AT, PREVIOUS_CHANGED_AT)):
            what = "previous()" if part.previous else part.label
        elif isinstance(part, Field) and part.via:
            what = f"'{part.label}', which is another record's"
        elif isinstance(part, Rollup):
            what = f"the rollup '{part.label}'"
        else:
            continue
        raise ExpressionError(f"{name}() judges each version by its own fields, so it cannot read {what}")
    if not any(isinstance(part, Field) for part in parts):
        raise ExpressionError(f"{name}() reads no field; a field's name goes without single quotes")
