"""The message headers that bear on a change, whatever its envelope."""

from collections.abc import Iterable

import polars as pl

from scorestream.connectors.formats.batches import Headers, Messages, Rows, headers_in
from scorestream.connectors.formats.changes import with_fields_named, with_flag
from scorestream.connectors.formats.documents import INDEX
from scorestream.connectors.formats.envelopes.base import PARTIAL
from scorestream.connectors.formats.field_names import member_pattern, upstream_names, without_member
from scorestream.connectors.formats.nested import crossing_pattern, parents_of
from scorestream.engine.columns import repeated, replaced
from scorestream.engine.versions import FLAGS, KIND, MISSING, Flag, Kind
from scorestream.model.definitions.table import Table

LOADED = "scorestream.loaded"  # the message came from a file, and its time is that of the load
FILE_ROW = b"row"  # a value of LOADED: the message's members are the file's columns
FILE_RECORD = b"record"  # a value of LOADED: the file had no header

OLD_KEY_HEADER = "__debezium.oldkey"  # on the creation by which Debezium changes a key
NEW_KEY_HEADER = "__debezium.newkey"  # on the deletion before it

FROM_FILE = "::from file"  # a column: whether TIME is that of a file's load


def load_headers(batch: Messages | Rows) -> Headers | None:
    """The headers with which each of a file's own records is read as it was in the file."""
    if isinstance(batch, Rows):
        return [(LOADED, FILE_ROW)]
    return [(LOADED, FILE_RECORD)] if batch.loaded else None


def with_headers_read(
    changes: pl.DataFrame, batch: Messages | Rows, table: Table, fields: Iterable[str]
) -> pl.DataFrame:
    """Adds FROM_FILE, flags the first versions under changed keys, and names in MISSING what a file's row lacked."""
    found = _header_values(batch, changes[INDEX], LOADED, OLD_KEY_HEADER)
    if isinstance(batch, Rows) or batch.loaded or found is None:
        return changes.hstack([repeated(FROM_FILE, load_headers(batch) is not None, pl.Boolean(), len(changes))])
    loaded, old_key = found
    kinds, flags = changes[KIND], changes[FLAGS]
    bare = (kinds <= Kind.UPDATE) & ((flags & int(Flag.LOGGED | Flag.SNAPSHOT)) == 0)
    # Flattened without its operation, Debezium's creation looks like any record.
    new = (kinds == Kind.CREATE) | (bare & (table.envelope == "debezium" or bool(table.created_at)))
    flags = with_flag(flags, Flag.REKEYED, new & old_key.is_not_null())
    changes = replaced(changes, loaded.is_not_null().alias(FROM_FILE), flags)
    whole = (changes[KIND] == Kind.CREATE) | ((changes[KIND] == Kind.UPDATE) & ~changes[PARTIAL])
    whole_rows = loaded.is_in([FILE_ROW]).fill_null(False) & whole
    if not whole_rows.any():
        return changes
    messages = pl.Series(batch.values, dtype=pl.Binary).gather(changes[INDEX])
    emptied = [name for name in fields if name not in table.key and changes[name].has_nulls()]
    missing = {name: _without_column(messages, whole_rows & changes[name].is_null(), table, name) for name in emptied}
    return with_fields_named(changes, MISSING, missing)


def _without_column(messages: pl.Series, among: pl.Series, table: Table, field: str) -> pl.Series:
    """A column that is empty or holds JSON stands for the fields inside it too."""
    names = upstream_names(table.renamed, field)
    parents = [parent for name in names for parent in parents_of(name)]
    unless = [crossing_pattern(parents), rf"{member_pattern(parents)}\s*null"] if parents else []
    return without_member(messages, among, names, unless)


def key_change_deletions(changes: pl.DataFrame, batch: Messages | Rows) -> list[int]:
    """The deletions by which Debezium changes a key. Ignoring one would count its record twice."""
    deletions = changes.filter(pl.col(KIND) == Kind.DELETE)[INDEX]
    found = _header_values(batch, deletions, NEW_KEY_HEADER)
    return deletions.filter(found[0].is_not_null()).to_list() if found else []


def _header_values(batch: Messages | Rows, indexes: pl.Series, *names: str) -> list[pl.Series] | None:
    """For each name, that header of the messages at `indexes`, or null. None if no message has any of them."""
    if isinstance(batch, Rows) or batch.header_texts is None:
        return None
    texts = batch.header_texts.gather(indexes)
    distinct = texts.filter(texts.cast(pl.String).str.contains("|".join(map(pl.escape_regex, names)))).unique()
    if distinct.is_empty():
        return None
    named = [dict(headers_in(text)) for text in distinct]
    found = (pl.Series([one[name] or b"" if name in one else None for one in named], dtype=pl.Binary) for name in names)
    return [texts.replace_strict(distinct, values, default=None) for values in found]
