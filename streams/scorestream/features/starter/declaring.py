"""Declares an envelope for messages of no known kind that plainly have one: an operation beside a nested record."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from scorestream.connectors.formats.nested import value_at
from scorestream.features.starter.envelopes import Change, Row
from scorestream.features.starter.names import named, squeezed

_OPERATIONS = ("op|operation|action|verb|eventtype|eventname|changetype", "event|kind|type")
_TIMES = "(event|change|occurred)?(at|time|timestamp|ts)"
_WRITES = re.compile(r"(?i)creat|insert|add|updat|upsert|modif|chang|^[ciu]$")
_DELETES = re.compile(r"(?i)(^|[\W_])(delet(e|ed|ion)|removed?|destroy(ed)?)$|(?-i:[a-z](Deleted|Removed))$|^d$")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_OLD = ("old", "before", "previous")


def declare(changes: list[Change]) -> tuple[dict[str, Any], list[Change]] | None:
    """The envelope's keys, and the changes with their own rows."""
    bodies = [change.rows[0] for change in changes]
    places = Counter(path for body in bodies for path, value in _members(body) if _is_record(path, value))
    row = next((path for path, count in places.most_common(1) if count > len(bodies) / 2), None)
    if row is None:
        return None
    first = next(body for body in bodies if value_at(body, row))
    outside = [path for path, value in _members(first) if isinstance(value, str) and not path.startswith(f"{row}.")]
    for operation in named(_OPERATIONS, outside):
        words = [str(value_at(body, operation)) for body in bodies]
        # A record of its own may have a type too, and a nested owner. Its other fields give it away.
        if sum(bool(_WRITES.search(word) or _DELETES.search(word)) for word in words) <= len(words) / 2:
            continue
        if len(outside) > 8 or named(["(created|updated)(at|on)?|state|status"], outside):
            return None
        times = [path for path in named([_TIMES], outside) if _ISO.match(str(value_at(first, path)))]
        deletes = sorted({word for word in words if _DELETES.search(word)})
        kept = [
            replace(change, rows=[record], nest=f"{row}.")
            for change, word in zip(changes, words, strict=True)
            if isinstance(record := value_at(change.rows[0], row), dict) and word not in deletes
        ]
        return {"row": row, "operation": operation, "time": times[:1], "deletes": deletes}, kept
    return None


def _members(body: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in body.items():
        yield prefix + name, value
        if isinstance(value, dict) and not prefix:
            yield from _members(value, f"{name}.")


def _is_record(path: str, value: Any) -> bool:
    if (
        not isinstance(value, dict)
        or len(value) < 2
        or squeezed(path) in (*_OLD, "event", "meta", "metadata", "source")
    ):
        return False
    return any(name.lower() in ("id", "key", "uuid", "sys_id", "number") for name in value)
