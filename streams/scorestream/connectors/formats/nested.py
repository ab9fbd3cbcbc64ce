"""Follows a dotted path through a parsed message: through objects, arrays, and JSON that is held as text."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from scorestream.connectors.formats import toast
from scorestream.connectors.formats.documents import Documents
from scorestream.connectors.formats.field_names import member_pattern
from scorestream.connectors.formats.jsontext import loads_exactly
from scorestream.connectors.formats.values.fields import unknown

_BROKEN = unknown("lies in text that starts like JSON but is not valid")


def held(value: Any) -> Any:
    """The object or array that a text holds. Any other value is given back."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return loads_exactly(value)
        except (ValueError, RecursionError):
            pass
    return value


def value_at(value: Any, path: str) -> Any:
    """None if there is none. Through an array it is a list of the elements' values, unless a number picks one."""
    if not path:
        return value
    value = held(value)
    if isinstance(value, dict):
        if "." not in path:
            return value.get(path)
        return next((value_at(value[name], rest) for name, rest in _splits(path) if name in value), None)
    if not isinstance(value, list):
        return _BROKEN if isinstance(value, str) and value.lstrip().startswith(('{"', '[{"')) else None
    number, _, rest = path.partition(".")
    if number.isdecimal():
        return value_at(value[int(number)], rest) if int(number) < len(value) else None
    found = (value_at(element, path) for element in value)
    values = [one for some in found for one in (some if isinstance(some, list) else [some]) if one is not None]
    return _BROKEN if _BROKEN in values else values or None


def rows_in(message: Any, nests: Collection[str]) -> list[dict[str, Any]]:
    """The rows in the first of the nests that has any. A message that has none of the nests is a row itself."""
    if not isinstance(message, dict):
        return []
    if not any(nest.partition(".")[0] in message for nest in nests):
        return [message]
    try:
        nested: Any = next(filter(None, (value_at(message, nest) for nest in nests)), [])
    except RecursionError:
        return []
    return [row for row in (nested if isinstance(nested, list) else [nested]) if isinstance(row, dict)]


def parents_of(path: str) -> list[str]:
    """`a.b` and `a`, for `a.b.c`."""
    return [name for name, rest in _splits(path) if rest]


def crossing_pattern(paths: Iterable[str]) -> str:
    """Matches a message in which one of the paths may pass or end at an array, or at JSON held as text."""
    starts = (start for path in paths for start in (path, *parents_of(path)))
    names = {name for start in starts for name in (start, start.rpartition(".")[2])}
    return member_pattern(names) + r'\s*(?:\[|"(?:\s|\\[nrt])*[\[{])'


def with_paths_followed(documents: Documents, paths: Collection[str], rows: Collection[str]) -> Documents:
    """Gives each row a member named as the dotted path, wherever that leads through an array or text.

    `rows` are their places. This goes a message at a time, so it is done only for the messages that need it.
    """
    if not paths:
        return documents

    def followed(message: dict[str, Any]) -> list[dict[str, Any]]:
        for row in (message, *(row for place in rows for row in rows_in(message, [place]))):
            values = {path: value_at(row, path) for path in paths if _crosses(row, path)}
            row.update((path, "" if value is None else value) for path, value in values.items())
        return [message]

    return documents.translated(crossing_pattern(parents_of(path)[0] for path in paths), followed)


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """A member's name and the rest of the path. A name may have dots of its own, and the longest comes first."""
    name = path
    while name:
        yield name, path[len(name) + 1 :]
        name = name.rpartition(".")[0]


def _crosses(value: Any, path: str) -> bool:
    if not path:
        return False
    if isinstance(value, dict):
        return next((_crosses(value[name], rest) for name, rest in _splits(path) if name in value), False)
    if isinstance(value, str):
        return value.lstrip().startswith(("{", "[")) and toast.TEXT not in value
    return isinstance(value, list) and toast.TEXT not in value
