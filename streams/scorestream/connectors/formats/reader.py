"""Reads one table's messages or rows as changes, by driving the steps from bytes to typed fields."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain

import polars as pl

from scorestream.connectors.formats import toast
from scorestream.connectors.formats.batches import Messages, Rows, Values
from scorestream.connectors.formats.cells import CellReader
from scorestream.connectors.formats.changes import IS_VERSION, ChangeBuilder, classify
from scorestream.connectors.formats.documents import (
    INDEX,
    NO_INDEXES,
    Declared,
    Documents,
    open_messages,
    without_cloud_events,
)
from scorestream.connectors.formats.envelopes import envelope_of
from scorestream.connectors.formats.envelopes.base import (
    GIVEN_KEY,
    ORIGIN,
    WHEN,
    Envelope,
    Readable,
    RowSource,
)
from scorestream.connectors.formats.envelopes.plain import PLAIN
from scorestream.connectors.formats.faults import NO_KEY, RAGGED_ROW, Faults, shown
from scorestream.connectors.formats.field_names import field_name, upstream_names
from scorestream.connectors.formats.field_tracker import FieldTracker
from scorestream.connectors.formats.keys import as_record, without_binary_integer
from scorestream.connectors.formats.message_keys import keyless_rows
from scorestream.connectors.formats.nested import parents_of, with_paths_followed
from scorestream.connectors.formats.registry import Registry
from scorestream.connectors.formats.unions import UNION, Unions
from scorestream.connectors.formats.values.logical import Layout
from scorestream.connectors.formats.values.numbers import NUMBER_MARK
from scorestream.engine.versions import KEY, SEPARATOR, key_text
from scorestream.model.definitions.table import DeclaredEnvelope, Table
from scorestream.model.expressions.tree import DTYPES, Type

log = logging.getLogger(__name__)


class ChangeReader:
    def __init__(self, table: Table, types: Mapping[str, Type], used: Collection[str], registry: Registry) -> None:
        self._table = table
        self._types = types
        self._used = used
        self._registry = registry
        self._envelope = envelope_of(table)
        self._partial = table.partial_updates or self._envelope.partial
        read = (*self._envelope.members, *(() if self._envelope.nests else types))
        self._unwrap = table.envelope_name not in ("plain", "declared") or not self._has_payload(read)
        self._unions = Unions(self._names(types), [nest.rpartition(".")[2] for nest in self._envelope.nests])
        self._paths = [name for name in self._names(types) if parents_of(name)]
        self._sought = ("\n", *self._envelope.sought, *([toast.SPELLINGS] if table.envelope in toast.ENVELOPES else []))
        self._upstream = UpstreamFilter(table)
        self._cell_reader = lru_cache(maxsize=8)(partial(_cell_reader, table, frozenset(types)))
        self.field_tracker = FieldTracker(types, table)

    def changes(self, batch: Messages | Rows, faults: Faults) -> list[pl.DataFrame]:
        """Frames as `ChangeBuilder.changes` gives them. Those of rejected messages are still among them."""
        if isinstance(batch, Rows):
            for index, text in batch.ragged:
                faults.add(index, RAGGED_ROW, f"it has more or fewer cells than the header: {shown(text)}")
            return [self._of_rows(batch.cells, faults)]
        self._registry.forget_failures()
        groups = [self._translated(group.objects()) for group in self._events(batch.values, faults)]
        extras = (name for group in groups for name in self.field_tracker.all_fields(group))
        types = self._with_extras(extras)
        return [self._of_documents(self._prepared(group), types, batch) for group in groups]

    def _events(self, values: Values, faults: Faults) -> list[Documents]:
        groups = self._open(values, faults, unwrap=self._unwrap)
        if self._table.envelope != "debezium":
            return groups
        return [one for group in groups for one in without_cloud_events(group, self._registry, self._declared)]

    def _translated(self, documents: Documents) -> Documents:
        table, translate = self._table, self._envelope.translate
        if translate is None:
            return documents
        return translate(documents, self._names(self._types.keys() - {*table.key, table.updated_at, table.sequence}))

    def _key_fields(self, keys: Sequence[bytes | None]) -> pl.DataFrame:
        """The table's key fields, typed, as each message key gives them."""
        table, faults = self._table, Faults()
        types = {name: self._types[name] for name in table.key}
        found = [pl.Series(name, dtype=DTYPES[type]).clear(len(keys)) for name, type in types.items()]
        keys = [without_binary_integer(key, table) for key in keys]
        for group in self._open(keys, faults, unwrap=not self._has_payload(table.key)):
            texts = pl.Series([as_record(text, table) for text in group.texts], dtype=pl.String)
            cells = self._cells(self._prepared(replace(group, texts=texts).objects()), PLAIN, types)
            cells = cells.sort(INDEX)
            fields = ChangeBuilder(table, types, (), group.declared, faults).key_fields(cells)
            for column, values in zip(found, fields, strict=True):
                column.scatter(cells[INDEX], values)
        return pl.DataFrame(found)

    def _with_message_keys(
        self, changes: pl.DataFrame, cells: pl.DataFrame, documents: Documents, keys: Sequence[bytes | None] | None
    ) -> pl.DataFrame:
        """A key field that a change's row lacks comes from the envelope's own key, or else the message's."""
        if not changes[KEY].has_nulls() or (keys is None and GIVEN_KEY not in cells):
            return changes
        rows = keyless_rows(changes, documents, self._table, self._types, self._envelope)
        given = cells[GIVEN_KEY].gather(rows).cast(pl.Binary) if GIVEN_KEY in cells else [None] * len(rows)
        pairs = zip(given, changes[INDEX].gather(rows), strict=True)
        found = self._key_fields([own or (keys[index] if keys else None) for own, index in pairs])
        self.field_tracker.note_names(one.name for one in found if one.count())
        fields = [changes[one.name].fill_null(one.clear(len(changes)).scatter(rows, one)) for one in found]
        versions = (pl.when(IS_VERSION).then(pl.lit(field)).otherwise(field.name).alias(field.name) for field in fields)
        return changes.with_columns(*versions, key_text(fields))

    def _open(self, values: Values, faults: Faults, *, unwrap: bool) -> list[Documents]:
        groups = open_messages(values, faults, self._registry, self._declared, unwrap=unwrap)
        return [self._unions.unwrapped(self._screened(group)) for group in groups]

    def _screened(self, documents: Documents) -> Documents:
        return documents.screened((*self._sought, UNION) if documents.declared.lacking is None else self._sought)

    def _has_payload(self, fields: Iterable[str]) -> bool:
        return any(name.partition(".")[0] == "payload" for name in self._names(fields))

    def _names(self, fields: Iterable[str]) -> set[str]:
        return {name for field in fields for name in upstream_names(self._table.renamed, field)}

    def _members(self, fields: Iterable[str]) -> set[str]:
        return {part for name in self._names(fields) for part in (name, name.rpartition(".")[2])}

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
        if isinstance(spec := self._table.envelope, DeclaredEnvelope):
            logical |= [(WHEN, layout.logical[path]) for path in spec.time if path in layout.logical][:1]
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
        types, comma, envelope = self._types, self._table.decimal_mark == ",", self._envelope
        documents = with_paths_followed(documents, self._paths, (*envelope.nests, *envelope.olds))
        if self._partial:
            names = {part for name in self._names(types) for part in (name, *name.split("."))}
            documents = documents.rewrite(names if self._table.keep != "all" else None, "null", '""')
        decimals = {name for name, logical in documents.declared.logical if logical.type == "decimal"}
        lists = self._members(name for name in decimals if types.get(name) == "list")
        documents = documents.rewrite(lists, r"\[((?:\s*null\s*,)*\s*-?[0-9])", f'["{NUMBER_MARK}",${{2}}')
        for names, number in (
            # These must be told from base64,
            (decimals, r"[0-9][0-9.]*"),
            # these from text with a point between thousands,
            (
                {name for name in types if comma and types[name] in ("integer", "decimal", "duration")},
                r"[0-9]+\.[0-9]+",
            ),
            # and these have more digits than a double, within the places that are kept.
            ({name for name in types if types[name] == "decimal"}, r"[0-9]{5}[0-9.]{11,}"),
        ):
            documents = documents.rewrite(
                self._members(names), rf"(-?{number})(\s*[,}}])", f'"${{2}}{NUMBER_MARK}"${{3}}'
            )
        return documents

    def _of_documents(self, documents: Documents, types: Mapping[str, Type], batch: Messages) -> pl.DataFrame:
        table, faults, texts = self._table, documents.faults, documents.texts
        tombstones = documents.indexes.filter(texts.is_null()) if texts.has_nulls() else NO_INDEXES
        toasted = table.envelope in toast.ENVELOPES and documents.has_match(toast.SPELLINGS)
        cells = self._cells(replace(documents, headers=batch.headers), self._envelope, types, toasted=toasted)
        cells = classify(self._upstream.keep(cells, tombstones, faults), self._envelope, table, tombstones, faults)
        self.field_tracker.note(cells, documents)
        records = ChangeBuilder(table, types, self._used, documents.declared, faults)
        changes = records.changes(cells, self._envelope, toasted=toasted)
        return self._with_message_keys(changes, cells, documents, batch.keys)

    def _of_rows(self, given: pl.DataFrame, faults: Faults) -> pl.DataFrame:
        table, types = self._table, self._with_extras(given.columns)
        envelope = self._envelope if self._envelope.in_rows else PLAIN
        read = {part for name in self._names(types) for part in (name, name.partition(".")[0])} & {*given.columns}
        toasted = table.envelope in toast.ENVELOPES and any(toast.is_mentioned(given[name]) for name in read)
        # An empty cell is an empty value; only a missing column is left out of a partial update.
        columns = (given.fill_null("") if table.partial_updates else given).hstack(self._inside_cells(given))
        cells = self._cells(RowSource(columns, faults), envelope, types, toasted=toasted)
        cells = classify(self._upstream.keep(cells, NO_INDEXES, faults), envelope, table, NO_INDEXES, faults)
        self.field_tracker.note_names(given.columns)
        self.field_tracker.note(cells, None)
        lacking = frozenset(field for field in self._types if self._names([field]).isdisjoint(given.columns))
        builder = ChangeBuilder(table, types, self._used, Declared(lacking=lacking), faults)
        return builder.changes(cells, envelope, toasted=toasted)

    def _inside_cells(self, given: pl.DataFrame) -> list[pl.Series]:
        """The fields that lie in JSON in a file's cells. Null where a cell holds something else."""
        names = (name for name in self._types if self._names([name]).isdisjoint(given.columns))
        parents = {name: {*given.columns} & {*chain(*map(parents_of, self._names([name])))} for name in names}
        types = {name: self._types[name] for name, columns in parents.items() if columns}
        if not types:
            return []
        texts = given.select(pl.struct(sorted(set().union(*parents.values()))).struct.json_encode()).to_series()
        documents = Documents(pl.int_range(len(texts), dtype=pl.UInt32, eager=True).alias(INDEX), texts, Faults())
        cells = self._cells(self._prepared(documents), PLAIN, types).sort(INDEX)
        empty = given.select(pl.all_horizontal(pl.col(sorted(parents[name])).is_null()).alias(name) for name in types)
        return [cells[name].set(empty[name], "") for name in types]

    def _cells(
        self, source: Readable, envelope: Envelope, types: Mapping[str, Type], *, toasted: bool = False
    ) -> pl.DataFrame:
        reader = self._cell_reader(
            tuple(types.items()), bool(envelope.nests or envelope.olds), self._partial or toasted
        )
        return reader.read(source, envelope)


def _cell_reader(
    table: Table, kept: frozenset[str], fields: tuple[tuple[str, Type], ...], with_olds: bool, with_parents: bool
) -> CellReader:
    types = dict(fields)
    # GoldenGate may name a field in the old row only, which is all that a record under a new key has of it.
    olds = tuple(types) if table.envelope == "goldengate" else table.key
    return CellReader(table, types, olds if with_olds else (), types.keys() - kept, with_parents=with_parents)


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
        if (table.envelope_name == "declared" or not envelope_of(table).nests) and table.deletes != "ignore":
            reason = "it is a tombstone that names no table, on a topic that mixes tables"
            faults.add_all(cells[INDEX].filter(stray), NO_KEY, reason)
        return cells.filter((ours | unnamed) & ~stray)
