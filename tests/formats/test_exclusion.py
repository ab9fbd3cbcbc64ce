"""Excluded fields are gone from a batch, which decodes as it would have without the exclusion."""

from dataclasses import replace

import orjson
import polars as pl
import pytest

from scorestream.connectors.formats.batches import RAGGED, Rows
from scorestream.engine.versions import DIGEST
from tests.formats.feeding import MS, debezium, decoder, messages, offsets, rows, with_schema
from tests.support.registry import avro_message, framed, record, schema_registry

SECRET = "078-05-1120"
ROW = {"id": 1, "n": 2, "ssn": SECRET}


def held(batch):
    return repr((list(batch.values), getattr(batch, "keys", None), getattr(batch, "headers", None)))


def cleared(batch, exclude=("ssn",), fields=None, **settings):
    """Checks the batch against a decoder that excludes nothing, and gives it without the fields."""
    fields = fields or {"n": "decimal"}
    table = decoder(fields, exclude=exclude, **settings)
    result = table.without_excluded(batch)
    assert SECRET not in held(result)
    assert type(result) is type(batch) and result.offsets.equals(batch.offsets)
    stored = result if isinstance(result, Rows) else replace(result, without=())
    assert held(table.without_excluded(stored)) == held(result)
    expected, found = decoder(fields, **settings).decode(batch), table.decode(stored)
    assert found.versions.drop(DIGEST, strict=False).equals(expected.versions.drop(DIGEST, strict=False))
    assert found.versions.equals(table.decode(batch).versions)
    assert [(one.offset, one.cause) for one in found.rejected] == [(one.offset, one.cause) for one in expected.rejected]
    assert SECRET not in repr(table.decode(batch).rejected)
    return result


def test_a_table_that_excludes_nothing_gets_its_batch_back():
    batch = messages(ROW)
    assert decoder().without_excluded(batch) is batch


