"""Judges which changes may take the key fields that their rows lack from their messages' keys.

Producers also key their messages by other things, such as a tenant. So a row that seems to have its key under another
spelling, or to lie in an envelope that the table does not name, is rejected instead.
"""

from collections.abc import Collection

import polars as pl

from scorestream.connectors.formats.documents import INDEX, Documents
from scorestream.connectors.formats.envelopes.base import PARTIAL, Envelope
from scorestream.connectors.formats.field_names import folded, member_pattern, upstream_names
from scorestream.connectors.formats.nested import held, rows_in
from scorestream.engine.versions import KEY, KIND, Kind
from scorestream.model.definitions.table import Table

_ENVELOPED = r'"(?:after|before|data|metadata|__crdb__|ChangeEventHeader)"\s*:\s*\[?\s*"?\{'


def keyless_rows(
    changes: pl.DataFrame, documents: Documents, table: Table, fields: Collection[str], envelope: Envelope
) -> pl.Series:
    """The numbers of the rows of `changes` that lack a key and may take their message's."""
    others = [name for name in fields if name not in table.key]
    keyless = changes.with_row_index("::number").filter(pl.col(KEY).is_null(), pl.col(KIND) != Kind.TRUNCATE)
    versions = keyless.filter(pl.col(KIND) <= Kind.UPDATE)
    if versions.is_empty():
        return keyless["::number"]
    texts = pl.DataFrame({INDEX: documents.indexes, "::text": documents.texts}).unique(INDEX)
    versions = versions.join(texts, on=INDEX)
    blank = pl.all_horizontal(~pl.col(PARTIAL), *(pl.col(name).is_null() for name in others))
    names = [name for field in others for name in upstream_names(table.renamed, field)]
    refused: list[int] = []
    for field in table.key:
        spellings = {folded(name) for name in upstream_names(table.renamed, field)}
        loosely = "|".join(r"[\W_]?".join(map(pl.escape_regex, name)) for name in sorted(spellings))
        mentioned = pl.col("::text").str.contains(rf'(?i)(?:{loosely})[\W_]?"\s*:')
        suspects = versions.filter(pl.col(field).is_null(), blank | mentioned)
        hidden = pl.col("::text").str.contains(f"{_ENVELOPED}|{member_pattern(names)}" if names else _ENVELOPED)
        for number, text, is_hidden in suspects.select("::number", "::text", blank & hidden).iter_rows():
            rows = rows_in(message := held(text), envelope.nests)
            members = {name for row in rows for name in row}
            elsewhere = is_hidden and rows == [message] and members.isdisjoint(name.partition(".")[0] for name in names)
            respelled = field != "_id" and not spellings.isdisjoint(map(folded, members))  # MongoDB's is not `id`
            if not rows or elsewhere or respelled or field in members:
                refused.append(number)
    return keyless["::number"].filter(~keyless["::number"].is_in(refused))
