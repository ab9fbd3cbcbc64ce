"""Declared envelopes, and those of DMS, CockroachDB, Salesforce, MongoDB and CloudEvents."""

from base64 import b64encode
from dataclasses import replace
from datetime import date, datetime

import orjson
import pytest

from scorestream.connectors.formats import faults
from scorestream.engine.history import history
from scorestream.engine.versions import AT, DIGEST, FLAGS, OPTIONAL, POSITION, UNKNOWN, Flag
from tests.formats.feeding import MS, accepted, causes, decoder, events, messages, rows, with_schema
from tests.support.registry import avro_message, record, schema_registry

SECRET = "078-05-1120"
TEN = "2024-03-01T10:00:00Z"
FIELDS = {"state": "text", "team.name": "text"}
ROW = {"id": 1, "state": "open", "team": {"name": "a"}, "name": SECRET}
OUTBOX = {"row": "body.entity", "operation": "event.kind", "time": "event.at", "position": "event.n"}
OUTBOX |= {"creates": "added", "deletes": ["removed"], "skips": ["ping"]}


def text(value):
    return orjson.dumps(value).decode()


def decoded(batch, fields=FIELDS, **settings):
    """Also checks that `exclude` takes the secret out of the batch, and changes nothing else."""
    result = decoder(fields, **settings).decode(batch)
    excluding = decoder(fields, exclude=["name"], **settings)
    stored = replace(excluding.without_excluded(batch), without=())
    assert SECRET not in repr((list(stored.values), stored.keys))
    again = excluding.decode(stored)
    assert again.versions.drop(DIGEST, strict=False).equals(result.versions.drop(DIGEST, strict=False))
    assert causes(again) == causes(result)
    return result


def in_force(versions, *fields):
    lacking = {name: None for name in OPTIONAL if name not in versions}
    return history(versions.with_columns(**lacking).cast(OPTIONAL)).select(*fields, UNKNOWN).rows()


def outbox(kind, entity=None, n=1, **more):
    return {"id": "event-9", "event": {"kind": kind, "at": TEN, "n": n}, "body": {"entity": entity}, **more}


def test_a_declared_envelope_gives_operations_times_and_positions():
    batch = messages(
        outbox("added", ROW, copy={"name": SECRET}),
        outbox("ping"),
        outbox("edited", text(ROW | {"state": "held"}), n="2"),
        outbox("edited", [ROW | {"id": 2}, ROW | {"id": 3}], n=3),
        outbox("REMOVED", {"id": 1}, n=4),
        {"id": "event-9", "event": {"kind": "removed", "at": TEN, "n": 5}},
        ROW,
        keys=[None] * 5 + [b"2", None],
    )
    result = decoded(batch, envelope=OUTBOX)
    assert result.rejected == []
    assert events(result.versions, "state", "team.name", POSITION) == [
        ("CREATE", "1", "open", "a", 1),
        ("UPDATE", "1", "held", "a", 2),
        ("UPDATE", "2", "open", "a", 3),
        ("UPDATE", "3", "open", "a", 3),
        ("DELETE", "1", None, None, 4),
        ("DELETE", "2", None, None, 5),
        ("UPDATE", "1", "open", "a", None),
    ]
    assert set(result.versions[AT][:6]) == {MS * 1000}


def test_a_declared_envelope_rejects_what_it_cannot_place():
    late = {"event": {"kind": "added", "at": MS}, "body": {"entity": ROW}}
    values = [outbox("odd", ROW), {"body": {"entity": ROW}}, outbox("added", ROW, n="0/1A"), outbox("added"), late]
    result = decoded(messages(*values, keys=[b"1"] * 5), envelope=OUTBOX | {"updates": "edited"})
    assert [cause for _, cause in causes(result)] == [*[faults.BAD_ENVELOPE] * 3, faults.NO_KEY, faults.NO_UNIT]
    assert "'odd'" in result.rejected[0].reason and "event.kind" in result.rejected[1].reason
    assert decoded(messages(late), envelope=OUTBOX, epoch_unit={"event.at": "ms"}).versions[AT][0] == MS * 1000


