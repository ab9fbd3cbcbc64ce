"""Tells a saved page of an API from a record, and finds the page's array of records."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from scorestream.connectors.files.opening import FileError

Route = tuple[str, ...]

_DEEPEST = 5
_SERVICENOW = ("result", "records")  # these hold the records whatever is in them
_ENVELOPES = {"payload", "op", "op_type", "isDdl", "iodebeziumop"}  # the table may name the wrong one
_PAGING = re.compile(
    r"(?i)total|count|pag(?:e|ing|ination)|next|prev|limit|offset|skip|start|max|size|cursor|more|last|link|meta|token"
    r"|odata|^(?:expand|ok|success|status|code|message|errors?|warnings?|object|kind|etag|url|self|done|took)$"
)


class Pages:
    """Each of `marks` is a set of members that only a record or a message has, such as the key's fields."""

    def __init__(self, fields: Collection[str], marks: Collection[Collection[str]] = ()) -> None:
        self._tops = {field.partition(".")[0] for field in fields} | {*fields}
        self._count = len({field.partition(".")[0] for field in fields})
        self._marks = [*marks, *([name] for name in _ENVELOPES)]

    def route(self, members: Mapping[str, Any]) -> Route | None:
        """The way to the records, or None if the object is one itself."""
        for name in _SERVICENOW:
            if isinstance(members.get(name), list) and self._holds_only_records(members):
                return (name,)
        arrays = dict(self._arrays(members, ()))
        own = self._fit(members)
        fits = {route: self._fit(items[0]) for route, items in arrays.items() if items and self._is_record(items[0])}
        best = [route for route, fit in fits.items() if fit == max(fits.values()) and (fit > own or not own)]
        if len(best) > 1:
            names = " and ".join(repr(".".join(route)) for route in best)
            raise FileError(f"the arrays {names} fit the table alike; save the one that counts as its own file")
        if best:
            return best[0]
        # Nothing has the key, as in an empty page or when the table is not defined yet.
        routes = [route for route in arrays if not _PAGING.search(route[-1])] or [*arrays]
        if len(routes) == 1 and not own and _has_only_paging_beside(members, routes[0]):
            return routes[0]
        alone = [name for name in _SERVICENOW if members.keys() == {name} and isinstance(members[name], dict)]
        return (*alone,) if alone and not own else None

    def is_evident(self, members: Mapping[str, Any], name: str, first: Any) -> bool:
        """Whether a long array is the records, judged by the members before it and its first item."""
        if name in _SERVICENOW and self._holds_only_records({**members, name: []}):
            return True
        if self._is_record(members) or not isinstance(first, dict):
            return False
        if not self._tops:
            return all(map(_PAGING.search, members))
        return self._is_record(first) and 2 * self._fit(first) > self._count

    def _holds_only_records(self, members: Mapping[str, Any]) -> bool:
        return not self._is_record(members) and not self._fit(members)

    def _is_record(self, members: Mapping[str, Any]) -> bool:
        return any(all(name in members or name.partition(".")[0] in members for name in mark) for mark in self._marks)

    def _fit(self, members: Mapping[str, Any]) -> int:
        return len(self._tops.intersection(members))

    def _arrays(self, members: Mapping[str, Any], route: Route) -> Iterator[tuple[Route, list[Any]]]:
        """Those that are empty or of objects, and lie in no record."""
        if self._is_record(members) or len(route) >= _DEEPEST:
            return
        for name, value in members.items():
            if isinstance(value, dict):
                yield from self._arrays(value, (*route, name))
            elif isinstance(value, list) and all(isinstance(item, dict) for item in value[:1]):
                yield (*route, name), value


def _has_only_paging_beside(members: Mapping[str, Any], route: Route) -> bool:
    others = all(_PAGING.search(name) for name in members if name != route[0])
    return others and (len(route) == 1 or _has_only_paging_beside(members[route[0]], route[1:]))
