"""Turns the changes of one table into a sample, with a column for each path into their rows."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from scorestream.connectors.files.tabular import is_name
from scorestream.errors import ScorestreamError
from scorestream.features.starter.defaults import defaulted_fields
from scorestream.features.starter.messages import Change, is_reference
from scorestream.features.starter.sample import Sample
from scorestream.model.definitions.table import FieldType

_DEEPEST = 4
_TOAST = "__debezium_unavailable_value"

# By the last part of a type's name in a Connect, Avro or JSON schema, the most telling first.
_SCHEMA_TYPES: dict[FieldType, str] = {
    "list": "array",
    "datetime": "ZonedTimestamp|IsoTimestamp|(local-)?timestamp-m(illi|icro)s|date-time",
    "date": "IsoDate|date",
    "decimal": "VariableScaleDecimal|decimal|float(32|64)?|double|number",
    "integer": "int(8|16|32|64|eger)?|long",
    "boolean": "boolean",
    "text": "string|bytes|enum",
}


def sample_of(origin: str, name: str, changes: list[Change]) -> Sample:
    if not changes:
        raise ScorestreamError(f"{origin} has no records to learn from")
    envelope = Counter(change.envelope for change in changes).most_common(1)[0][0]
    changes = [change for change in changes if change.envelope == envelope]
    counts = Counter(change.table for change in changes for _ in change.rows if isinstance(change.table, str))
    tables = tuple(table for table, _ in counts.most_common())
    changes = [change for change in changes if not tables or change.table == tables[0]]
    rows = [dict(_flat(row, "")) for change in changes for row in change.rows]
    if not any(rows):
        raise ScorestreamError(f"the records of {origin} have no fields to learn from")
    cells = pl.DataFrame(rows, schema=dict.fromkeys(chain.from_iterable(rows), pl.String))
    keys = (
        tuple(map(str, key)) for one in changes if isinstance(key := one.key_fields or one.key, list | dict) and key
    )
    bare = pl.Series(
        [one.key if isinstance(one.key, str) else None for one in changes for _ in one.rows], dtype=pl.String
    )
    return Sample(
        origin,
        tables[0].rpartition(".")[2] if tables else name,
        cells,
        envelope=envelope,
        is_log=all(change.is_log for change in changes),
        last_sent=max((change.sent for change in changes if change.sent), default=None),
        key=next((key for key in keys if set(key) <= set(cells.columns)), ()),
        likely_key=next((column.name for column in cells if bare.count() and (column == bare).all()), None),
        types=_schema_types(changes, cells.columns),
        tables=tables,
        defaulted=defaulted_fields(changes),
    )


def _flat(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | None]]:
    for name, value in row.items():
        if not is_name(name) or "::" in name or ("." in name and (prefix or isinstance(value, dict))):
            continue  # no dotted path leads here
        if is_reference(value):
            label = value.get("display_value")
            value = value.get("value") or str(value.get("link", "")).rpartition("/")[2]
            if isinstance(label, str) and label != value:
                yield _whole(f"{prefix}{name}.display_value"), _whole(label) or None
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.") if prefix.count(".") < _DEEPEST else ()
        elif not (isinstance(value, list) and any(isinstance(item, dict | list) for item in value)):
            text = value if value is None or isinstance(value, str) else json.dumps(value)
            yield _whole(prefix + name), None if text == _TOAST else _whole(text or "").strip() or None


def _whole(text: str) -> str:
    """JSON may hold half of a surrogate pair, which a frame cannot."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _schema_types(changes: list[Change], columns: list[str]) -> dict[str, FieldType]:
    """Where a field's type has changed, the latest schema wins."""
    types: dict[str, FieldType] = {}
    for nest, layout in {id(one.layout): (one.nest, one.layout) for one in changes if one.layout}.values():
        for name in columns:
            given = layout.type_names.get(nest + name, ())
            words = [str(w).rpartition(".")[2] for one in given for w in (one if isinstance(one, list) else [one])]
            fitting = (kind for kind, pattern in _SCHEMA_TYPES.items() if any(re.fullmatch(pattern, w) for w in words))
            logical = layout.logical.get(nest + name)
            if kind := logical.type if logical and "array" not in words else next(fitting, None):
                types[name] = kind  # type: ignore[assignment]
    return types
