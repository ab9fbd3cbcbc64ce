"""Reads Avro, Protobuf and JSON Schema messages through a Schema Registry."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol
from uuid import UUID

import orjson

from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.values.logical import Layout, layout_of
from scorestream.errors import ScorestreamError

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

PREFIX = "SCORESTREAM_REGISTRY_"

_NEEDS_EXTRA = "{} needs an extra: pip install 'scorestream[{}]'"
_FRAME_SIZES = {b"\x00": 5, b"\x01": 17}  # a magic byte, then the schema's number or GUID
FRAMES = list(_FRAME_SIZES)
AS_JSON = b"\x00\xffjson"  # before a frame: what follows the frame has been turned into JSON. No id is negative.

# Given what follows a schema's id: how much of that is still the frame, the layout, and what turns the body into JSON.
_Format = Callable[[bytes], tuple[int, Layout, Callable[[bytes], bytes]]]


class Schemas(Protocol):
    """Where schemas are kept, as texts by id. A dictionary will do."""

    def get(self, id: str, /) -> str | None: ...

    def __setitem__(self, id: str, schema: str, /) -> None: ...


@dataclass(frozen=True)
class _Schema:
    """Stores keep it as JSON, so its fields must keep their names."""

    type: str
    text: str
    references: dict[str, str]  # as `Registry._referred` gives them


def configured() -> dict[str, str]:
    """The client's settings: `SCORESTREAM_REGISTRY_BASIC_AUTH_USER_INFO` is `basic.auth.user.info`."""
    named = {name.removeprefix(PREFIX): value for name, value in os.environ.items() if name.startswith(PREFIX)}
    return {name.lower().replace("_", "."): value for name, value in named.items() if value}


class Registry:
    """Connects only for a schema that `schemas` lacks, and adds it there."""

    def __init__(self, settings: Mapping[str, Any] | None = None, schemas: Schemas | None = None) -> None:
        self._schemas: Schemas = {} if schemas is None else schemas
        self._settings = dict(configured() if settings is None else settings)
        self._formats: dict[bytes, _Format | str] = {}

    def read(self, value: bytes) -> tuple[bytes, Layout, bytes]:
        """A message's frame, which names its schema, and its layout, and the message as JSON."""
        is_json, value = value.startswith(AS_JSON), value.removeprefix(AS_JSON)
        size = _FRAME_SIZES.get(value[:1])
        if size is None or len(value) < size:
            raise Unreadable("it is neither JSON nor framed by a Schema Registry")
        frame = value[:size]
        format = self._formats.get(frame) or self._formats.setdefault(frame, self._format(frame))
        if isinstance(format, str):
            raise Unreadable(format)
        more, layout, to_json = format(value[size:])
        frame, body = value[: size + more], value[size + more :]
        return frame, layout, body if is_json else to_json(body)

    def forget_failures(self) -> None:
        """A schema that was missing may be there by the next batch."""
        known = self._formats.copy()  # another thread may be adding to it
        self._formats = {frame: format for frame, format in known.items() if not isinstance(format, str)}

    @cached_property
    def _client(self) -> "SchemaRegistryClient":
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ImportError as error:
            raise ScorestreamError(_NEEDS_EXTRA.format("A Schema Registry", "avro")) from error
        numeric = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms", "cache.capacity")
        try:
            settings = {name: int(value) if name in numeric else value for name, value in self._settings.items()}
            return SchemaRegistryClient.new_client(settings)
        except (ValueError, TypeError, OSError) as error:
            raise ScorestreamError(f"The {PREFIX}* settings are wrong: {self._without_secrets(error)}") from None

    def _format(self, frame: bytes) -> _Format | str:
        """The format of the messages that start with `frame`, or why they cannot be read."""
        id = int.from_bytes(frame[1:]) if len(frame) == 5 else str(UUID(bytes=frame[1:]))
        stored = self._schemas.get(str(id))
        found = _Schema(**orjson.loads(stored)) if stored else self._fetch(id)
        if isinstance(found, str):
            return found
        if found.type not in ("AVRO", "PROTOBUF", "JSON"):
            return f"schema {id} is {found.type}, and only Avro, Protobuf and JSON Schema can be read"
        try:
            format = _format_of(found)
        except ValueError as error:
            return f"schema {id} cannot be read: {error}"
        except ImportError as error:
            raise ScorestreamError(_NEEDS_EXTRA.format(found.type.title(), found.type.lower())) from error
        if not stored:
            self._schemas[str(id)] = orjson.dumps(found).decode()
        return format

    def _fetch(self, id: int | str) -> _Schema | str:
        if "url" not in self._settings:
            return f"it is not JSON; if it is framed by a Schema Registry, set {PREFIX}URL"
        client = self._client
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            schema = client.get_schema(id) if isinstance(id, int) else client.get_schema_by_guid(id)
            type = schema.schema_type or "AVRO"
            return _Schema(type, schema.schema_str or "", self._referred(schema) if type != "JSON" else {})
        except Exception as error:  # the client passes on whatever its HTTP library raises
            # A plain 404 means a wrong address, unless the id is of a kind that the registry may have no route for.
            unknown = (40403,) if isinstance(id, int) and id < 2**31 else (40403, 404)
            if isinstance(error, SchemaRegistryError) and error.error_code in unknown:
                return f"the Schema Registry has no schema {id}"
            failure = self._without_secrets(error)
            raise ScorestreamError(f"The Schema Registry did not give schema {id}: {failure}") from None

    def _referred(self, schema: "Schema") -> dict[str, str]:
        """By name, the texts of the schemas that it refers to, each after those that it refers to in turn."""
        found: dict[str, str] = {}
        for reference in schema.references or ():
            other = self._client.get_version(reference.subject or "", reference.version or 0, deleted=True).schema
            found |= self._referred(other) | {reference.name or "": other.schema_str or ""}
        return found

    def _without_secrets(self, error: Exception) -> str:
        text = str(error) or type(error).__name__
        for name, value in self._settings.items():
            if "@" in str(value) or any(word in name for word in ("user.info", "password", "secret", "token")):
                text = text.replace(str(value), "***")
        return text


def _format_of(schema: _Schema) -> _Format:
    """Raises `ValueError` for a malformed schema."""
    if schema.type == "PROTOBUF":
        from scorestream.connectors.formats.protobuf import ProtobufFile

        return ProtobufFile(schema.text, schema.references)
    declared = orjson.loads(schema.text)
    to_json: Callable[[bytes], bytes] = bytes
    if schema.type == "AVRO":
        from scorestream.connectors.formats.avro import avro_reader

        to_json = avro_reader(declared, schema.references.values())
    only = 0, layout_of(declared), to_json
    return lambda rest: only
