"""Protobuf through a registry, and the names of framings that are not read."""

import gzip
from base64 import b64encode
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from scorestream.connectors.formats import faults
from scorestream.connectors.formats.registry import Registry
from scorestream.engine.versions import MISSING
from tests.formats.feeding import MS, accepted, causes, decoder, events, messages
from tests.support.protobuf import SCHEMAS, proto_message
from tests.support.registry import framed, schema_registry

pytest.importorskip("grpc_tools")


@pytest.fixture(scope="module")
def registry():
    """One that has no address, and has only the schemas that another stored."""
    stored = {}
    with schema_registry(SCHEMAS) as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        letter, *_ = (
            decoder(registry=Registry(schemas=stored)).decode(messages(framed(2, b"\0"), proto_message())).rejected
        )
    assert letter.cause == faults.NO_SCHEMA and "schema 2 cannot be read: line 1:" in letter.reason
    return Registry({}, stored)


def test_values_are_read_as_what_they_stand_for(registry):
    given = {
        "state": "CLOSED",
        "at": {"seconds": MS // 1000, "nanos": 5000},
        "took": {"seconds": 90},
        "due": {"year": 2024, "month": 3, "day": 1},
        "cost": {"value": b"\xfe\xd4", "scale": 2},
        "rate": 0.1,
        "count": 3,
        "rank": {"value": 0},
        "labels": {"a": "b"},
        "sizes": {"a": 4},
        "team": {"name": "x", "parent": {"name": "y"}},
        "helpers": [{"name": "p"}, {"name": "q"}],
    }
    fields = {
        "state": "text",
        "at": "datetime",
        "took": "duration",
        "due": "date",
        "cost": "decimal",
        "rate": "decimal",
    }
    fields |= {"count": "integer", "rank": "integer", "labels.a": "text", "team.parent.name": "text"}
    fields |= {"helpers.name": "list", "sizes.a": "integer", "dropped": "text"}
    batch = messages(proto_message(id=2**62, **given), proto_message(id=2), None, keys=[proto_message("Key", id=2)] * 3)
    versions = accepted(decoder(fields, registry), batch)
    assert events(versions) == [("UPDATE", str(2**62)), ("UPDATE", "2"), ("TOMBSTONE", "2")]
    times = (datetime(2024, 3, 1, 10, 0, 0, 5), timedelta(seconds=90), date(2024, 3, 1))
    assert versions.select(*fields).rows()[:2] == [
        ("CLOSED", *times, -3, Decimal("0.1"), 3, 0, "b", "y", ["p", "q"], 4, None),
        ("OPEN", None, None, None, None, 0, 0, *[None] * 6),
    ]
    assert versions[MISSING][0] == "dropped"


def test_a_message_picks_its_type_and_a_damaged_one_is_rejected(registry):
    """The first message is a `Ticket.Note`, the first type in the text of `Ticket`."""
    whole = proto_message(id=1, ssn="long enough")
    batch = messages(framed(1, b"\x04\x00\x00\x08\x05"), whole[:-3], framed(1, b"\x02\x10"), framed(1, b"\x80"))
    result = decoder(registry=registry).decode(batch)
    assert events(result.versions) == [("UPDATE", "5")]
    assert causes(result) == [(offset, faults.NO_SCHEMA) for offset in (1, 2, 3)]


def test_a_schema_may_come_serialized(monkeypatch):
    from google.protobuf import wrappers_pb2

    entry = {"schemaType": "PROTOBUF", "schema": b64encode(wrappers_pb2.DESCRIPTOR.serialized_pb).decode()}
    with schema_registry({1: entry}) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert Registry().read(framed(1, b"\x02\x04\x08\x07"))[2] == b'{"value":7}'


@pytest.mark.parametrize(
    ("value", "headers", "name"),
    [
        (b"\x03\x00" + b"u" * 16 + b"\x02", None, "AWS Glue"),
        (b"\xc3\x01" + b"f" * 8, None, "single-object"),
        (b"Obj\x01\x04", None, "container"),
        (b"\x00" + (7).to_bytes(8) + b"\x02", None, "Apicurio"),
        (b"\x02a", [("apicurio.value.globalId", b"7")], "in the header apicurio.value.globalId"),
        (gzip.compress(b"{}", mtime=0), None, "compressed"),
        ('{"id":1}'.encode("utf-16"), None, "UTF-16"),
        (b"<ticket/>", None, "XML"),
        (b"\x08\x01\x12\x04open", None, "bare Avro, Protobuf"),
    ],
)
def test_a_framing_that_is_not_read_is_named(value, headers, name):
    for exclude in ((), "ssn"):
        (letter,) = decoder(registry=Registry({}), exclude=exclude).decode(messages(value, headers=[headers])).rejected
        assert letter.cause == faults.UNSUPPORTED and name in letter.reason
