"""What a schema says: which members a message has, and by its logical types what a number or base64 text means."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from scorestream.connectors.formats.values import fields
from scorestream.connectors.formats.values.numbers import NUMBER_MARK
from scorestream.connectors.formats.values.spelling import Spelling
from scorestream.engine.versions import SEPARATOR, plain_text
from scorestream.model.definitions.table import TimeUnit
from scorestream.model.expressions.tree import Type


@dataclass(frozen=True)
class Logical:
    type: Type
    unit: TimeUnit | None = None
    wall_clock: bool = False
    scale: int | None = 0  # None where each value has its own


@dataclass(frozen=True)
class Layout:
    """A schema's members, by dotted path. A message without a schema has an empty one."""

    logical: dict[str, Logical] = field(default_factory=dict)
    members: set[str] = field(default_factory=set)
    records: set[str] = field(default_factory=set)  # those whose members are listed, unlike a map's; "" is the top
    type_names: dict[str, list[Any]] = field(default_factory=dict)  # what the schema calls each one's type, for `init`

    def lacks(self, path: str) -> bool:
        if path in self.members:
            return False
        parent = path.rpartition(".")[0]
        return parent in self.records or (bool(parent) and self.lacks(parent))


_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_NAMING = ("connect.name", "name", "logicalType", "format", "type")
_VARIABLE_DECIMAL = Logical("decimal", scale=None)
_TIMES = {
    _CONNECT + "Date": Logical("date", "days", wall_clock=True),
    _CONNECT + "Time": Logical("duration", "ms"),
    _CONNECT + "Timestamp": Logical("datetime", "ms"),
    _DEBEZIUM + "Date": Logical("date", "days", wall_clock=True),
    _DEBEZIUM + "Time": Logical("duration", "ms"),
    _DEBEZIUM + "MicroTime": Logical("duration", "us"),
    _DEBEZIUM + "NanoTime": Logical("duration", "ns"),
    _DEBEZIUM + "MicroDuration": Logical("duration", "us"),
    _DEBEZIUM + "NanoDuration": Logical("duration", "ns"),
    _DEBEZIUM + "Timestamp": Logical("datetime", "ms", wall_clock=True),
    _DEBEZIUM + "MicroTimestamp": Logical("datetime", "us", wall_clock=True),
    _DEBEZIUM + "NanoTimestamp": Logical("datetime", "ns", wall_clock=True),
}


def layout_of(schema: Any) -> Layout:
    """Of a Connect, Avro or JSON schema. Raises `ValueError` for one that is malformed."""
    layout = Layout()
    try:
        _walk(schema, (), {}, layout)
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError("it is not laid out as a schema") from error
    return layout


def _walk(node: Any, path: tuple[str, ...], records: dict[str, Any], layout: Layout) -> None:
    layout.members.add(dotted := ".".join(path))
    layout.type_names.setdefault(dotted, []).extend(map(node.get, _NAMING) if isinstance(node, dict) else [node])
    if isinstance(node, str):  # Avro spells a record out once; `after` only names what `before` is
        name = node.rpartition(".")[2]
        if name in records and len(path) <= 2:
            _walk(records[name], path, records, layout)
    elif isinstance(node, list):
        for branch in node:
            _walk(branch, path, records, layout)
    elif isinstance(node, bool):  # a JSON Schema that allows anything, or nothing
        return
    elif logical := _logical(node):
        layout.logical[dotted] = logical
    else:
        if _name(node) == "io.debezium.data.VariableScaleDecimal":
            layout.logical[dotted] = _VARIABLE_DECIMAL
        _walk([*node.get("oneOf", []), *node.get("anyOf", []), *node.get("allOf", [])], path, records, layout)
        if isinstance(items := node.get("items"), dict | list | str):  # a path leads through an array to its elements
            _walk(items, path, records, layout)
        if node.get("properties") or node.get("fields"):
            layout.records.add(dotted)
        for name, child in node.get("properties", {}).items():
            _walk(child, (*path, name), records, layout)
        for child in node.get("fields", []):
            name, child = (child["field"], child) if "field" in child else (child["name"], child["type"])
            _walk(child, (*path, name), records, layout)
        if node.get("type") == "record":
            records[node["name"].rpartition(".")[2]] = node


def _name(node: Mapping[str, Any]) -> str | None:
    return node.get("connect.name") or node.get("title") or node.get("name")


def _logical(node: Mapping[str, Any]) -> Logical | None:
    name = _name(node)
    if name == _CONNECT + "Decimal":
        return Logical("decimal", scale=int((node.get("parameters") or node["connect.parameters"])["scale"]))
    return _TIMES.get(name or "")


def apply(cells: pl.Series, logical: Logical, type: Type, spelling: Spelling) -> tuple[pl.Series, Spelling]:
    """The cells and spelling with which a field of this logical type is read as `type`."""
    if type == "list":
        return _by_element(cells, logical, spelling), spelling
    if logical.scale is None:  # `cells` has put such an object together already
        return cells, spelling
    if logical.type == "decimal":
        cells = cells.zip_with(cells.str.ends_with(NUMBER_MARK), scaled(cells, str(logical.scale)).fill_null(cells))
        return (_as_text(cells) if type == "text" else cells), spelling
    spelling = replace(spelling, unit=logical.unit, wall_clock=logical.wall_clock, serial=False)
    if type == "text":
        cells = plain_text(fields.read(cells, logical.type, spelling)).fill_null(cells)
    return cells, spelling


def _by_element(cells: pl.Series, logical: Logical, spelling: Spelling) -> pl.Series:
    """With each element as it would be in a text field. NUMBER_MARK comes first among decimals that are not base64."""
    arrays = cells.str.ends_with(SEPARATOR).fill_null(False)
    lists = cells.filter(arrays).str.split(SEPARATOR)
    rows = pl.DataFrame({"row": arrays.arg_true(), "element": lists, "numbers": lists.list.first() == NUMBER_MARK})
    rows = rows.explode("element", empty_as_null=False).filter(pl.col("element") != NUMBER_MARK)
    if rows.is_empty():
        return cells
    elements = rows["element"]
    if logical.scale is None:
        value, scale = (elements.str.extract(rf'"{name}": "?([^",}}]*)') for name in ("value", "scale"))
        elements = _as_text(scaled(value, scale)).fill_null(elements)
    else:
        elements = apply((elements + NUMBER_MARK).zip_with(rows["numbers"], elements), logical, "text", spelling)[0]
    joined = (
        rows.with_columns(element=elements)
        .filter(rows["element"] != "")
        .group_by("row", maintain_order=True)
        .agg(pl.col("element"))
    )
    return cells.clone().scatter(joined["row"], joined["element"].list.join(SEPARATOR) + SEPARATOR)


def scaled(encoded: pl.Series, scale: pl.Series | str) -> pl.Series:
    """Base64 two's-complement integers as decimal text with `scale` places; null for other cells."""
    digits = encoded.str.decode("base64", strict=False).bin.encode("hex")
    padded = digits.str.pad_start(32, "f").zip_with(digits >= "8", digits.str.pad_start(32, "0"))
    unscaled = padded.set(digits == "", None).str.decode("hex").bin.reinterpret(dtype=pl.Int128, endianness="big")
    return (unscaled.cast(pl.String) + "e-" + scale).str.replace("--", "+", literal=True)


def _as_text(numbers: pl.Series) -> pl.Series:
    """As Polars writes a JSON number, so that a key is the same text by either way."""
    return plain_text(fields.read(numbers, "decimal", Spelling())).fill_null(numbers)
