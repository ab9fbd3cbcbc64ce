"""The warning about nulls that Kafka Connect replaces. tests/debezium tries it on a real connector."""

import json

import pytest

from scorestream.connectors.kafka.admin import Admin
from scorestream.features.starter.defaults import defaulted_fields
from scorestream.features.starter.messages import Message, parse
from tests.support.kafka import send, unique

FIELDS = [
    {"field": "id", "type": "int32", "optional": False, "default": 0},
    {"field": "team", "type": "string", "optional": True, "default": "desk"},
    {"field": "urgent", "type": "boolean", "optional": True, "default": False},
    {"field": "note", "type": "string", "optional": True},
]
ROW = {"id": 1, "team": "", "urgent": False, "note": None}


def flat(**changed):
    return json.dumps({"schema": {"type": "struct", "fields": FIELDS}, "payload": ROW | changed})


def enveloped(**changed):
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": FIELDS}]}
    return json.dumps({"schema": schema, "payload": {"op": "u", "after": ROW | changed, "source": {"ts_ms": 1}}})


def fields_in(*values):
    return defaulted_fields(parse(Message(value and value.encode()) for value in values))


@pytest.mark.parametrize("message", [flat, enveloped])
def test_an_optional_field_with_a_default_is_at_risk_until_one_is_null(message):
    assert fields_in(message(), None) == ("team", "urgent")
    assert fields_in(message(), message(urgent=None)) == ()


@pytest.mark.parametrize("schema", [None, 7, {"fields": 7}, {"fields": [7, {"field": "after", "fields": None}]}])
def test_a_missing_or_malformed_schema_shows_nothing(schema):
    assert fields_in(json.dumps({"schema": schema, "payload": ROW}), json.dumps(ROW), "[", "") == ()


def test_init_warns_of_a_dump(cli, save, tmp_path):
    result = cli("init", save(enveloped(), "dump.jsonl"), "--config", tmp_path / "scorestream.yaml")
    assert result.code == 0
    assert "in place of a null in 'team', 'urgent', unless" in result.stderr


def test_check_goes_by_the_used_fields_of_the_latest_messages_of_the_topics_that_exist(cli, save, kafka_settings):
    topic, empty = unique(), unique()
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic, 1)
        admin.ensure_record_topic(empty, 1)
    send(kafka_settings, topic, [flat(team=None), *[flat()] * 1_100])
    definitions = {
        "tables": {"ticket": {"topics": [unique(), empty, topic], "key": "id"}},
        "sources": {"desk": {"table": "ticket", "where": "team = 'desk'"}},
        "indicators": {"desk": {"source": "desk"}},
    }
    config = save(json.dumps(definitions), "scorestream.yaml")
    result = cli("check", "--connect", "--config", config, "--brokers", kafka_settings.brokers)
    assert "does not exist" in result.stdout
    [warning] = result.stderr.splitlines()
    assert warning.startswith(f"warning: topic {topic}: ")
    assert "null in 'team', unless" in warning
