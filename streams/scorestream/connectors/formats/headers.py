"""The message headers that bear on a change, whatever its envelope."""

from collections.abc import Iterable, Sequence

import polars as pl

from scorestream.connectors.formats.batches import TIME, Headers, LazyParts, Messages, Rows
from scorestream.connectors.formats.changes import IS_VERSION, flag, with_fields_named
from scorestream.connectors.formats.documents import INDEX
from scorestream.connectors.formats.envelopes.base import BARE, PARTIAL
from scorestream.connectors.formats.faults import MAX_SKEW
from scorestream.connectors.formats.field_names import member_pattern, upstream_names, without_member
from scorestream.connectors.formats.nested import crossing_pattern, parents_of
from scorestream.engine.versions import AT, FLAGS, KIND, MISSING, Flag, Kind, flagged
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
    """Adds FROM_FILE, flags the first versions under changed keys, and names in MISSING what a file's row lacked.

    Copying headers out of a message is slow, so it is done only for the changes on which they can bear.
    """
    if isinstance(batch, Rows) or batch.loaded or batch.headers is None:
        return changes.with_columns(pl.lit(load_headers(batch) is not None).alias(FROM_FILE))
    bare = IS_VERSION & ~flagged(Flag.LOGGED | Flag.SNAPSHOT)
    emptied = [name for name in fields if name not in table.key and changes[name].has_nulls()]
    undated_or_ahead = (pl.col(AT) - pl.col(TIME) > MAX_SKEW).fill_null(True)
    # Flattened without its operation, Debezium's creation looks like any record.
    new = (pl.col(KIND) == Kind.CREATE) | (bare & (table.envelope == "debezium" or bool(table.created_at)))
    may_be_row = bare | pl.lit(_may_be_flattened_rows(changes, batch, table, emptied))
    affected = pl.any_horizontal(undated_or_ahead, new, *(may_be_row & pl.col(name).is_null() for name in emptied))
    rows = changes.select(affected.arg_true()).to_series()
    found = _header_values(batch.headers, changes[INDEX].gather(rows), LOADED, OLD_KEY_HEADER)
    if all(values.null_count() == len(values) for values in found):
        return changes.with_columns(pl.lit(False).alias(FROM_FILE))
    in_found = pl.Series(dtype=pl.UInt32).clear(len(changes)).scatter(rows, pl.int_range(len(rows), eager=True))
    loaded, old_key = (values.gather(in_found) for values in found)
    rekeyed = flag(new & pl.lit(old_key.is_not_null()), Flag.REKEYED)
    changes = changes.with_columns(loaded.is_not_null().alias(FROM_FILE), pl.col(FLAGS) | rekeyed)
    whole = (changes[KIND] == Kind.CREATE) | ((changes[KIND] == Kind.UPDATE) & ~changes[PARTIAL])
    whole_rows = loaded.is_in([FILE_ROW]).fill_null(False) & whole
    if not whole_rows.any():
        return changes
    messages = pl.Series(batch.values, dtype=pl.Binary).gather(changes[INDEX])
    missing = {name: _without_column(messages, whole_rows & changes[name].is_null(), table, name) for name in emptied}
    return with_fields_named(changes, MISSING, missing)


def _without_column(messages: pl.Series, among: pl.Series, table: Table, field: str) -> pl.Series:
    """A column that is empty or holds JSON stands for the fields inside it too."""
    names = upstream_names(table.renamed, field)
    parents = [parent for name in names for parent in parents_of(name)]
    unless = [crossing_pattern(parents), rf"{member_pattern(parents)}\s*null"] if parents else []
    return without_member(messages, among, names, unless)


def _may_be_flattened_rows(changes: pl.DataFrame, batch: Messages, table: Table, emptied: list[str]) -> pl.Series:
    """The flattened events that lack one of the fields, as a file's rows do that have no column for it."""
    found = pl.repeat(False, len(changes), eager=True)
    flattened = changes.select(IS_VERSION & pl.col(BARE) & flagged(Flag.LOGGED | Flag.SNAPSHOT)).to_series()
    if emptied and flattened.any():
        messages = pl.Series(batch.values, dtype=pl.Binary).gather(changes[INDEX])
        for name in emptied:
            found |= _without_column(messages, flattened & changes[name].is_null(), table, name)
    return found


def key_change_deletions(changes: pl.DataFrame, batch: Messages | Rows) -> list[int]:
    """The deletions by which Debezium changes a key. Ignoring one would count its record twice."""
    if isinstance(batch, Rows) or batch.headers is None:
        return []
    deletions = changes.filter(pl.col(KIND) == Kind.DELETE)[INDEX]
    (new_keys,) = _header_values(batch.headers, deletions, NEW_KEY_HEADER)
    return deletions.filter(new_keys.is_not_null()).to_list()


def _header_values(headers: Sequence[Headers | None], indexes: pl.Series, *names: str) -> list[pl.Series]:
    """For each name, that header of the messages at `indexes`; null where a message has none."""
    found = headers.gather(indexes) if isinstance(headers, LazyParts) else [headers[at] for at in indexes.to_list()]
    if not any(found):
        return [pl.Series(name, dtype=pl.Binary).clear(len(indexes)) for name in names]
    named = [dict(pairs or ()) for pairs in found]
    return [pl.Series(name, [one[name] or b"" if name in one else None for one in named], pl.Binary) for name in names]