def test_a_declared_envelope_may_lie_in_text_or_in_its_own_row():
    inner = {"kind": "moved", "payload": ROW | {"at": TEN, "id": 2}, "was": {"id": 1}, "of": "desk.ticket"}
    paths = {"row": "payload", "old_row": "was", "operation": "kind", "time": "payload.at", "table": "of"}
    expected = [("DELETE", "1", MS * 1000), ("CREATE", "2", MS * 1000)]
    for envelope, wrap in (
        (paths, lambda value: value),
        ({name: f"Message.{path}" for name, path in paths.items()}, lambda value: {"Message": text(value)}),
    ):
        batch = messages(wrap(inner), wrap(inner | {"of": "order"}))
        assert events(decoded(batch, envelope=envelope, upstream_table="ticket").versions, AT) == expected


def test_an_envelope_beside_the_fields_is_read_from_a_files_rows_too():
    table = decoder({"Op": "text"}, envelope={"operation": "Op", "time": "meta.at", "deletes": "D"})
    batch = rows({"Op": "I", "id": "1", "meta.at": TEN}, {"Op": "D", "id": "1", "meta.at": TEN})
    for given in (batch, messages(*batch.values)):
        assert events(accepted(table, given), "Op", AT) == [
            ("UPDATE", "1", "I", MS * 1000),
            ("DELETE", "1", None, MS * 1000),
        ]


def test_a_files_row_may_have_a_column_named_as_the_operation_is():
    table = decoder({"type": "text"}, envelope={"row": "data", "operation": "type", "time": "at"})
    assert events(accepted(table, messages({"id": 1, "type": "bug"})), "type") == [("UPDATE", "1", "bug")]


def test_a_declared_path_that_no_message_has_is_reported():
    table = decoder(envelope=OUTBOX | {"time": "event.att"})
    table.decode(rows({"id": "1"}))
    assert table.never_seen() == {}
    table.decode(messages(outbox("added", ROW)))
    assert table.never_seen() == {"event.att": "event.at"}


def test_a_declared_time_follows_its_schema():
    at = {"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"}
    batch = messages(with_schema({"id": 1, "at": MS}, id={"type": "int32"}, at=at))
    assert accepted(decoder(envelope={"time": "at"}), batch)[AT][0] == MS * 1000


def test_dms():
    def dms(operation, row, kind="data", **more):
        metadata = {"timestamp": "2024-03-01T10:00:05.000000Z", "record-type": kind, "operation": operation}
        return {kind: row, "metadata": metadata | {"schema-name": "desk", "table-name": "ticket"} | more}

    committed = {"commit-timestamp": TEN}
    batch = messages(
        dms("create-table", {}, "control"),
        dms("load", ROW),
        dms("update", {"id": 1}, **committed) | {"before-image": ROW},
        dms("insert", ROW, **{"table-name": "order"}),
        dms("delete", ROW, **committed),
    )
    result = decoded(batch, envelope="dms", upstream_table="desk.ticket")
    assert events(result.versions, "state", AT) == [
        ("UPDATE", "1", "open", (MS + 5000) * 1000),
        ("UPDATE", "1", None, MS * 1000),
        ("DELETE", "1", None, MS * 1000),
    ]
    assert result.versions[FLAGS][0] & Flag.SNAPSHOT and not result.presence


def test_cockroach_wrapped_and_bare():
    nanos = MS * 10**6
    first, second = ({"updated": f"{nanos}.000000000{count}"} for count in (0, 1))
    batch = messages(
        {"after": ROW, **first},
        {"resolved": first["updated"]},
        {"after": None, "before": ROW, **second},
        {"after": None, **second},
        {"after": None, "key": [3], **second},
        ROW | {"__crdb__": first},
        {"__crdb__": {"key": [4], **second}},
        {"id": 5, "state": None, "event_op": "delete", "__crdb__": second},
        {"__crdb__": {"resolved": first["updated"]}},
        ROW | {"updated": "today"},
        keys=[None, None, None, b"[2]", *[None] * 6],
    )
    result = decoded(batch, envelope="cockroach")
    assert result.rejected == [] and set(result.versions[AT][:-1]) == {MS * 1000}
    deleted = [("DELETE", key, nanos + 1) for key in "12345"]
    updated = ("UPDATE", "1", nanos)
    assert events(result.versions, POSITION) == [updated, *deleted[:3], updated, *deleted[3:], ("UPDATE", "1", None)]


