import json
import re

import pytest

from scorestream.clock import system_clock
from scorestream.connectors.files.reader import read_file
from scorestream.connectors.formats.decoder import Decoder
from scorestream.connectors.kafka.admin import Admin
from scorestream.features.starter import sampling
from scorestream.features.starter.draft import draft_table
from scorestream.features.starter.messages import Message
from scorestream.model.definitions.load import load
from scorestream.model.definitions.resolve import kept_columns
from scorestream.settings import Settings
from tests.support.kafka import send, unique
from tests.support.protobuf import SCHEMAS, proto_message
from tests.support.registry import avro_message, record, schema_registry

TICKETS = """\
Number;Opened;Last updated;Resolved at;Status;Team;Cost;Zip;Urgent;Reopens
T1;5/3/2024 08:00;5/3/2024 08:00;?;New;Desk;1,5;01234;true;0
T1;5/3/2024 08:00;14/3/2024 09:00;14/3/2024 09:00;Closed;Desk;1.234,5;01234;false;1
T2;6/3/2024 08:00;6/3/2024 08:00;?;New;Network;?;99999;false;0
"""
ROW = {"sku": "a", "weight": 3.14}


@pytest.fixture
def init(cli, config):
    """The one table and the definitions that a sample gives, once they have read it without a rejection."""

    def init(path, *arguments):
        result = cli("init", path, *arguments, "--config", config)
        assert result.code == 0, result.stderr
        return read_with(config, path)

    return init


def read_with(config, path):
    definitions = load(config)
    ((name, table),) = definitions.tables.items()
    columns = kept_columns(definitions, name)
    batches = read_file(path, table, columns, input_id=1, loaded_at=system_clock())
    decoded = [Decoder(table, columns).decode(batch) for batch in batches]
    assert [rejected.reason for part in decoded for rejected in part.rejected] == []
    assert sum(part.versions.height for part in decoded) > 0
    return table, definitions


def test_an_export_gives_its_key_times_types_and_indicators(init, save, config):
    table, definitions = init(save(TICKETS, "Tickets 2024.csv"))
    assert list(definitions.tables) == ["tickets_2024"]
    assert (table.key, table.updated_at, table.created_at) == (("Number",), "Last updated", "Opened")
    assert (table.date_order, table.decimal_mark, table.null_values) == ("dmy", ",", ("?",))
    assert table.fields == {"Resolved at": "datetime", "Cost": "decimal", "Urgent": "boolean", "Reopens": "integer"}
    assert list(definitions.indicators) == ["records", "new", "open", "resolved"]
    assert definitions.sources["open"].where == '"Resolved at" IS NULL OR "Resolved at" >= period_end'
    assert {"Team", "Status"} <= {breakdown.value for breakdown in definitions.breakdowns.values()}
    for setting in ("envelope", "key", "updated_at", "created_at", "date_order", "fields", "where", "breakdowns"):
        assert re.search(rf"^ *{setting}:.*# guess: ", config.read_text(), re.MULTILINE)


def test_a_date_order_that_the_sample_leaves_open_is_flagged(init, save, config):
    init(save("id,created\n1,5/3/2024\n"))
    assert re.search("date_order: .*CHECK", config.read_text())


@pytest.mark.parametrize(
    ("envelope", "message"),
    [
        ("debezium", {"op": "c", "after": ROW, "source": {"table": "product", "ts_ms": 1_600_000_000_000}}),
        (
            "debezium",
            {
                "iodebeziumop": "c",
                "iodebeziumtable": "product",
                "iodebeziumtsms": "1600000000000",
                "data": {"after": ROW},
            },
        ),
        (
            "dms",
            {
                "data": ROW,
                "metadata": {
                    "timestamp": "2020-05-13T15:40:06Z",
                    "record-type": "data",
                    "operation": "load",
                    "table-name": "product",
                },
            },
        ),
        ("cockroach", {"after": ROW, "key": ["a"], "topic": "product", "updated": "1600000000000000000.0000000000"}),
        ("maxwell", {"database": "d", "table": "product", "type": "insert", "ts": 1_600_000_000, "data": ROW}),
        ("canal", {"table": "product", "type": "INSERT", "isDdl": False, "es": 1_600_000_000_000, "data": [ROW]}),
        ("goldengate", {"table": "D.PRODUCT", "op_type": "I", "op_ts": "2020-05-13 15:40:06.000000", "after": ROW}),
    ],
)
def test_envelopes_are_recognised(init, save, envelope, message):
    table, definitions = init(save(json.dumps(message), "dump.jsonl"))
    assert list(definitions.tables) == ["product"]
    assert (table.envelope, table.key, table.fields) == (envelope, ("sku",), {"weight": "decimal"})


