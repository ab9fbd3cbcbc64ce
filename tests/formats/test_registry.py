import os
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from scorestream.connectors.formats import faults
from scorestream.connectors.formats.registry import PREFIX
from scorestream.engine.versions import MISSING, UNKNOWN
from scorestream.errors import ScorestreamError
from tests.formats.feeding import MS, accepted, causes, decoder, events, messages
from tests.support.registry import avro_message, framed, record, schema_registry

pytest.importorskip("fastavro")

DECIMAL = "org.apache.kafka.connect.data.Decimal"
COST = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
COST |= {"connect.name": DECIMAL, "connect.parameters": {"scale": "2"}}


def refers_to(*names):
    return {"references": [{"name": name, "subject": name, "version": 7} for name in names]}


ROW = record(
    "db.Value",
    id="int",
    cost=["null", COST],
    at={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
    seen={"type": "long", "logicalType": "timestamp-millis"},
)
EVENT = record(
    "db.Envelope", before=["null", ROW], after=["null", "Value"], source=record("Source", ts_ms="long"), op="string"
)
KEY = record("Key", id="int")
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
TITLED = {"type": "integer", "title": "org.apache.kafka.connect.data.Timestamp"}
SCHEMAS = {
    1: {"schema": EVENT},
    2: {"schema": KEY},
    3: {
        "schema": {"type": "object", "properties": {"at": {"oneOf": [{"type": "null"}, TITLED]}}},
        "schemaType": "JSON",
    },
    4: {"schema": "", "schemaType": "PROTOBUF"},
    5: {"schema": ["null", record("Order", id="int", buyer="Person", seller="Firm")], **refers_to("Person", "Firm")},
    6: {"schema": record("Order", id="Undeclared")},
    8: {"schema": record("Lease", id="int", ends=["null", MILLIS], day={"type": "int", "logicalType": "date"})},
    "Person/versions/7": {"schema": record("Person", home="Place"), **refers_to("Place")},
    "Firm/versions/7": {"schema": record("Firm", seat="Place"), **refers_to("Place")},
    "Place/versions/7": {"schema": record("Place", town="string")},
}


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    for name in list(os.environ):
        if name.startswith(PREFIX) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with schema_registry(SCHEMAS) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield


def avro(id, value):
    return avro_message(id, SCHEMAS[id]["schema"], value)


def test_avro_and_json_schema_beside_plain_json():
    cost, ten = Decimal("123456789012345678901234.56"), datetime(2024, 3, 1, 10)
    row = {"id": 1, "cost": cost, "at": MS * 1000, "seen": ten.replace(tzinfo=UTC)}
    created = avro(1, {"before": None, "after": row, "source": {"ts_ms": MS}, "op": "c"})
    batch = messages(created, framed(3, b'{"id":2,"at":%d}' % MS), {"id": 3}, None, keys=[avro(2, {"id": 1})] * 4)
    table = decoder({"cost": "decimal", "at": "datetime", "seen": "datetime"}, envelope="debezium")
    assert events(accepted(table, batch), "cost", "at", "seen") == [
        ("CREATE", "1", cost, ten, ten),
        ("UPDATE", "2", None, ten, None),
        ("UPDATE", "3", None, None, None),
        ("TOMBSTONE", "1", None, None, None),
    ]


def test_an_avro_schema_may_refer_to_others():
    order = framed(5, b"\x02\x12\x08Oslo\x08Rome")  # the union's second branch, the id 9, and two towns
    versions = accepted(decoder({"buyer.home.town": "text", "seller.seat.town": "text"}), messages(order))
    assert events(versions, "buyer.home.town", "seller.seat.town") == [("UPDATE", "9", "Oslo", "Rome")]


def test_a_message_that_does_not_follow_a_known_schema_is_rejected():
    decoded = decoder().decode(
        messages(framed(1, b"\x7f"), framed(9, b""), framed(4, b""), framed(6, b"\x02"), b"\x00", avro(2, {"id": 1}))
    )
    assert causes(decoded) == [(offset, faults.NO_SCHEMA) for offset in range(5)]
    assert decoded.versions.height == 1


def test_a_failing_registry_rejects_nothing(monkeypatch):
    monkeypatch.setenv(PREFIX + "BASIC_AUTH_USER_INFO", "me:hunter2")
    with pytest.raises(ScorestreamError, match="Unauthorized") as raised:
        decoder().decode(messages(avro(2, {"id": 1})))
    assert "hunter2" not in str(raised.value)


def test_without_a_registry_the_reason_names_the_setting(monkeypatch):
    monkeypatch.delenv(PREFIX + "URL")
    [rejected] = decoder().decode(messages(avro(2, {"id": 1}))).rejected
    assert PREFIX + "URL" in rejected.reason


def test_a_time_that_python_cannot_hold_rejects_no_message():
    ends = [(9223372036825200000, 19783), (MS, -2147472691), (10**17, 19783)]
    batch = messages(*(avro(8, {"id": 1, "ends": at, "day": day}) for at, day in ends))
    decoded = decoder({"ends": "datetime", "day": "date"}).decode(batch)
    assert decoded.versions.select("ends", "day", UNKNOWN).rows() == [
        (datetime.max, date(2024, 3, 1), None),
        (datetime(2024, 3, 1, 10), date.min, None),
        (None, date(2024, 3, 1), "ends"),
    ]


def test_a_field_that_an_avro_schema_lacks_is_missing():
    row = {"id": 1, "cost": None, "at": 0, "seen": 0}
    batch = messages(avro(1, {"before": None, "after": row, "source": {"ts_ms": MS}, "op": "u"}))
    versions = accepted(decoder({"cost": "decimal", "state": "text"}, envelope="debezium"), batch)
    assert versions[MISSING].to_list() == ["state"]
