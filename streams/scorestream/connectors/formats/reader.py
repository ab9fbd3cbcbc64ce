"""Reads one table's messages or rows as changes, by driving the steps from bytes to typed fields."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from scorestream.connectors.formats import toast
from scorestream.connectors.formats.batches import Headers, Messages, Rows, Values
from scorestream.connectors.formats.cells import read_cells
from scorestream.connectors.formats.changes import ChangeBuilder, classify
from scorestream.connectors.formats.documents import INDEX, Declared, Documents, open_messages
from scorestream.connectors.formats.envelopes import ENVELOPES, ORIGIN, Envelope, Readable, Request, RowSource
from scorestream.connectors.formats.faults import NO_KEY, RAGGED_ROW, Faults, shown
from scorestream.connectors.formats.field_names import field_name, upstream_names
from scorestream.connectors.formats.field_tracker import FieldTracker
from scorestream.connectors.formats.jsontext import Schema
from scorestream.connectors.formats.keys import as_record
from scorestream.connectors.formats.registry import Registry
from scorestream.connectors.formats.unions import Unions
from scorestream.connectors.formats.values.logical import Layout
from scorestream.connectors.formats.values.numbers import NUMBER_MARK
from scorestream.engine.versions import SEPARATOR
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import Type

_PLAIN = ENVELOPES["plain"]
_NO_INDEXES = pl.Series(dtype=pl.UInt32)

log = logging.getLogger(__name__)


class ChangeReader:
    def __init__(self, table: Table, types: Mapping[str, Type], used: Collection[str], registry: Registry) -> None:
        self._table = table
        self._types = types
        self._used = used
        self._registry = registry
        self._envelope = ENVELOPES[table.envelope]
        self._partial = table.partial_updates or table.envelope == "goldengate"
        self._unwrap = not self._has_payload(types) or table.envelope != "plain"
        self._unions = Unions(self._names(types), self._envelope.nests)
        self._upstream = UpstreamFilter(table)
        self.field_tracker = FieldTracker(types, self._envelope.nests, table.renamed)

    def changes(self, batch: Messages | Rows, faults: Faults) -> list[pl.DataFrame]:
        """Frames as `ChangeBuilder.changes` gives them. Those of rejected messages are still among them."""
        if isinstance(batch, Rows):
            for index, text in batch.ragged:
                faults.add(index, RAGGED_ROW, f"it has more or fewer cells than the header: {shown(text)}")
            return [self._of_rows(batch.cells, faults)]
        self._registry.forget_failures()
        groups = [group.objects() for group in self._open(batch.values, faults, unwrap=self._unwrap)]
        extras = (name for group in groups for name in self.field_tracker.all_fields(group))
        types = self._with_extras(extras)
        return [self._of_documents(self._prepared(group), types, batch.headers) for group in groups]

    def keys(self, keys: Sequence[bytes | None]) -> pl.Series:
        """The KEY of the record that each message key names; null if it names none."""
        table, faults = self._table, Faults()
        found = pl.Series(dtype=pl.String).clear(len(keys))
        for group in self._open(keys, faults, unwrap=not self._has_payload(table.key)):
            texts = pl.Series([as_record(text, table) for text in group.texts], dtype=pl.String)
            documents = self._prepared(replace(group, texts=texts).objects())
            types = {name: self._types[name] for name in table.key}
            cells = self._cells(documents, _PLAIN, types, None)
            found.scatter(cells[INDEX], ChangeBuilder(table, types, (), group.declared, faults).keys(cells))
        return found

    def _open(self, values: Values, faults: Faults, *, unwrap: bool) -> list[Documents]:
        groups = open_messages(values, faults, self._registry, self._declared, unwrap=unwrap)
        return [self._unions.unwrapped(group) for group in groups]

    def _has_payload(self, fields: Iterable[str]) -> bool:
        return any(name.partition(".")[0] == "payload" for name in self._names(fields))

    def _names(self, fields: Iterable[str]) -> set[str]:
        return {name for field in fields for name in upstream_names(self._table.renamed, field)}

    def _declared(self, layout: Layout) -> Declared:
        renamed, nests = self._table.renamed, self._envelope.nests
        rows = ("", *(f"{nest}." for nest in nests))
        named = {
            path.removeprefix(row): type
            for row in rows
            for path, type in layout.logical.items()
            if path.startswith(row)
        }
        if "" in layout.logical:  # the schema of a bare key
            named[self._table.key[0]] = layout.logical[""]
        kept = {field_name(renamed, name) for name in named} if self._table.keep == "all" else self._types
        logical = {
            field: named[name] for field in kept for name in upstream_names(renamed, field)[::-1] if name in named
        }
        row = rows[1] if nests and nests[0] in layout.members else ""
        lacking = (field for field in self._types if all(layout.lacks(row + name) for name in self._names([field])))
        return Declared(frozenset(logical.items()), frozenset(lacking) if layout.records else None)

    def _with_extras(self, names: Iterable[str]) -> Mapping[str, Type]:
        if self._table.keep != "all":
            return self._types
        # Names that start with :: are ours, and Polars takes * and ^...$ for patterns.
        usable = (name for name in names if name and not name.startswith(("::", "*", "^")) and SEPARATOR not in name)
        extras: dict[str, Type] = {field_name(self._table.renamed, name): "text" for name in usable}
        return {**self._types, **extras, **self._types}

    def _prepared(self, documents: Documents) -> Documents:
        """Rewrites the values that parsing would blur: a null is not an absent field, nor a number a double."""
        types, comma = self._types, self._table.decimal_mark == ","
        if self._partial:
            names = {part for name in self._names(types) for part in (name, *name.split("."))}
            documents = documents.rewrite(names if self._table.keep != "all" else None, "null", '""')
        for names, number in (
            # These must be told from base64,
            ({name for name, logical in documents.declared.logical if logical.type == "decimal"}, r"[0-9][0-9.]*"),
            # these from text with a point between thousands,
            (
                {name for name in types if comma and types[name] in ("integer", "decimal", "duration")},
                r"[0-9]+\.[0-9]+",
            ),
            # and these have more digits than a double, within the places that are kept.
            ({name for name in types if types[name] == "decimal"}, r"[0-9]{5}[0-9.]{11,}"),
        ):
            members = {part for name in self._names(names) for part in (name, name.rpartition(".")[2])}
            documents = documents.rewrite(members, rf"(-?{number})(\s*[,}}])", f'"${{2}}{NUMBER_MARK}"${{3}}')
        return documents

    def _of_documents(
        self, documents: Documents, types: Mapping[str, Type], headers: Sequence[Headers | None] | None
    ) -> pl.DataFrame:
        table, faults, texts = self._table, documents.faults, documents.texts
        tombstones = documents.indexes.filter(texts.is_null()) if texts.has_nulls() else _NO_INDEXES
        toasted = table.envelope in toast.ENVELOPES and toast.is_mentioned(texts)
        cells = self._cells(documents, self._envelope, types, headers, toasted=toasted)
        cells = classify(self._upstream.keep(cells, tombstones, faults), self._envelope, table, tombstones, faults)
        self.field_tracker.note(cells, documents)
        records = ChangeBuilder(table, types, self._used, documents.declared, faults)
        return records.changes(cells, self._envelope, toasted=toasted)

    def _of_rows(self, given: pl.DataFrame, faults: Faults) -> pl.DataFrame:
        table, types = self._table, self._with_extras(given.columns)
        envelope = self._envelope if table.envelope == "sys_audit" else _PLAIN
        read = {part for name in self._names(types) for part in (name, name.partition(".")[0])} & {*given.columns}
        toasted = table.envelope in toast.ENVELOPES and any(toast.is_mentioned(given[name]) for name in read)
        cells = self._cells(RowSource(given, table.partial_updates), envelope, types, None, toasted=toasted)
        cells = classify(self._upstream.keep(cells, _NO_INDEXES, faults), envelope, table, _NO_INDEXES, faults)
        self.field_tracker.note_names(given.columns)
        self.field_tracker.note(cells, None)
        lacking = frozenset(field for field in self._types if self._names([field]).isdisjoint(given.columns))
        builder = ChangeBuilder(table, types, self._used, Declared(lacking=lacking), faults)
        return builder.changes(cells, envelope, toasted=toasted)

    def _cells(
        self,
        source: Readable,
        envelope: Envelope,
        types: Mapping[str, Type],
        headers: Sequence[Headers | None] | None,
        *,
        toasted: bool = False,
    ) -> pl.DataFrame:
        def open(new: Schema, old: Schema) -> pl.DataFrame:
            return envelope.open(source, Request(self._table, new, old, headers))

        # GoldenGate may name a field in the old row only, which is all that a record under a new key has of it.
        olds = tuple(types) if self._table.envelope == "goldengate" else self._table.key
        return read_cells(
            open,
            types,
            olds if envelope.nests else (),
            self._table.renamed,
            extras=types.keys() - self._types.keys(),
            partial=self._partial,
            toasted=toasted,
        )


class UpstreamFilter:
    """Picks one table out of a topic that mixes several."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._may_be_mistyped = True

    def keep(self, cells: pl.DataFrame, tombstones: pl.Series, faults: Faults) -> pl.DataFrame:
        """The changes that name the table or none. `tombstones` are the indexes of null values."""
        table = self._table
        if not table.upstream_table:
            return cells
        origins = cells[ORIGIN].fill_null("")
        unnamed = origins == ""
        ours = ("." + origins).str.to_lowercase().str.ends_with(f".{table.upstream_table}".lower())
        if self._may_be_mistyped and not unnamed.all():
            self._may_be_mistyped = False
            if not ours.any():
                others = ", ".join(shown(name) for name in origins.filter(~unnamed).unique().sort().head(5))
                log.warning("No change so far is of upstream_table %r; they are of %s", table.upstream_table, others)
        # Tables may share key values, so a tombstone that names none is not applied.
        # A database's feed has sent the deletion before it; elsewhere it may be the only word of one.
        stray = unnamed & cells[INDEX].is_in(tombstones.implode())
        if not ENVELOPES[table.envelope].nests and table.deletes != "ignore":
            reason = "it is a tombstone that names no table, on a topic that mixes tables"
            faults.add_all(cells[INDEX].filter(stray), NO_KEY, reason)
        return cells.filter((ours | unnamed) & ~stray)