def dump(*messages):
    lines = (
        {"topic": topic, "partition": 0, "offset": 0, "ts": 1_600_000_000_000, "key": key, "payload": json.dumps(value)}
        for topic, key, value in messages
    )
    return "\n".join(map(json.dumps, lines))


MONGODB = {"op": "c", "after": '{"_id": {"$oid": "65e1"}, "n": 1}', "source": {"collection": "c", "ts_ms": 1}}
SALESFORCE = {"ChangeEventHeader": {"recordIds": ["500a"], "changeType": "CREATE", "commitTimestamp": 1}, "n": 1}


@pytest.mark.parametrize(
    ("message_key", "value", "envelope", "key"),
    [
        (None, MONGODB, "debezium", "_id"),
        (None, SALESFORCE, "salesforce", "Id"),
        ("T1", {"n": 1}, "plain", "message_key"),
        ('{"ticket": 1}', {"n": 1}, "plain", "ticket"),
        ('{"tenant": "a"}', {"id": "x", "tenant": "a", "n": 1}, "plain", "id"),
    ],
)
def test_a_key_may_lie_outside_the_row(init, save, message_key, value, envelope, key):
    table, _ = init(save(dump(("t", message_key, value)), "dump.jsonl"))
    assert (table.envelope, table.key, table.fields["n"]) == (envelope, (key,), "integer")


def test_an_operation_beside_a_nested_record_is_declared_as_an_envelope(init, save):
    events = [{"action": word, "at": "2020-05-13T15:40Z", "item": {"id": 1, "n": 1}} for word in ("created", "deleted")]
    envelope = init(save(json.dumps(events), "events.json"))[0].envelope
    assert (envelope.row, envelope.operation, envelope.time, envelope.deletes) == (
        "item",
        "action",
        ("at",),
        ("deleted",),
    )


def test_each_topic_of_a_dump_is_a_table(cli, config, save):
    messages = ("shop.order", None, {"id": 1, "user_id": 7}), ("shop.user", None, {"id": 7}), ("shop.none", None, None)
    assert cli("init", save(dump(*messages), "dump.jsonl"), "--config", config).code == 0
    tables = load(config).tables
    assert {name: table.topics for name, table in tables.items()} == {"order": ("shop.order",), "user": ("shop.user",)}
    assert tables["order"].references["user"].table == "user"


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("id,Creada\n1,05/abr/24 2:07 PM\n2,05/dic/24 2:07 PM\n", {"locale": "es", "created_at": "Creada"}),
        ("id;Created\n1;45352,5\n", {"created_at": "Created", "epoch_unit": None}),
        ("id,Tags\n1,a; b\n", {"list_separator": ";", "fields": {"Tags": "list"}}),
    ],
)
def test_other_spellings_are_recognised(init, save, text, settings):
    assert init(save(text))[0].model_dump(include=set(settings)) == settings


def test_a_name_that_ends_in_a_point_is_no_path(init, save):
    assert init(save(json.dumps({"No.": "7"}), "a.jsonl"))[0].key == ("No.",)


def test_nested_fields_and_epoch_times(init, save):
    record = {"id": 1, "updatedAt": 1_600_000_000_000, "owner": {"team": "Desk"}, "tags": ["a"]}
    table, definitions = init(save(json.dumps([record]), "export.json"))
    assert (table.updated_at, table.epoch_unit, table.fields) == ("updatedAt", {"updatedAt": "ms"}, {"tags": "list"})
    assert list(definitions.breakdowns) == ["owner_team", "tags"]


