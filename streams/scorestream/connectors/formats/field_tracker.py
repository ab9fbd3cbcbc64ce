"""Tracks which fields the records have: all of them for `keep: all`, and any that never comes or stops coming."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import orjson
import polars as pl

from scorestream.connectors.formats import cloudevents
from scorestream.connectors.formats.batches import TIME
from scorestream.connectors.formats.changes import HAS_NULL
from scorestream.connectors.formats.documents import INDEX, Documents
from scorestream.connectors.formats.envelopes import envelope_of
from scorestream.connectors.formats.faults import MAX_FIELDS, TOO_LARGE
from scorestream.connectors.formats.field_names import field_name, member_pattern, upstream_names, without_member
from scorestream.connectors.formats.nested import crossing_pattern, held, rows_in
from scorestream.connectors.formats.presence import Presence
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.model.definitions.table import Table
from scorestream.suggest import closest

_ARRIVAL = (TIME, INPUT, OFFSET)


class FieldTracker:
    """Several threads may use it, so it iterates only over copies of its sets."""

    def __init__(self, kept: Collection[str], table: Table) -> None:
        self._renamed, self._nests, self._kept = table.renamed, envelope_of(table).nests, kept
        self._declared = _declared_paths(table)
        self._unseen = {*kept, *self._declared}
        self._has_messages = False
        self._others: set[str] = set()

    def never_seen(self) -> dict[str, str | None]:
        if not self._others:
            return {}
        # A file's rows have no envelope around them.
        unseen = self._unseen - (self._declared if self._nests and not self._has_messages else set())
        return {name: closest(name, sorted(self._others)) for name in sorted(unseen)}

    def note_names(self, names: Iterable[str]) -> None:
        for name in names:
            self._unseen -= {name, field_name(self._renamed, name)}
            if len(self._others) < MAX_FIELDS:
                self._others.add(name)

    def note(self, cells: pl.DataFrame, documents: Documents | None) -> None:
        """A null cell may be a null value, so the first message that mentions an unseen field is looked into."""
        self.note_names([name for name in self._unseen.intersection(cells.columns) if cells[name].count()])
        if not self._unseen or documents is None:
            return
        self._has_messages = True
        texts = documents.texts.filter(documents.indexes.is_in(cells[INDEX].implode()))
        samples = texts.head(3).to_list()
        for field in self._unseen.copy():
            hits = texts.str.contains(member_pattern(_member_names(self._renamed, field))).arg_true()
            samples += texts.gather(hits.head(1)).to_list()
        for text in set(samples):
            for row in self._rows(text):
                self.note_names(_paths(row, depth=4))
            if self._declared and isinstance(message := held(text), dict):
                self.note_names(path for path in _paths(message, depth=6) if path not in self._kept)

    def all_fields(self, documents: Documents) -> list[str]:
        """The name of every member of these records. A record that would take them past the limit is rejected."""
        names: dict[str, Any] = {}
        for index, text in zip(documents.indexes, documents.texts, strict=True):
            for row in self._rows(text):
                if len(row) > MAX_FIELDS:
                    documents.faults.add(index, TOO_LARGE, f"it has more than {MAX_FIELDS} fields to keep")
                elif row.keys() <= names.keys():
                    continue
                elif len(names.keys() | row.keys()) > MAX_FIELDS:
                    documents.faults.add(index, TOO_LARGE, f"it brings the fields to keep past {MAX_FIELDS}")
                else:
                    names.update(row)
        return list(names)

    def _rows(self, text: str | None) -> list[dict[str, Any]]:
        try:
            return rows_in(orjson.loads(text or "{}"), self._nests)
        except orjson.JSONDecodeError:
            return []


def _declared_paths(table: Table) -> set[str]:
    """A mistyped one would pass for a member that is left out. Those with alternatives may rightly never come."""
    if isinstance(spec := table.envelope, str):
        return set()
    only = (paths[0] for paths in (spec.time, spec.position) if len(paths) == 1)
    return {path for path in (spec.row, spec.operation, *only) if path}


def _member_names(renamed: Mapping[str, str], field: str) -> list[str]:
    """A dotted name is a member's own, or else a path that ends in a member."""
    return [part for name in upstream_names(renamed, field) for part in (name, name.rpartition(".")[2])]


def _paths(row: dict[str, Any], depth: int) -> Iterator[str]:
    for name, value in row.items():
        yield name
        value = held(value)
        inner = value[0] if value and isinstance(value, list) else value
        if isinstance(inner, dict) and depth > 1:
            yield from (f"{name}.{path}" for path in _paths(inner, depth - 1))


def presence_in(changes: pl.DataFrame, messages: pl.Series, fields: Iterable[str], table: Table) -> dict[str, Presence]:
    """`changes` are whole versions with their arrivals, and `messages` their bytes, row for row."""
    found, arrivals, renamed = {}, changes[_ARRIVAL], table.renamed
    whole, envelope = Presence(_edge(arrivals, last=True), []), envelope_of(table)
    has_null = changes[HAS_NULL].any()
    for field in fields:
        found[field] = whole
        if not (
            has_null and changes[field].has_nulls() and (nulls := changes[field].is_null() & changes[HAS_NULL]).any()
        ):
            continue
        names = _member_names(renamed, field)
        # A schema that has the field says that it is empty, and so does an empty object of the fields inside it.
        # Nothing can be told of a CloudEvent, whose data may be Avro.
        unless = [r'^\{\s*"schema"\s*:\s*\{', cloudevents.OPERATION]
        unless += [pl.escape_regex(f'\\"{name}\\"') for name in names if envelope.nests]  # in a row held as text
        if parents := [part for name in upstream_names(renamed, field) for part in name.split(".")[:-1]]:
            unless += [rf'{member_pattern(parents)}\s*(?:null|"")', crossing_pattern(parents)]
        outside = sorted(set(filter(None, map(envelope.namesake, names))))
        if (lacks := without_member(messages, nulls, names, unless, outside)).any():
            having, lacking = arrivals.filter(~lacks), arrivals.filter(lacks)
            found[field] = Presence(_edge(having, last=True), _edge(lacking, last=False))
    return found


def _edge(arrivals: pl.DataFrame, *, last: bool) -> list[int]:
    if arrivals.is_empty():
        return []
    rows = np.arange(len(arrivals))
    for column in arrivals.get_columns():
        values = column.to_numpy()[rows]
        rows = rows[values == (values.max() if last else values.min())]
    return list(arrivals.row(int(rows[0])))
