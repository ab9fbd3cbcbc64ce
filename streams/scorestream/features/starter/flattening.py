"""Turns the changes of one table into a sample, with a column for each path into their rows."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import polars as pl

from scorestream.connectors.files.tabular import is_name
from scorestream.connectors.formats import toast
from scorestream.errors import ScorestreamError
from scorestream.features.starter.declaring import declare
from scorestream.features.starter.defaults import defaulted_fields
from scorestream.features.starter.envelopes import Change, Row, is_reference, loads
from scorestream.features.starter.sample import MESSAGE_KEY, PAGE_HINT, Sample
from scorestream.model.definitions.table import FieldType

_DEEPEST = 4
_KEYED_BY_RECORD = ("debezium", "maxwell", "canal", "goldengate", "cockroach", "salesforce")

# By the last part of a type's name in a Connect, Avro or JSON schema, the most telling first.
_SCHEMA_TYPES: dict[FieldType, str] = {
    "list": "array",
    "datetime": "ZonedTimestamp|IsoTimestamp|(local-)?timestamp-m(illi|icro)s|date-time",
    "date": "IsoDate|date",
    "duration": "duration",
    "decimal": "VariableScaleDecimal|decimal|float(32|64)?|double|number",
    "integer": "int(8|16|32|64|eger)?|long",
    "boolean": "boolean",
    "text": "string|bytes|enum",
}


def sample_of(origin: str, name: str, changes: list[Change]) -> Sample:
    if not changes:
        raise ScorestreamError(f"{origin} has no records to learn from")
    if any(change.envelope == "debezium" for change in changes):  # only some of a flattened feed's messages may show it
        changes = [replace(one, envelope="debezium") if one.envelope == "plain" else one for one in changes]
    envelope: str | dict[str, Any] = Counter(change.envelope for change in changes).most_common(1)[0][0]
    changes = [change for change in changes if change.envelope == envelope]
    if envelope == "plain" and (declared := declare(changes)) and declared[1]:
        envelope, changes = declared
    counts = Counter(change.table for change in changes for _ in change.rows if isinstance(change.table, str))
    tables = tuple(table for table, _ in counts.most_common())
    changes = [change for change in changes if not tables or change.table == tables[0]]
    rows = [dict(_flat(row, "")) for change in changes for row in change.rows]
    if not any(rows):
        hint = f"; {PAGE_HINT}" if len(rows) == 1 else ""
        raise ScorestreamError(f"the records of {origin} have no fields to learn from{hint}")
    cells, key = _keyed(pl.DataFrame(rows, schema=dict.fromkeys(chain.from_iterable(rows), pl.String)), changes)
    if key and any(change.is_partial for change in changes):
        cells = cells.with_columns(pl.exclude(key).forward_fill().over(key))
    # A producer of plain records may key them by a customer, for their order.
    is_sure = len(key) > 1 or envelope in _KEYED_BY_RECORD
    return Sample(
        origin,
        tables[0].rpartition(".")[2] if tables else name,
        cells,
        envelope=envelope,
        is_log=all(change.is_log for change in changes),
        last_sent=max((change.sent for change in changes if change.sent), default=None),
        key=key if is_sure else (),
        likely_key=key[0] if key else None,
        types=_schema_types(changes, cells.columns),
        tables=tables,
        defaulted=defaulted_fields(changes),
    )


def _keyed(cells: pl.DataFrame, changes: list[Change]) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """The fields that the messages name as the key or that hold its values. Those only in the key join the cells."""
    named = (tuple(map(str, one.key_fields)) for one in changes if isinstance(one.key_fields, list))
    if key := next((fields for fields in named if fields and set(fields) <= set(cells.columns)), ()):
        return cells, key
    given = _message_keys([change.key for change in changes for _ in change.rows], cells)
    absent = [part for part in given if part.name not in cells]
    # Some feeds key every message by its table's name, and only a plain record may lack its key altogether.
    is_constant = len(changes) > 1 and all(part.n_unique() == 1 for part in given)
    if absent and (is_constant or (absent[0].name == MESSAGE_KEY and changes[0].envelope != "plain")):
        return cells, ()
    return cells.with_columns(absent), tuple(part.name for part in given)


def _message_keys(keys: list[Any], cells: pl.DataFrame) -> list[pl.Series]:
    """A column for each part of the keys. One without a name takes that of the field which has the same values."""
    if all(isinstance(key, dict) for key in keys):
        flat = [dict(_flat(key, "")) for key in keys]
        return [pl.Series(name, [key.get(name) for key in flat], pl.String) for name in flat[-1]]
    arrays = [key if isinstance(key, list) else [key] for key in keys]
    if len(set(map(len, arrays))) > 1 or not all(isinstance(part, str) for key in arrays for part in key):
        return []
    parts = [pl.Series(list(map(_whole, values))) for values in zip(*arrays, strict=True)]
    names = [next((column.name for column in cells if column.equals(part)), MESSAGE_KEY) for part in parts]
    is_clear = len(parts) == 1 or len(set(names) - {MESSAGE_KEY}) == len(parts)
    return list(map(pl.Series.alias, parts, names)) if is_clear else []


def _flat(row: Row, prefix: str) -> Iterator[tuple[str, str | None]]:
    for name, value in row.items():
        if not is_name(name) or ("." in name and (prefix or isinstance(value, dict))):
            continue  # no dotted path leads here
        path = _whole(prefix + name)
        if is_reference(value):
            label = value.get("display_value")
            value = value.get("value") or str(value.get("link", "")).rpartition("/")[2]
            if isinstance(label, str) and label != value:
                yield f"{path}.display_value", _whole(label) or None
        if isinstance(value, str) and value.startswith('{"'):
            value = loads(value) or value
        if isinstance(value, dict) and value.keys() == {"scale", "value"}:
            yield path, None  # a decimal in base64, whose type the schema gives
        elif isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.") if prefix.count(".") < _DEEPEST else ()
        elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            if labels := [item["name"] for item in value if isinstance(item, dict) and "name" in item]:
                yield f"{path}.name", _text(labels)
        else:
            yield path, None if value in (None, [], toast.TEXT) else _text(value)


def _text(value: Any) -> str | None:
    return _whole(value if isinstance(value, str) else json.dumps(value, default=str)).strip() or None


def _whole(text: str) -> str:
    """JSON may hold half of a surrogate pair, which a frame cannot."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _schema_types(changes: list[Change], columns: list[str]) -> dict[str, FieldType]:
    """Where a field's type has changed, the latest schema wins."""
    types: dict[str, FieldType] = {}
    for nest, layout in {id(one.layout): (one.nest, one.layout) for one in changes if one.layout}.values():
        for name in columns:
            given = layout.type_names.get(nest + name, [])
            given = ["array"] if "array" in layout.type_names.get(nest + name.rpartition(".")[0], ()) else given
            words = [str(w).rpartition(".")[2] for one in given for w in (one if isinstance(one, list) else [one])]
            fitting = (kind for kind, pattern in _SCHEMA_TYPES.items() if any(re.fullmatch(pattern, w) for w in words))
            logical = layout.logical.get(nest + name)
            if kind := logical.type if logical and "array" not in words else next(fitting, None):
                types[name] = kind  # type: ignore[assignment]
    return types
