"""Removes the fields that a table excludes from a parsed message, wherever its envelope puts them."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from scorestream.connectors.formats import toast
from scorestream.connectors.formats.envelopes import ENVELOPES
from scorestream.connectors.formats.field_names import folded, upstream_names
from scorestream.connectors.formats.jsontext import dumps_exactly, loads_exactly
from scorestream.model.definitions.table import Table

AUDITED_FIELD, AUDITED_VALUES = "fieldname", ("newvalue", "oldvalue")  # of a row of sys_audit

# Rows are looked for in all of these, because the table may name the wrong envelope.
_ROW_MEMBERS = ("before", "after", "data", "old")
_STATEMENTS = ("query", "sql", "__query", "__source_query")  # the SQL that made a change quotes its values
_SAY_NOTHING = (None, "", toast.TEXT)


class ExcludedMembers:
    """A name matches in any case and punctuation, unless it is exactly that of one of the `kept` fields."""

    def __init__(self, table: Table, kept: Iterable[str]) -> None:
        def names(fields: Iterable[str]) -> set[str]:
            return {name for field in fields for name in upstream_names(table.renamed, field)}

        self._envelope, self._audits = ENVELOPES[table.envelope], table.envelope == "sys_audit"
        self._excluded = {_folded_path(name) for name in names(table.exclude)}
        self._kept = names(kept) - names(table.exclude)
        self._keys = [{part for name in names([key]) for part in (name, name.partition(".")[0])} for key in table.key]
        self._read_in_rows = {table.upstream_table_field} if table.upstream_table else set()
        if not self._envelope.nests:
            self._read_in_rows.update(self._envelope.members)
        fields = {name.partition(".")[0] for name in self._kept}
        self._row_members = [name for name in _ROW_MEMBERS if self._envelope.nests or name not in fields]
        self._has_payload = "payload" in fields and table.envelope == "plain"
        self._sorted = lru_cache(1024)(self._sort)

    def covers(self, name: str) -> bool:
        """Whether a column with this name holds an excluded field, or a part of one."""
        return any(self._sorted("", (name,)))

    def remove(self, message: dict[str, Any]) -> bool:
        """Changes the message in place. False if no row in it has the table's key."""
        if isinstance(payload := message.get("payload"), dict) and not self._has_payload:
            if message.keys() <= {"schema", "payload"}:
                return self.remove(payload)
            self.remove(payload)
        own = self._own_members(message)
        keyed = not own and self._has_key(message)
        self._prune(message, "", own)
        for name in self._row_members:
            for row in _objects(message.get(name)):
                keyed |= self._has_key(row)
                self._prune(row, "")
        if own:
            for holder in (message, *_objects(message.get("source"))):
                for name in _STATEMENTS:
                    holder.pop(name, None)
        if self._audits and AUDITED_FIELD in message:
            if any(self.covers(name) for name in _texts(message[AUDITED_FIELD])):
                for name in AUDITED_VALUES:
                    message.pop(name, None)
            keyed = True
        if not keyed:  # its layout is unknown, so any object in it may be a row
            for name in message.keys() - (set(own) - set(_ROW_MEMBERS)):
                message[name] = self._pruned_anywhere(message[name])
        return keyed

    def _has_key(self, row: dict[str, Any]) -> bool:
        for names in self._keys:  # a loop, since this runs for each row
            for name in names:
                if row.get(name) not in _SAY_NOTHING:
                    break
            else:
                return False
        return True

    def _own_members(self, message: dict[str, Any]) -> Collection[str]:
        """The envelope's members, which stay even if a column has the same name. A bare record has none."""
        nests, members = self._envelope.nests, self._envelope.members
        if not nests or members[0] not in message:
            return ()
        nested = any(isinstance(message.get(name), dict | list) for name in nests)
        return members if nested or not self._has_key(message) or "isDdl" in message else ()

    def _prune(self, members: dict[str, Any], prefix: str, own: Collection[str] = ()) -> None:
        whole, in_part = self._sorted(prefix, tuple(members))
        for name in whole:
            if name not in own:
                del members[name]
        for name in in_part:
            if name not in own:
                path, value = prefix + name, members[name]
                for inner in _objects(value):
                    self._prune(inner, path + ".")
                if self._is_excluded(path) and not isinstance(value, dict) and value not in _SAY_NOTHING:
                    del members[name]

    def _pruned_anywhere(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._pruned_anywhere(element) for element in value]
        if isinstance(value, dict):
            self._prune(value, "")
            return {name: self._pruned_anywhere(inner) for name, inner in value.items()}
        if isinstance(value, str) and value.startswith("{"):
            try:
                return dumps_exactly(self._pruned_anywhere(loads_exactly(value))).decode()
            except ValueError:
                return None
        return value

    def _sort(self, prefix: str, names: tuple[str, ...]) -> tuple[list[str], list[str]]:
        """The members that go whole, and those that lose a part."""
        whole: list[str] = []
        in_part: list[str] = []
        for name in names:
            path = prefix + name
            if path in self._read_in_rows:
                continue
            if self._is_excluded(path):
                (in_part if any(kept.startswith(f"{path}.") for kept in self._kept) else whole).append(name)
            elif any(excluded.startswith(f"{_folded_path(path)}.") for excluded in self._excluded):
                in_part.append(name)
            elif path.startswith("__") and path in _STATEMENTS:
                whole.append(name)
        return whole, in_part

    def _is_excluded(self, path: str) -> bool:
        """The nearest of the path and its parents that is named decides."""
        while path and path not in self._kept:
            if _folded_path(path) in self._excluded:
                return True
            path = path.rpartition(".")[0]
        return False


def _folded_path(path: str) -> str:
    return ".".join(map(folded, path.split(".")))


def _objects(value: Any) -> list[dict[str, Any]]:
    """The object, or those in the array. Avro printed as JSON wraps either in an object with one member."""
    if isinstance(value, list):
        return [found for element in value for found in _objects(element)]
    if not isinstance(value, dict):
        return []
    return [*_objects(*value.values()), value] if len(value) == 1 else [value]


def _texts(value: Any) -> list[str]:
    """The text itself, or those in a reference or a union."""
    return [text for text in (value.values() if isinstance(value, dict) else [value]) if isinstance(text, str)]
