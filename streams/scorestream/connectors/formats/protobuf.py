"""Turns Protobuf messages into JSON. It needs the extra `protobuf`.

Protobuf's own JSON would leave decimals and dates as objects, and leave out zeros and `false`, which are values here.
"""

import math
from base64 import b64encode
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import orjson
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.jsontext import dumps_exactly
from scorestream.connectors.formats.protobuf_schemas import compiled
from scorestream.connectors.formats.values.logical import Layout, layout_of

Convert = Callable[[Any], Any]

_DEEPEST = 5  # of the members in a layout, since a type may hold itself


def _timestamp(time: Any) -> str:
    try:
        return str(time.ToJsonString())
    except ValueError:  # outside the years 1 to 9999
        return "infinity" if time.seconds > 0 else "-infinity"


def _decimal(number: Any) -> orjson.Fragment:
    return orjson.Fragment(str(Decimal(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}")))


# The types that stand for one value, each with its JSON Schema type or format.
_VALUES: dict[str, tuple[str, Convert]] = {
    "google.protobuf.Timestamp": ("date-time", _timestamp),
    "google.protobuf.Duration": ("duration", lambda span: span.ToJsonString()),
    **{f"google.protobuf.{name}": ("object", MessageToDict) for name in ("Struct", "Value", "ListValue")},
    "google.type.Date": ("date", lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}" if day.ByteSize() else None),
    "google.type.TimeOfDay": ("time", lambda at: f"{at.hours}:{at.minutes:02}:{at.seconds:02}.{at.nanos:09}"),
    "google.type.Decimal": ("number", lambda number: number.value),
    "confluent.type.Decimal": ("number", _decimal),
}
_SCALARS = {
    FieldDescriptor.CPPTYPE_BOOL: "boolean",
    FieldDescriptor.CPPTYPE_STRING: "string",
    FieldDescriptor.CPPTYPE_ENUM: "enum",
    FieldDescriptor.CPPTYPE_FLOAT: "number",
    FieldDescriptor.CPPTYPE_DOUBLE: "number",
}


class ProtobufFile:
    """The message types of one schema. Raises `ValueError` if that is malformed."""

    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        self._file = compiled(text, tuple(references.items()))
        self._types: dict[tuple[int, ...], tuple[Layout, Callable[[bytes], bytes]]] = {}

    def __call__(self, rest: bytes) -> tuple[int, Layout, Callable[[bytes], bytes]]:
        """What follows a schema's id starts with indexes that pick a type. Gives their size, and that type's format."""
        size, indexes = _indexes(rest)
        if indexes not in self._types:
            kind = self._type(indexes)
            self._types[indexes] = layout_of(_schema(kind, _DEEPEST)), _reader(kind)
        return size, *self._types[indexes]

    def _type(self, indexes: tuple[int, ...]) -> Descriptor:
        kinds = list(self._file.message_types_by_name.values())
        for index in indexes:
            if not 0 <= index < len(kinds):
                raise Unreadable("it names a message type that its Protobuf schema does not have")
            kind: Descriptor = kinds[index]
            kinds = list(kind.nested_types)
        return kind


def _indexes(rest: bytes) -> tuple[int, tuple[int, ...]]:
    """A count and that many numbers, as zigzag varints. A count of zero stands for the first type."""
    numbers, number, shift = [], 0, 0
    for size, byte in enumerate(rest[:100], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1 ^ -(number & 1))
            number = shift = 0
            if len(numbers) == numbers[0] + 1:
                return size, tuple(numbers[1:]) or (0,)
    raise Unreadable("it does not say which type of its Protobuf schema it has")


def _reader(kind: Descriptor) -> Callable[[bytes], bytes]:
    parse, convert = GetMessageClass(kind).FromString, _message(kind, {})

    def to_json(body: bytes) -> bytes:
        try:
            return dumps_exactly(convert(parse(body)))
        except Exception as error:  # the library has no one kind of error
            raise Unreadable(f"it does not follow its Protobuf schema ({type(error).__name__})") from error

    return to_json


def _is_wrapper(kind: Descriptor) -> bool:
    return bool(kind.file.name == "google/protobuf/wrappers.proto")


def _message(kind: Descriptor, known: dict[str, Convert]) -> Convert:
    if kind.full_name in _VALUES:
        return _VALUES[kind.full_name][1]
    if _is_wrapper(kind):
        inner = _one(kind.fields[0], known)
        return lambda wrapper: inner(wrapper.value)
    if kind.full_name not in known:
        fields: list[tuple[str, bool, Convert]] = []

        def convert(message: Message) -> dict[str, Any]:
            return {
                name: None if optional and not message.HasField(name) else read(getattr(message, name))
                for name, optional, read in fields
            }

        known[kind.full_name] = convert
        fields += [(field.name, field.has_presence, _field(field, known)) for field in kind.fields]
    return known[kind.full_name]


def _field(field: FieldDescriptor, known: dict[str, Convert]) -> Convert:
    if field.message_type and field.message_type.GetOptions().map_entry:
        value = _one(field.message_type.fields_by_name["value"], known)
        return lambda entries: {str(key): value(entries[key]) for key in sorted(entries)}
    one = _one(field, known)
    return (lambda values: list(map(one, values))) if field.is_repeated else one


def _one(field: FieldDescriptor, known: dict[str, Convert]) -> Convert:
    if field.message_type:
        return _message(field.message_type, known)
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    if field.type == field.TYPE_BYTES:
        return lambda data: b64encode(data).decode()
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        shortest = np.float32 if field.type == field.TYPE_FLOAT else float
        return lambda number: float(str(shortest(number))) if math.isfinite(number) else str(number)
    return lambda value: value


def _schema(kind: Descriptor, depth: int) -> dict[str, Any]:
    """The JSON Schema of what `_message` gives."""
    if kind.full_name in _VALUES:
        return {"type": _VALUES[kind.full_name][0]}
    if not depth or kind.GetOptions().map_entry:
        return {"type": "object"}
    members = {}
    for field in kind.fields:
        inner = field.message_type
        one = _schema(inner, depth - 1) if inner else {"type": _SCALARS.get(field.cpp_type, "integer")}
        is_array = field.is_repeated and not (inner and inner.GetOptions().map_entry)
        members[field.name] = {"type": "array", "items": one} if is_array else one
    return members["value"] if _is_wrapper(kind) else {"type": "object", "properties": members}