def salesforce(second, change, ids=("A",), header=None, **fields):
    own = {"recordIds": ids, "changeType": change, "commitTimestamp": MS + second * 1000}
    return {"ChangeEventHeader": own | (header or {}), **fields}


CREATED = salesforce(0, "CREATE", name=SECRET, state="open", team={"code": "1", "name": "a"})
UNCHANGED = {"name": None, "state": None, "team": None}


@pytest.mark.parametrize(
    ("header", "fields", "expected"),
    [
        ({"changedFields": ["name"], "nulledFields": []}, UNCHANGED | {"name": SECRET}, ("open", "a", None)),
        ({"changedFields": ["state"], "nulledFields": ["state"]}, UNCHANGED, (None, "a", None)),
        ({"changedFields": ["team.name"]}, {"team": {"name": None}}, ("open", None, None)),
        ({}, {"state": None}, (None, "a", None)),
        ({"nulledFields": None}, {"state": '{"cut'}, ('{"cut', "a", None)),
        ({"changedFields": ["0x06"], "nulledFields": ["0x04"]}, UNCHANGED | {"name": SECRET}, (None, "a", None)),
        ({"nulledFields": ["0x00", "3-0x02"]}, UNCHANGED | {"team": {"code": "2", "name": None}}, ("open", None, None)),
        ({"nulledFields": ["0x00", "3-0x02"]}, UNCHANGED, ("open", "a", "team.name")),
        ({"changedFields": ["0x0C"], "nulledFields": ["0x08"]}, {"state": "held"}, ("held", "a", "team.name")),
        ({"diffFields": ["state"]}, {"state": "--- \n+++ 1f"}, ("open", "a", "state")),
        ({"changeType": "GAP_UPDATE"}, {}, ("open", "a", "state\x1fteam.name")),
    ],
)
def test_a_salesforce_update_changes_only_what_it_says(header, fields, expected):
    batch = messages(CREATED, salesforce(1, "UPDATE", header=header, **fields))
    versions = decoded(batch, envelope="salesforce", key="Id").versions
    assert in_force(versions, *FIELDS) == [("open", "a", None), expected]


def test_a_salesforce_event_names_several_records_and_may_be_wrapped():
    batch = messages(
        {"channel": "/data/CaseChangeEvent", "data": {"schema": "x", "payload": CREATED, "event": {"replayId": 1}}},
        salesforce(1, "DELETE", ["A", "B"]),
        salesforce(2, "UNDELETE", ["B"], due=MS),
        salesforce(3, "UPDATE", ["500*"]),
        salesforce(4, "GAP_OVERFLOW"),
        {"Id": "C", "due": "2024-03-02"},
    )
    result = decoded(batch, {"due": "date"}, envelope="salesforce", key="Id")
    assert events(result.versions, "due") == [
        ("CREATE", "A", None),
        ("DELETE", "A", None),
        ("DELETE", "B", None),
        ("CREATE", "B", date(2024, 3, 1)),
        ("UPDATE", "C", date(2024, 3, 2)),
    ]
    assert causes(result) == [(3, faults.BAD_ENVELOPE), (4, faults.BAD_ENVELOPE)]


OID = {"$oid": "65e1a0000000000000000001"}
DOCUMENT = {"_id": OID, "state": "open", "team": {"name": "a"}, "name": SECRET, "parts": [{"n": 1}, {"n": 2}]}


def mongo(op, ord, after=None, **more):
    source = {"connector": "mongodb", "ts_ms": MS, "db": "desk", "collection": "ticket", "ord": ord}
    return {"before": None, "after": after and text(after), "source": source, "op": op, **more}


