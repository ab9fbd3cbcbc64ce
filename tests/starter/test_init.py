import json
import re

import pytest

from scorestream.clock import system_clock
from scorestream.connectors.files.reader import read_file
from scorestream.connectors.formats.decoder import Decoder
from scorestream.connectors.kafka.admin import Admin
from scorestream.model.definitions.load import load
from scorestream.model.definitions.resolve import kept_columns
from tests.support.kafka import send, unique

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
        ("maxwell", {"database": "d", "table": "product", "type": "insert", "ts": 1_600_000_000, "data": ROW}),
        ("canal", {"table": "product", "type": "INSERT", "isDdl": False, "es": 1_600_000_000_000, "data": [ROW]}),
        ("goldengate", {"table": "D.PRODUCT", "op_type": "I", "op_ts": "2020-05-13 15:40:06.000000", "after": ROW}),
    ],
)
def test_envelopes_are_recognised(init, save, envelope, message):
    table, definitions = init(save(json.dumps(message), "dump.jsonl"))
    assert list(definitions.tables) == ["product"]
    assert (table.envelope, table.key, table.fields) == (envelope, ("sku",), {"weight": "decimal"})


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


def test_a_topic_is_a_sample(cli, config, kafka_settings):
    topic = f"{unique()}.product"
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic, 2)
    change = {"op": "c", "after": {"id": 1} | ROW, "source": {"ts_ms": 1}}
    send(kafka_settings, topic, [json.dumps(change), None, b"\xff"], key='{"sku": "a"}')
    assert cli("init", "--topic", topic, "--config", config, "--brokers", kafka_settings.brokers).code == 0
    table = load(config).tables["product"]
    assert (table.topics, table.envelope, table.key) == ((topic,), "debezium", ("sku",))
