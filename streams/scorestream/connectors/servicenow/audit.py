"""A record's earlier versions, made by undoing its rows of `sys_audit` one update at a time."""

from collections.abc import Callable, Iterable
from itertools import groupby

from scorestream.connectors.servicenow.client import Row

UPDATES = "sys_mod_count"
AUDIT_FIELDS = ("fieldname", "oldvalue", "newvalue", "record_checkpoint", "sys_created_on")

_JOURNAL = "JOURNAL FIELD ADDITION"  # the old value of a comment or work note, which no row holds
_BOOLEANS = {"0": "false", "1": "true"}

Derived = Callable[[str, str], Row]  # for a field and a value of it, its label and its dot-walked fields


def updates_of(row: Row, field: str = UPDATES) -> int | None:
    text = str(row.get(field))
    return int(text) if text.isdecimal() else None


def earlier_versions(row: Row, audit: Iterable[Row], known: int | None, derived: Derived) -> list[Row]:
    """The oldest first, from after the update numbered `known`. A field that is not audited keeps its later value."""
    latest = updates_of(row) or 0
    numbered = ((updates_of(entry, "record_checkpoint"), entry) for entry in audit)
    entries = [(number, entry) for number, entry in numbered if number is not None and number <= latest]
    entries.sort(key=lambda pair: (pair[0], pair[1]["sys_created_on"]), reverse=True)
    state, found = dict(row), []

    def take(entry: Row, side: str) -> None:
        name, value = entry["fieldname"], entry[side] or ""
        if name in state and entry["oldvalue"] != _JOURNAL:
            value = _BOOLEANS.get(value, value) if row[name] in _BOOLEANS.values() else value
            if value != state[name]:
                for stale in [other for other in state if other.startswith(f"{name}.")]:
                    del state[stale]
                state.update(derived(name, value) | {name: value})

    def keep(number: int, time: str) -> None:
        # An audit row may be stamped a second after the update that it belongs to.
        state.update({UPDATES: str(number), "sys_updated_on": min(time, state["sys_updated_on"])})
        found.append(dict(state))

    for number, group in groupby(entries, key=lambda pair: pair[0]):
        update = [entry for _, entry in group]
        if known is not None and number <= known:
            break
        if number < latest:
            for entry in reversed(update):
                take(entry, "newvalue")
            keep(number, update[-1]["sys_created_on"])
        for entry in update:
            take(entry, "oldvalue")
    # Where inserts are audited, the update numbered 0 was the first version.
    if known is None and entries and entries[-1][0] and row.get("sys_created_on"):
        keep(0, row["sys_created_on"])
    return found[::-1]
