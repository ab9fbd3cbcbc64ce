"""Removes the fields that a table excludes from a parsed message, wherever its envelope puts them."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from scorestream.connectors.formats import toast
from scorestream.connectors.formats.envelopes import envelope_of
from scorestream.connectors.formats.field_names import folded, upstream_names
from scorestream.connectors.formats.jsontext import dumps_exactly, number_text
from scorestream.connectors.formats.nested import held, parents_of, value_at
from scorestream.model.definitions.table import DeclaredEnvelope, Table

AUDITED_FIELD, AUDITED_VALUES = "fieldname", ("newvalue", "oldvalue")  # of a row of sys_audit

# Rows are looked for in all of these, because the table may name the wrong envelope.
_ROW_MEMBERS = ("before", "after", "data", "old", "before-image", "updateDescription.updatedFields")
_STATEMENTS = ("query", "sql", "__query", "__source_query")  # the SQL that made a change quotes its values
_LIKE_JSON = re.compile(r"""\s*\[?\s*\{\s*\\?["']""")
_SAY_NOTHING = (None, "", toast.TEXT)


class ExcludedMembers:
    """A name matches in any case and punctuation, unless it is exactly that of one of the `kept` fields."""

    def __init__(self, table: Table, kept: Iterable[str]) -> None:
        def names(fields: Iterable[str]) -> set[str]:
            return {name for field in fields for name in upstream_names(table.renamed, field)}

        self._envelope, self._audits = envelope_of(table), table.envelope == "sys_audit"
        self._declared = None if isinstance(table.envelope, str) else table.envelope
        self._excluded = {_folded_path(name) for name in names(table.exclude)}
        self._kept = names(kept) - names(table.exclude)
        self._keys = [{part for name in names([key]) for part in (name, name.partition(".")[0])} for key in table.key]
        self._read_in_rows = {table.upstream_table_field} if table.upstream_table else set()
        if not self._envelope.nests:
            self._read_in_rows.update(self._envelope.members)
            self._kept.update(path for path in self._envelope.members if "." in path)
        self._own_paths = {part for path in self._envelope.members for part in (path, *parents_of(path))}
        fields = {name.partition(".")[0] for name in self._kept}
        others = (name for name in _ROW_MEMBERS if self._envelope.nests or name not in fields)
        self._row_paths = {path: path.split(".") for path in (*others, *self._envelope.nests, *self._envelope.olds)}
        self._has_payload = "payload" in (self._own_paths if self._envelope.nests else fields | self._own_paths)
        self._has_payload &= table.envelope_name in ("plain", "declared")
        self._inner_ends = tuple(f".{path}" for name in self._kept for path in (name, *parents_of(name)) if "." in path)
        self._sorted = lru_cache(1024)(self._sort)

    def covers(self, name: str) -> bool:
        """Whether a column with this name holds an excluded field, or a part of one."""
        return any(self._sorted("", (name,)))

    def goes_whole(self, name: str) -> bool:
        """Whether nothing is left of a column that it covers."""
        return bool(self._sorted("", (name,))[0])

    def left_of(self, name: str, cell: str) -> str | None:
        """A column's cell without the excluded members of the JSON that it may hold."""
        row = {name: cell}
        self._prune(row, "")
        return row.get(name)

    def remove(self, message: dict[str, Any]) -> bool:
        """Changes the message in place. False if the row that the table reads lacks its key."""
        if isinstance(payload := message.get("payload"), dict) and not self._has_payload:
            if message.keys() <= {"schema", "payload"}:
                return self.remove(payload)
            self.remove(payload)
        own = self._own_members(message)
        needs_no_key = not own and self._has_key(message)
        self._prune(message, "", own)
        has_key = {
            path: any(map(self._has_key, rows))
            for path, names in self._row_paths.items()
            if message.get(names[0]) and (rows := self._prune_at(message, names, ""))
        }
        keyed = needs_no_key or True in has_key.values()
        if own:
            needs_no_key = next((has_key[path] for path in self._envelope.nests if path in has_key), False)
            for holder in (message, *_objects(message.get("source"))):
                for name in _STATEMENTS:
                    holder.pop(name, None)
        if self._audits and AUDITED_FIELD in message:
            if any(self.covers(name) for name in _texts(message[AUDITED_FIELD])):
                for name in AUDITED_VALUES:
                    message.pop(name, None)
            keyed = needs_no_key = True
        # Where the layout is unknown, or known only in part, any object may be a row.
        if not keyed or (own and self._declared):
            for name in message.keys() - (() if self._declared else set(own) - set(_ROW_MEMBERS)):
                message[name] = self._pruned_anywhere(message[name], name, keyed)
        return needs_no_key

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
        if not nests or self._own_paths.isdisjoint(message):
            return ()
        if any(isinstance(held(value_at(message, path)), dict | list) for path in nests):
            return self._own_paths if self._declared or members[0].partition(".")[0] in message else ()
        telling = value_at(message, members[0]) is not None or members[0] in message
        sure = "isDdl" in message or (self._declared and self._has_declared_signs(message, self._declared))
        return self._own_paths if telling and (sure or not self._has_key(message)) else ()

    @staticmethod
    def _has_declared_signs(message: dict[str, Any], spec: DeclaredEnvelope) -> bool:
        """Whether a message without a row is an event all the same, as its decoder will find."""
        word = number_text(value_at(message, spec.operation) if spec.operation else None).lower()
        is_listed = any(word == other.lower() for words in spec.operations.values() for other in words)
        return is_listed or not spec.time or any(value_at(message, path) is not None for path in spec.time)

    def _prune(self, members: dict[str, Any], prefix: str, own: Collection[str] = ()) -> None:
        whole, in_part = self._sorted(prefix, tuple(members))
        for name in whole:
            if name not in own:
                del members[name]
        for name in in_part:
            if name not in own:
                path = prefix + name
                if self._prune_at(members, [name], f"{path}.") or members[name] in (*_SAY_NOTHING, []):
                    continue
                if self._is_excluded(path) or _is_broken(members[name]):
                    del members[name]

    def _prune_at(self, holder: dict[str, Any], names: list[str], prefix: str) -> list[dict[str, Any]]:
        """Prunes each object at that path, also within JSON held as text, and gives those objects."""
        given = holder.get(names[0])
        value = held(given)
        objects, before = _objects(value), value is not given and dumps_exactly(value)
        if names[1:]:
            objects = [found for inner in objects for found in self._prune_at(inner, names[1:], prefix)]
        else:
            for inner in objects:
                self._prune(inner, prefix)
        if before and (after := dumps_exactly(value)) != before:
            holder[names[0]] = after.decode()
        return objects

    def _pruned_anywhere(self, value: Any, path: str, keyed: bool) -> Any:
        """It spares what the table reads: the envelope's members, and the paths of the kept fields."""
        if keyed and path in self._row_paths:
            return value
        if isinstance(value, list):
            return [self._pruned_anywhere(element, path, keyed) for element in value]
        if isinstance(value, dict):
            self._prune(value, "", [name for name in value if self._is_read(f"{path}.{name}")])
            return {name: self._pruned_anywhere(inner, f"{path}.{name}", keyed) for name, inner in value.items()}
        if path in self._kept or (path in self._envelope.members and path not in self._row_paths):
            return value
        if (inner := held(value)) is not value:
            return dumps_exactly(self._pruned_anywhere(inner, path, keyed)).decode()
        return None if _is_broken(value) else value

    def _is_read(self, path: str) -> bool:
        return path in self._own_paths or f".{path}".endswith(self._inner_ends)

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
    """Without the numbers of an array's elements, which MongoDB's updates have in their members' names."""
    first, *others = path.split(".")
    return ".".join(map(folded, (first, *(name for name in others if not name.isdecimal()))))


def _is_broken(value: Any) -> bool:
    """Whether it is text that starts like JSON and is not valid, so that no member can be taken out of it."""
    return isinstance(value, str) and bool(_LIKE_JSON.match(value)) and held(value) is value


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
