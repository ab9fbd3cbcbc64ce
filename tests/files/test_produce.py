import json

import pytest

from scorestream.connectors.files.reader import pick_table
from scorestream.connectors.kafka.admin import Admin
from scorestream.errors import UsageError
from scorestream.model.definitions.load import loads
from tests.support.kafka import read_all, unique

DEFINITIONS = """
tables:
  ticket: {topics: [%s, other], key: id, fields: {cost: decimal}}
sources: {all: {table: ticket}}
indicators: {cost: {source: all, aggregate: sum, value: cost}}
"""


@pytest.fixture
def topic():
    return unique("tickets")


@pytest.fixture
def produce(cli, save, topic):
    def produce(brokers, *arguments, stdin=b"", **env):
        config = save(DEFINITIONS % topic, "scorestream.yaml")
        env = {"SCORESTREAM_NAME": topic, "SCORESTREAM_BROKER_TIMEOUT": 60} | env
        return cli("produce", *arguments, "--config", config, "--brokers", brokers, stdin=stdin, env=env)

    return produce


def test_rows_are_sent_whole_in_order_and_keyed(produce, save, topic, kafka_settings):
    text = "ID;Cost;Note\n" + "".join(f"{number % 7};{number},5;n{number}\n" for number in range(300))
    # A small queue makes the sender wait for room.
    result = produce(kafka_settings.brokers, save(text), SCORESTREAM_KAFKA_QUEUE_BUFFERING_MAX_MESSAGES=100)
    assert (result.code, result.stdout) == (0, "")
    assert "Sent 300 records" in result.stderr

    by_key = {}
    for message in read_all(kafka_settings, topic):
        by_key.setdefault((message.key(), message.partition()), []).append(json.loads(message.value()))
    assert sorted(by_key.values(), key=lambda rows: rows[0]["id"]) == [
        [{"id": str(key), "cost": f"{number}.5", "Note": f"n{number}"} for number in range(key, 300, 7)]
        for key in range(7)
    ]


def test_a_dump_keeps_keys_times_headers_and_tombstones(produce, topic, kafka_settings):
    place = {"topic": "t", "partition": 0, "offset": 0}
    lines = [
        place | {"ts": 1_000_000, "key": "k", "payload": '{"id": 1, "cost": 0.10}', "headers": ["a", "b"]},
        place | {"ts": 2_000_000, "key": "k", "payload": None},
    ]
    assert produce(kafka_settings.brokers, "-", stdin="\n".join(map(json.dumps, lines))).code == 0
    assert [(m.key(), m.timestamp()[1], m.value(), m.headers()) for m in read_all(kafka_settings, topic)] == [
        (b"k", 1_000_000, b'{"id": 1, "cost": 0.10}', [("a", b"b")]),
        (b"k", 2_000_000, None, None),
    ]


def test_a_record_too_large_to_send_is_named(produce, save, brokers):
    result = produce(brokers, save("id,cost,note\n1,1,a\n2,1," + "x" * 2_000_000))
    assert result.code == 1
    assert "cannot send record 3 of" in result.stderr
    assert "MESSAGE_MAX_BYTES" in result.stderr


def test_a_send_that_the_broker_refuses_fails_the_command(produce, save, topic, kafka_settings):
    with Admin(kafka_settings) as admin:
        admin.client.create_topics([admin.new_topic(topic, 1, {"max.message.bytes": 10})])[topic].result()
    result = produce(kafka_settings.brokers, save("id,cost\n1,1\n"))
    assert result.code == 1
    assert f"export.csv to topic '{topic}'" in result.stderr
    assert "Sent" not in result.stderr


def test_an_absent_broker_is_one_line(produce, save, closed_address):
    result = produce(closed_address, save("id,cost\n1,1\n"), SCORESTREAM_BROKER_TIMEOUT=0.3)
    assert result.code == 1
    assert result.stderr.count("\n") == 1
    assert f"no answer from Kafka at {closed_address}" in result.stderr


def test_a_wrong_file_is_refused_before_the_broker_is_asked(produce, save, closed_address):
    result = produce(closed_address, save("ids,cost\n1,1\n"))
    assert result.code == 1
    assert "did you mean 'ids'" in result.stderr


def test_a_file_with_a_renamed_column_is_sent_with_a_warning(produce, save, kafka_settings):
    result = produce(kafka_settings.brokers, save("id,costs\n1,1\n"))
    assert result.code == 0
    assert "did you mean 'costs'" in result.stderr


def test_the_table_is_the_given_one_the_only_one_or_the_files_namesake():
    one = loads(DEFINITIONS % "t")
    two = one.model_copy(update={"tables": one.tables | {"user": one.tables["ticket"]}})
    assert pick_table(one, None, "export.csv") == "ticket"
    assert pick_table(two, None, "exports/User.csv.gz") == "user"
    assert pick_table(two, "ticket", "user.csv") == "ticket"
    with pytest.raises(UsageError, match=r"--table.*ticket, user"):
        pick_table(two, None, "export.csv")
    with pytest.raises(UsageError, match="did you mean 'user'"):
        pick_table(two, "users", "export.csv")