def test_mongodb_documents_and_keys_are_extended_json():
    values = {"a": {"$date": MS}, "b": {"$date": {"$numberLong": str(MS)}}, "c": {"$numberDecimal": "1.50"}}
    fields = {"a": "datetime", "b": "datetime", "c": "decimal"}
    keys = [None, *({"id": id} for id in (text(OID), text({"$numberLong": "7"}), '"x"', "8"))]
    batch = messages(mongo("c", 1, DOCUMENT | values), mongo("d", 2), None, None, None, keys=keys)
    result = decoded(batch, fields, envelope="debezium", key="_id")
    ten = datetime(2024, 3, 1, 10)
    assert result.versions.select(*fields).row(0) == (ten, ten, 1.5)
    assert [key for _, key in events(result.versions)] == [OID["$oid"], OID["$oid"], "7", "x", "8"]
    assert result.versions[POSITION][1] == result.versions[POSITION][0] + 1
    broken = decoder(envelope="debezium", key="_id").decode(messages(mongo("c", 1) | {"after": '{"_id": '}))
    assert causes(broken) == [(0, faults.BAD_ENVELOPE)]


@pytest.mark.parametrize(
    ("changed", "more", "expected"),
    [
        ({"state": "held", "name": SECRET, "id": 5}, {}, ("held", "a", ["1", "2"], None)),
        ({"team.name": "b"}, {"removedFields": ["state"]}, (None, "b", ["1", "2"], None)),
        ({"team": {"code": 1}, "parts": [{"n": 3}]}, {}, ("open", None, ["3"], None)),
        ({"parts.1.n": 3}, {}, ("open", "a", ["1", "2"], "parts.n")),
        ({"parts.1.other": 3}, {}, ("open", "a", ["1", "2"], None)),
        ({}, {"truncatedArrays": [{"field": "parts", "size": 1}]}, ("open", "a", ["1", "2"], "parts.n")),
    ],
)
def test_a_mongodb_update_without_its_document_is_partial(changed, more, expected):
    update = mongo("u", 2, updateDescription={"updatedFields": text(changed), **more})
    batch, fields = (
        messages(mongo("c", 1, DOCUMENT), update, keys=[{"id": text(OID)}] * 2),
        FIELDS | {"parts.n": "list"},
    )
    versions = decoded(batch, fields, envelope="debezium", key="_id", upstream_table="ticket").versions
    assert in_force(versions, *fields)[1] == expected


def test_cloud_events_with_data_in_json_with_a_schema_and_in_avro(monkeypatch):
    pytest.importorskip("fastavro")
    day, row = {"type": "int", "connect.name": "io.debezium.time.Date"}, {"id": 1, "name": SECRET, "at": MS * 1000}
    micros = {"type": "int64", "name": "io.debezium.time.MicroTimestamp"}
    schema = record("Data", after=record("Value", id="int", name="string", at=day))
    typed = with_schema({"op": None, "after": row}, id={"type": "int32"}, at=micros)
    avro = b64encode(avro_message(1, schema, {"after": row | {"at": 19783}})).decode()
    attributes = {"id": "name:x;lsn:9", "source": "/debezium/postgresql/x", "time": TEN, "iodebeziumlsn": "9"}
    data = [("c", {"after": row | {"at": TEN}}), ("u", typed), ("u", avro), ("d", {"before": row}), ("u", "?")]
    batch = messages(*(attributes | {"iodebeziumop": op, "data": one} for op, one in data))
    with schema_registry({1: {"schema": schema}}) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        result = decoded(batch, {"at": "datetime"}, envelope="debezium")
    ten = datetime(2024, 3, 1, 10)
    assert events(result.versions, "at", AT, POSITION) == [
        (kind, "1", at, MS * 1000, 9)
        for kind, at in (("CREATE", ten), ("UPDATE", ten), ("UPDATE", ten.replace(hour=0)), ("DELETE", None))
    ]
    assert causes(result) == [(4, faults.NO_SCHEMA)]