ENVELOPED = [
    ("plain", ROW),
    ("plain", {**ROW, "n": "x", "SSN": SECRET, "__source_query": f"set ssn = '{SECRET}'"}),
    ("plain", with_schema(ROW, id={"type": "int32"}, n={"type": "int32"}, ssn={"type": "string"})),
    ("plain", b'{"id":1,"\\u0073sn":"078-05-1120","n":12345678901234.567890,"x":"\\ud800"}'),
    ("debezium", debezium("u", ROW, ROW, query=f"update t set ssn = '{SECRET}'")),
    ("debezium", debezium("d", None, ROW)),
    ("debezium", with_schema(debezium("c", ROW), id={"type": "int32"}, n={"type": "int32"})),
    ("debezium", debezium("c", {"a.b.Value": {"id": 1, "n": {"int": 2}, "ssn": {"string": SECRET}}})),
    ("debezium", ROW),
    ("maxwell", {"type": "update", "ts": MS // 1000, "data": ROW, "old": {"ssn": SECRET}, "query": SECRET}),
    ("canal", {"id": 9, "type": "UPDATE", "es": MS, "data": [ROW, {**ROW, "id": 2}], "old": [ROW], "sql": SECRET}),
    ("goldengate", {"op_type": "U", "op_ts": "2024-03-01 10:00:00", "before": ROW, "after": ROW}),
    ("servicenow", {**ROW, "ssn": {"value": SECRET, "display_value": SECRET}, "ssn.area": SECRET}),
    ("sys_audit", {"documentkey": "1", "fieldname": "ssn", "newvalue": SECRET, "oldvalue": SECRET}),
    ("plain", {"body": {"entity": ROW}, "again": orjson.dumps(ROW).decode()}),
]


@pytest.mark.parametrize(("envelope", "message"), ENVELOPED)
def test_every_envelope_loses_the_field_even_under_the_wrong_setting(envelope, message):
    cleared(messages(message), envelope=envelope)
    if "query" not in repr(message) and "sql" not in repr(message) and envelope != "sys_audit":
        for other in ("plain", "debezium", "maxwell"):
            cleared(messages(message), envelope=other)


def test_a_column_may_have_the_name_of_one_of_the_envelopes_members():
    row = {"id": 1, "type": SECRET, "data": SECRET, "source": SECRET}
    names = ("type", "data", "source")
    cleared(messages({"type": "insert", "ts": MS // 1000, "data": row}, row), names, envelope="maxwell")
    cleared(messages(debezium("c", row), debezium("t"), row), names, envelope="debezium")


def test_nested_and_renamed_fields_go_and_their_neighbours_stay():
    person = {"ssn": SECRET, "city": "Oslo"}
    message = {"id": 1, "caller": person, "people": [person], "owner": person, "tax": SECRET, "team": {"code": 7}}
    names = ("caller.ssn", "people.ssn", "owner", "code")
    fields = {"caller.city": "text", "owner.city": "text"}
    (value,) = cleared(messages(message), names, fields, renamed={"tax": "code"}).values
    city = {"city": "Oslo"}
    assert orjson.loads(value) == {"id": 1, "caller": city, "people": [city], "owner": city, "team": {"code": 7}}


def test_keys_and_headers_keep_only_what_is_read():
    keys = [SECRET.encode(), b"1", {"id": 1, "ssn": SECRET}, f"Struct{{id=2,ssn={SECRET}}}".encode(), b"3"]
    headers = [[("ssn", SECRET.encode()), ("__debezium.oldkey", SECRET.encode())]] * 5
    batch = messages(debezium("c", ROW), debezium("u", ROW), None, None, None, keys=keys, headers=headers)
    assert cleared(batch, envelope="debezium").keys == [None, b"1", b'{"id":1}', b'{"id":"2"}', b"3"]
    cleared(messages(ROW, headers=[[("action", b"delete"), ("ssn", SECRET.encode())]]), envelope="servicenow")


@pytest.mark.parametrize("text", ['{"id":1,"ssn":"%s"', "%s", '["%s"]', '{"ssn":"%s\xff"}', "\0\0\0\0\1%s"])
def test_a_message_that_cannot_be_parsed_keeps_its_place_and_reason(text):
    secret = SECRET.encode()
    batch = cleared(
        messages(ROW, (text % SECRET).encode("latin-1"), keys=[b"1", secret], headers=[[], [("a", secret)]])
    )
    (letter,) = decoder().decode(batch).rejected
    assert (letter.offset, letter.key, letter.headers) == (1, None, None)
    assert letter.reason.endswith("it was not kept, because the table excludes fields")


def test_rows_lose_columns_and_ragged_text():
    cleared(rows({"id": "1", "n": "x", "S.S.N": "", "SSN": SECRET, "ssn.area": SECRET}))
    cleared(Rows(offsets(2), pl.DataFrame({"id": ["1", None], "n": ["2", None], RAGGED: [None, f"1,2,{SECRET}"]})))
    audit = {"documentkey": "1", "fieldname": "ssn", "newvalue": SECRET, "oldvalue": SECRET}
    cleared(rows(audit, {**audit, "fieldname": "n", "newvalue": "3", "oldvalue": "2"}), envelope="sys_audit")


def test_registry_messages_keep_their_types(monkeypatch):
    pytest.importorskip("fastavro")
    day = {"type": "int", "connect.name": "io.debezium.time.Date"}
    money = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}
    schema = record("row", id="int", day=day, n=money, ssn="string")
    entries = {1: {"schema": schema}, 2: {"schema": {"properties": {"id": {}, "ssn": {}}}, "schemaType": "JSON"}}
    avro = avro_message(1, schema, {"id": 1, "day": 19000, "n": b"\x01\x02\x03\x04\x05\x06\x07\x08", "ssn": SECRET})
    with schema_registry(entries) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        batch = messages(avro, framed(2, orjson.dumps(ROW)), None, framed(3, SECRET.encode()), keys=[avro] * 4)
        cleared(batch, fields={"day": "date", "n": "decimal"})
