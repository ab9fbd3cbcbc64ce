import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from scorestream.connectors.formats import faults
from scorestream.engine.versions import ABSENT, AT, LAST_IN_SEQUENCE, OFFSET, ROW, SCHEMA, SEQUENCE
from tests.formats.feeding import (
    MS,
    SENT,
    accepted,
    causes,
    debezium,
    decoder,
    events,
    instant,
    messages,
    rows,
    with_schema,
)

TEN = instant("2024-03-01 10:00")
GROUP = {"group": "text"}
ENVELOPES = ["plain", "debezium", "maxwell", "canal", "goldengate", "servicenow", "sys_audit"]
DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}


def time(name):
    return {"type": "int64", "name": f"io.debezium.time.{name}"}


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_a_row_from_a_file_reads_the_same_as_a_message(envelope):
    table = decoder(GROUP, envelope=envelope, updated_at="at", sequence="n", upstream_table="ticket")
    record = {"id": "1", "at": "2024-03-01 10:00", "n": "3", "group": None, "type": "heartbeat", "op": "d"}
    versions = accepted(table, messages(record))
    assert events(versions, AT, SEQUENCE, "group") == [("UPDATE", "1", TEN, 3, None)]
    assert versions.equals(accepted(table, rows(record)))
    assert versions.select(*SCHEMA).schema == SCHEMA
    assert accepted(table, messages()).schema == versions.schema


def test_debezium_changes_have_the_databases_time_and_position():
    batch = messages(
        debezium("r", {"id": 1, "group": "A"}, ts_ms=0),
        debezium("c", {"id": 2, "group": "A"}, lsn=10),
        debezium("u", {"id": 2, "group": "B"}, lsn=20),
        debezium("d", before={"id": 2, "group": None}, lsn=30),
        None,
        debezium("t", lsn=40),
        keys=[None, None, None, None, {"id": 2}, None],
    )
    assert events(accepted(decoder(GROUP, envelope="debezium"), batch), AT, SEQUENCE, "group") == [
        ("UPDATE", "1", TEN + 5_000_000, 0, "A"),
        ("CREATE", "2", TEN, 10, "A"),
        ("UPDATE", "2", TEN, 20, "B"),
        ("DELETE", "2", TEN, 30, None),
        ("TOMBSTONE", "2", SENT, 0, None),
        ("TRUNCATE", "", TEN, 40, None),
    ]


@pytest.mark.parametrize(
    "positions",
    [
        [{"file": "bin.000009", "pos": 900, "row": 1}, {"file": "bin.000009", "pos": 900, "row": 2}],
        [{"file": "bin.000009", "pos": 2**30, "row": 5}, {"file": "bin.000010", "pos": 4, "row": 0}],
        [{"scn": "999"}, {"scn": "1000"}],
        [{"change_lsn": "00000027:00000758:0005"}, {"change_lsn": "00000028:00000001:0001"}],
    ],
)
def test_each_databases_log_position_orders_its_changes(positions):
    batch = messages(*(debezium("u", {"id": 1}, **position) for position in positions))
    first, second = accepted(decoder(envelope="debezium"), batch)[SEQUENCE]
    assert 0 < first < second


def test_a_deletion_takes_nothing_from_its_old_row():
    table = decoder({"n": "integer"}, envelope="debezium", updated_at="at", sequence="rev")
    batch = messages(debezium("d", before={"id": 1, "at": "2020-01-01", "rev": 3, "n": "junk"}))
    assert events(accepted(table, batch), AT, SEQUENCE, "n") == [("DELETE", "1", TEN, LAST_IN_SEQUENCE, None)]


def test_a_deletion_without_a_row_uses_the_message_key():
    batch = messages(debezium("d"), keys=[{"id": 7}])
    assert events(accepted(decoder(envelope="debezium"), batch)) == [("DELETE", "7")]


def test_an_update_without_a_new_row_is_rejected():
    decoded = decoder(GROUP, envelope="debezium").decode(
        messages(debezium("u", before={"id": 1}), debezium("x", {"id": 1}))
    )
    assert causes(decoded) == [(0, faults.NO_KEY), (1, faults.BAD_ENVELOPE)]


