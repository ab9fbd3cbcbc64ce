"""The present period's scores against the database's own GROUP BY."""

import json


def scores(command, indicator, *breakdowns):
    """By elements. `command` runs `scorestream` with the given arguments, and returns its output."""
    by = [word for name in breakdowns for word in ("--by", name)]
    rows = json.loads(command("scores", indicator, *by, "--from", "now", "--to", "now", "--format", "json"))
    return {tuple(_text(row["elements"].get(name)) for name in breakdowns): row["value"] for row in rows}


def groups(rows):
    """The same, from rows that have the elements and then the value."""
    return {tuple(map(_text, elements)): float(value) for *elements, value in rows}


def _text(element):
    return None if element is None else str(element)
