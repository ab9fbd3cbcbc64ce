"""Names the formats and framings that are not read, so that a dead letter says what its message is."""

import re

from scorestream.connectors.formats.batches import Headers
from scorestream.connectors.formats.faults import NO_SCHEMA, NOT_JSON, UNSUPPORTED

_REFRAME = "send it as JSON, or in Confluent's framing"
_STARTS = (
    (rb"\x03[\x00\x05].{16}", f"it is framed by the AWS Glue Schema Registry; {_REFRAME}"),
    (rb"\xc3\x01.{8}", f"it has Avro's single-object encoding; {_REFRAME}"),
    (rb"Obj\x01", f"it is an Avro container file; {_REFRAME}"),
    (rb"\x00{6}..[^\x00]", "it seems to have Apicurio's schema id of eight bytes; have the producer write Confluent's"),
    (
        rb"\x1f\x8b|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\x82SNAPPY",
        "it is compressed itself; use the producer's compression",
    ),
    (rb"\xac\xed\x00\x05", "it is a serialized Java object; send it as JSON"),
    (rb"\xff\xfe|\xfe\xff|\{\x00|\x00\{\x00", "it is UTF-16 text; send it as UTF-8"),
    (rb"\s*<[?\w]", "it is XML; send it as JSON"),
    (rb"Struct\{", "it is from Kafka Connect's StringConverter; use the JsonConverter"),
)
_ID_HEADER = re.compile(r"__value_schema_id|apicurio\.value\.\w+Id")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def renamed_fault(cause: str, reason: str, value: bytes | None, headers: Headers | None) -> tuple[str, str]:
    """The fault of a message that could not be parsed, in its format's name where that can be told."""
    if not value or cause not in (NOT_JSON, NO_SCHEMA) or value.startswith(b'{"'):
        return cause, reason
    for name, text in headers or ():
        if _ID_HEADER.fullmatch(name) or (name.lower() == "content-type" and (text or b"").startswith(b"avro/binary+")):
            return UNSUPPORTED, f"its schema's id is in the header {name}; {_REFRAME}"
    for start, name in _STARTS:
        if re.match(start, value, re.DOTALL):
            return UNSUPPORTED, name
    if (
        cause == NOT_JSON
        and value[0] > 1
        and value[:1] != b"{"
        and (_CONTROL.search(value[:200]) or 0x80 <= value[0] < 0xC0)
    ):
        return UNSUPPORTED, f"it is binary with no schema id, as bare Avro, Protobuf or MessagePack is; {_REFRAME}"
    return cause, reason