@pytest.mark.parametrize(
    ("envelope", "message"),
    [
        ("debezium", {"ts_ms": MS}),
        ("debezium", {"status": "BEGIN", "id": "571:53195829", "event_count": None, "data_collections": None}),
        ("debezium", {"source": {"ts_ms": MS}, "ts_ms": MS, "databaseName": "db", "ddl": "DROP TABLE t"}),
        ("debezium", debezium("m")),
        ("maxwell", {"database": "db", "table": "t", "type": "table-alter", "ts": MS, "old": {}, "sql": "ALTER"}),
        ("maxwell", {"database": "db", "table": "t", "type": "bootstrap-start", "ts": MS // 1000, "data": {}}),
        ("canal", {"id": 1, "data": None, "isDdl": True, "type": "ALTER", "es": MS}),
    ],
)
def test_a_message_about_no_record_is_skipped(envelope, message):
    table = decoder(GROUP, envelope=envelope)
    assert accepted(table, messages(message)).is_empty()
    assert table.never_seen() == {}


@pytest.mark.parametrize("envelope", ["plain", "debezium"])
def test_flattened_debezium(envelope):
    batch = messages(
        {"id": 1, "group": "A", "__deleted": "false", "__op": "c", "__source_ts_ms": MS, "__lsn": 5},
        {"id": 1, "group": "A", "__deleted": "true", "__source_ts_ms": MS, "__lsn": 6},
        with_schema({"id": 2, "__deleted": True}),
    )
    assert events(accepted(decoder(GROUP, envelope=envelope), batch), AT, SEQUENCE, "group") == [
        ("CREATE", "1", TEN, 5, "A"),
        ("DELETE", "1", TEN, 6, None),
        ("DELETE", "2", SENT, 0, None),
    ]


@pytest.mark.parametrize("deletes", ["apply", "ignore"])
@pytest.mark.parametrize(
    ("envelope", "message"),
    [
        ("maxwell", {"type": "update", "ts": MS // 1000, "data": {"id": 2, "group": "A"}, "old": {"id": 1}}),
        ("canal", {"type": "UPDATE", "es": MS, "data": [{"id": "2", "group": "A"}], "old": [{"id": "1"}]}),
        ("debezium", debezium("u", {"id": 2, "group": "A"}, {"id": 1, "group": "B"})),
        (
            "goldengate",
            {"op_type": "U", "op_ts": "2024-03-01 10:00", "before": {"id": 1, "group": "A"}, "after": {"id": 2}},
        ),
    ],
)
def test_a_key_change_ends_one_record_and_starts_another(envelope, message, deletes):
    versions = accepted(decoder(GROUP, envelope=envelope, deletes=deletes), messages(message))
    assert events(versions, AT, ROW, "group") == [("DELETE", "1", TEN, 0, None), ("CREATE", "2", TEN, 1, "A")]


def test_ignored_deletions_leave_only_debeziums_key_changes():
    gone = debezium("d", before={"id": 1})
    batch = messages(gone, None, debezium("t"), gone, headers=[None, None, None, [("__debezium.newkey", b"2")]])
    assert events(accepted(decoder(envelope="debezium", deletes="ignore"), batch), OFFSET) == [("DELETE", "1", 3)]


def test_a_canal_message_gives_all_its_rows_or_none():
    batch = messages(
        {"type": "UPDATE", "es": MS, "data": [{"id": "1", "n": "1"}, {"id": "2", "n": "2"}], "old": [{"n": None}] * 2},
        {"type": "INSERT", "es": MS, "data": [{"id": "3", "n": "3"}, {"id": "four", "n": "4"}], "old": None},
        {"type": "TRUNCATE", "es": MS, "isDdl": True, "data": None},
    )
    decoded = decoder({"id": "integer", "n": "integer"}, envelope="canal").decode(batch)
    assert events(decoded.versions, ROW, "n") == [
        ("UPDATE", "1", 0, 1),
        ("UPDATE", "2", 1, 2),
        ("TRUNCATE", "", 0, None),
    ]
    assert causes(decoded) == [(1, faults.MISFIT)]


def test_one_table_is_picked_from_a_mixed_topic(caplog):
    changes = [debezium("c", {"id": n, "n": name}, db="db", table=name) for n, name in enumerate(["1", "old_1", "x"])]
    batch = messages(*changes, debezium("t", db="db", table="x"), None, keys=[{"id": 0}] * 5)
    for name in ("1", "DB.1"):
        assert events(accepted(decoder({"n": "integer"}, envelope="debezium", upstream_table=name), batch)) == [
            ("CREATE", "0")
        ]
    assert not caplog.text
    assert accepted(decoder(envelope="debezium", upstream_table="y"), batch).is_empty()
    assert "'db.old_1', 'db.x'" in caplog.text


def test_a_plain_record_names_its_table_in_a_field():
    batch = messages({"id": 1, "kind": "bug"}, {"id": 1, "kind": "user"}, None, keys=[b"1"] * 3)
    decoded = decoder(upstream_table="bug", upstream_table_field="kind").decode(batch)
    assert (events(decoded.versions), causes(decoded)) == ([("UPDATE", "1")], [(2, faults.NO_KEY)])


def test_logical_types_come_from_each_messages_schema():
    table = decoder({"cost": "decimal", "at": "datetime"}, envelope="debezium")
    batch = messages(
        with_schema(debezium("c", {"id": 1, "cost": "BOI=", "at": MS}), cost=DECIMAL, at=time("Timestamp")),
        with_schema(debezium("c", {"id": 2, "cost": "/tQ=", "at": MS * 1000}), cost=DECIMAL, at=time("MicroTimestamp")),
        with_schema(debezium("c", {"id": 3, "cost": 1234, "at": 253402300799000}), cost=DECIMAL, at=time("Timestamp")),
        with_schema(debezium("c", {"id": 4, "cost": "1234", "at": MS * 10**6}), cost=DECIMAL, at=time("NanoTimestamp")),
        debezium("c", {"id": 5, "cost": {"scale": 1, "value": "BOI="}}),
    )
    assert accepted(table, batch).select("cost", "at").rows() == [
        (Decimal("12.50"), datetime(2024, 3, 1, 10)),
        (Decimal("-3.00"), datetime(2024, 3, 1, 10)),
        (1234, datetime(9999, 12, 31, 23, 59, 59)),
        (Decimal("-26588.24"), datetime(2024, 3, 1, 10)),
        (125, None),
    ]


def test_logical_types_in_text_fields_and_keys():
    columns = {"id": DECIMAL, "day": time("Date")}
    created = with_schema(debezium("c", {"id": "BOI=", "day": 19439}), **columns)
    batch = messages(created, {"schema": None, "payload": None}, keys=[with_schema({"id": "BOI="}, id=DECIMAL)] * 2)
    versions = accepted(decoder({"day": "text"}, envelope="debezium"), batch)
    assert events(versions, "day") == [("CREATE", "12.5", "2023-03-23"), ("TOMBSTONE", "12.5", None)]


def test_without_a_schema_the_unit_is_a_setting():
    fields = {"at": "datetime", "day": "date", "took": "duration"}
    batch = messages(debezium("c", {"id": 1, "at": MS, "day": 19439, "took": 1500}))
    assert causes(decoder(fields, envelope="debezium").decode(batch)) == [(0, faults.NO_UNIT)]
    table = decoder(fields, envelope="debezium", epoch_unit={"at": "ms", "took": "ms"}, timezone="Europe/Berlin")
    assert accepted(table, batch).select(*fields).row(0) == (
        datetime(2024, 3, 1, 9),
        date(2023, 3, 23),
        timedelta(seconds=1.5),
    )


@pytest.mark.parametrize("layout", [{}, {"sort_keys": True}, {"indent": 2}, {"separators": (" , ", " : ")}])
def test_a_wrapper_may_be_laid_out_in_any_way(layout):
    columns = {"cost": DECIMAL, "n": {"type": "int32", "optional": True, "default": 3}}
    message = json.dumps(with_schema({"id": "é", "cost": "BOI=", "n": None}, **columns), ensure_ascii=False, **layout)
    versions = accepted(decoder({"cost": "decimal", "n": "integer"}), messages(message.encode()))
    assert events(versions, "cost", "n") == [("UPDATE", "é", Decimal("12.5"), None)]


def test_wrappers_with_several_schemas_may_alternate_with_other_messages():
    scaled, plain = with_schema({"id": 1, "cost": "BOI="}, cost=DECIMAL), with_schema({"id": 2, "cost": "1234"}, é={})
    batch = messages(scaled, {"schema": {}, "id": 3, "cost": 7}, plain, {"id": 4, "cost": 8}, scaled, plain)
    assert accepted(decoder({"cost": "decimal"}), batch)["cost"].to_list() == [12.5, 7, 1234, 8, 12.5, 1234]


def test_a_record_may_have_fields_named_schema_and_payload():
    batch = messages({"schema": "v1", "payload": {"a": 1}, "id": 1}, {"payload": 1, "id": 2}, {"schema": {}, "id": 3})
    assert accepted(decoder(), batch)["id"].to_list() == ["1", "2", "3"]


def test_toast_placeholders_are_absent():
    toast = "__debezium_unavailable_value"
    after = [{"id": 1, "group": toast, "tags": [toast], "n": 1}, {"id": 2, "group": f"why {toast}?", "tags": ["a"]}]
    table = decoder({"group": "text", "tags": "list", "n": "integer"}, envelope="debezium")
    assert accepted(table, messages(*(debezium("u", row) for row in after))).select(ABSENT, "group", "tags").rows() == [
        ("group\x1ftags", None, None),
        (None, f"why {toast}?", ["a"]),
    ]


def test_goldengate_updates_are_partial():
    changes = [("I", {"id": 1}), ("U", {"id": 1}), ("U", {"id": 1, "group": None})]
    batch = messages(
        *({"op_type": op, "op_ts": "2024-03-01 11:00:00.000", "pos": "0042", "after": row} for op, row in changes)
    )
    versions = accepted(decoder(GROUP, envelope="goldengate", timezone="Europe/Berlin"), batch)
    assert versions.select(AT, SEQUENCE, ABSENT).rows() == [(TEN, 42, None), (TEN, 42, "group"), (TEN, 42, None)]


def test_partial_updates_tell_a_missing_field_from_an_empty_one():
    fields = {"n": "integer", "who.name": "text"}
    batch = messages(
        {"id": 1}, {"id": 1, "n": None, "who": None}, {"id": 1, "n": "", "who": {}}, {"id": 1, "who": {"name": None}}
    )
    assert accepted(decoder(fields, partial_updates=True), batch)[ABSENT].to_list() == [
        "n\x1fwho.name",
        None,
        "who.name",
        "n",
    ]
    assert accepted(decoder(fields, partial_updates=True), rows({"id": "1", "n": None}))[ABSENT].to_list() == [
        "who.name"
    ]
    assert ABSENT not in accepted(decoder(fields), batch)


def test_stream_producer_sends_the_operation_in_headers():
    sys_id = "9d385017c611228701d22104cc95c371"
    actions = [(b"insert", b"incident"), (b"update", b"problem"), (b"delete", b"incident"), (b"delete", b"incident")]
    batch = messages(
        *({"id": sys_id}, {"id": sys_id}, {}, None),
        keys=[f"dev1:{sys_id}".encode()] * 3 + [f"inc-{sys_id}".encode()],
        headers=[[("action", a), ("table_name", t), ("collection_timestamp_ms", b"%d" % MS)] for a, t in actions],
    )
    versions = accepted(decoder(envelope="servicenow", upstream_table="incident"), batch)
    assert events(versions, AT) == [("CREATE", sys_id, TEN), ("DELETE", sys_id, TEN), ("DELETE", sys_id, TEN)]


@pytest.mark.parametrize("batch", [messages, rows])
def test_an_audit_row_sets_one_field(batch):
    audit = {
        "documentkey": "1",
        "sys_created_on": "2024-03-01 10:00:00",
        "record_checkpoint": "4",
        "tablename": "incident",
    }
    changes = [("n", "2"), ("group", None), ("DELETED", "DELETED")]
    records = [{**audit, "id": "the row's own", "fieldname": name, "newvalue": value} for name, value in changes]
    table = decoder(
        {"n": "integer", **GROUP}, envelope="sys_audit", updated_at="at", sequence="rev", upstream_table="incident"
    )
    assert events(accepted(table, batch(*records, {**records[0], "tablename": "task"})), AT, SEQUENCE, "n", ABSENT) == [
        ("UPDATE", "1", TEN, 4, 2, "group"),
        ("UPDATE", "1", TEN, 4, None, "n"),
        ("DELETE", "1", TEN, LAST_IN_SEQUENCE, None, None),
    ]