def test_odd_names_and_values_stay_text(init, save):
    text = 'id,"a: #b\n\'c\' ""team""",order,null,Status\n1,x,1.5,2,Closed \'for\' good\n1,x,2,3,Café\n'
    table, definitions = init(save(text.encode("cp1252"), "#1.csv"), "--encoding", "windows-1252")
    assert table.fields == {"order": "decimal", "null": "integer"}
    assert definitions.sources["open"].where == "Status NOT IN ('Closed ''for'' good')"
    assert definitions.breakdowns["a_b_c_team"].value == '"a: #b\n\'c\' ""team"""'


def test_the_example_reads_the_file_that_it_shows(cli, config, save):
    assert cli("init", "--config", config).code == 0
    shown = re.findall(r"^#   (.*\n)", config.read_text(), re.MULTILINE)
    assert "open" in read_with(config, save("".join(shown)))[1].indicators


def test_nothing_is_overwritten_or_left_by_a_failure(cli, config, save):
    assert cli("init", save("id,team\n"), "--config", config).code == 1
    assert not config.exists()
    config.write_text("mine")
    result = cli("init", "--config", config)
    assert (result.code, config.read_text()) == (1, "mine")
    assert "exists" in result.stderr


def test_topics_are_samples_in_json_or_avro(cli, config, kafka_settings):
    products, sales = f"{unique()}.product", f"{unique()}.sale"
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(products, 2)
        admin.ensure_record_topic(sales, 1)
    change = {"op": "c", "after": {"id": 1} | ROW, "source": {"ts_ms": 1}}
    send(kafka_settings, products, [json.dumps(change), None, b"\xff"], key='{"sku": "a"}')
    millis = {"type": "long", "logicalType": "timestamp-millis"}
    sale = record("Sale", id="string", sku="string", price="double", created=millis, closed=["null", millis])
    row = {"id": "1", "sku": "a", "price": 2.0, "created": 1_600_000_000_000, "closed": None}
    send(kafka_settings, sales, [avro_message(1, sale, row)])
    arguments = ("init", "--topic", products, "--topic", sales, "--config", config, "--brokers", kafka_settings.brokers)
    assert "set SCORESTREAM_REGISTRY_URL" in cli(*arguments).stderr
    with schema_registry({1: {"schema": sale}}) as variables:
        assert cli(*arguments, env=variables | {"no_proxy": "127.0.0.1"}).code == 0
    product, sale = load(config).tables.values()
    assert (product.topics, product.envelope, product.key) == ((products,), "debezium", ("sku",))
    assert (sale.created_at, sale.fields) == ("created", {"price": "decimal", "closed": "datetime"})
    assert sale.references["sku_record"].table == "product"


def test_protobuf_gives_its_types(monkeypatch):
    pytest.importorskip("grpc_tools")
    value = proto_message(id=7, state="CLOSED", at={"seconds": 1_600_000_000}, rate=2, team={"name": "12"})
    with schema_registry(SCHEMAS) as variables:
        for name, setting in (variables | {"no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(name, setting)
        monkeypatch.setattr(sampling, "first_messages", lambda *_: [Message(value, proto_message("Key", id=7), sent=1)])
        sample = sampling.sample_topic(Settings(), "ticket")
    draft = draft_table("ticket", sample, system_clock(), None)
    assert (draft.key.fields, draft.state.condition) == (("id",), "state NOT IN ('CLOSED')")
    expected = {
        "at": "datetime",
        "took": "duration",
        "due": "date",
        "cost": "decimal",
        "rate": "decimal",
        "team.name": None,
    }
    assert {name: draft.fields.get(name) for name in expected} == expected


@pytest.mark.parametrize(("none", "end"), [("0", "1710493200"), ("12/31/1969 19:00", "3/15/2024 09:00")])
def test_a_zero_means_no_time_only_among_times(cli, save, config, none, end):
    file = save(f"id,created_at,resolved_at,cost\n0,1710320400,{end},0\n1,1710406800,{none},NA\n")
    assert f"'{none}' in 'resolved_at' is taken to mean no time" in cli("init", file, "--config", config).stderr
    assert "2 changes to" in cli("collect", file, "--config", config).stderr
    scores = cli("scores", "open", "--from", "2024-03-13", "--to", "2024-03-15", "--format", "csv", "--config", config)
    assert scores.stdout.split()[1:] == ["2024-03-13,1,final", "2024-03-14,2,final", "2024-03-15,1,final"]
