"""From reports to the two tables, and on to the statistics topic."""

import multiprocessing
from dataclasses import replace

import jsonschema
import orjson
import pytest

from scorestream import Producer
from scorestream.clock import HOUR
from scorestream.connectors.kafka.producers import system_producer
from scorestream.connectors.kafka.topics import declared_topics
from scorestream.errors import ScorestreamError
from scorestream.features.producer_statistics import tables
from scorestream.features.producer_statistics.hours import GRACE, apply_reports, publish_finished
from scorestream.storage.database import Store
from tests.support.kafka import read_all, unique
from tests.support.reports import DESK, NOON, report, weigh


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    url = f"sqlite:///{tmp_path}/store.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    with Store(url) as store:
        yield store


def apply(store, *reports):
    apply_reports(store, [each.encode() for each in reports])


def hours(store, role="producer"):
    with store.read() as connection:
        return tables.hours(connection, role)


def send_across_an_hour(config, report_topic, topic, name):
    """Each message carries the injected time, by which the consumer can tell its hour."""
    now = NOON + HOUR - 2_000
    transactional = name == "transactional"
    if transactional:
        config = {**config, "transactional.id": unique()}
    options = {"producer_type": "SCRIPT_V2", "producer_table": "incident", "producer_id": "desk"}
    with Producer(config, report_topic=report_topic, report_every=0.01, clock=lambda: now, **options) as producer:

        def send(count):
            for n in range(count):
                headers = {"from": name, "größe": bytes(n % 7), "none": None} if n % 3 else None
                producer.produce(
                    topic, "é" * n or None, f"k{n}" if n % 2 else None, timestamp=now // 1000, headers=headers
                )

        if transactional:
            producer.init_transactions()
            producer.begin_transaction()
            send(11)
            producer.flush()
            producer.abort_transaction()
            producer.begin_transaction()
        else:
            producer.produce(topic, "fails", partition=9)
        send(200)
        now += 2_000
        send(300)
        if transactional:
            producer.commit_transaction()


def test_the_hourly_table_equals_what_a_consumer_reads_back(config, kafka_settings, topic, tmp_path):
    report_topic = kafka_settings.topic("producer-reports")
    spawn = multiprocessing.get_context("spawn")
    arguments = [(config, report_topic, topic, name) for name in ("plain", "transactional")]
    processes = [spawn.Process(target=send_across_an_hour, args=each) for each in arguments]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]

    values = [message.value() for message in read_all(kafka_settings, report_topic)]
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        for delivery in (values, values[::-1], values[:1]):
            apply_reports(store, delivery)
        table = hours(store)

    messages = read_all(kafka_settings, topic)
    read_back = {
        start: weigh([message for message in messages if start <= message.timestamp()[1] * 1000 < start + HOUR])
        for start in (NOON, NOON + HOUR)
    }
    assert {hour.start: (hour.messages, hour.bytes) for hour in table} == read_back
    assert [(hour.messages, hour.failed, hour.aborted) for hour in table] == [(400, 1, 11), (600, 0, 0)]
    assert {hour.of for hour in table} == {
        tables.Client(1, "producer", "SCRIPT_V2", "incident", "desk", topic, "global")
    }


def test_late_and_repeated_reports_change_nothing(store):
    apply(store, report("a", 2, messages=5, bytes=50), report("b", 1, messages=1, bytes=7))
    before = hours(store)
    apply(store, report("a", 1, messages=2, bytes=20), report("b", 1, messages=1, bytes=7))
    apply(store, report("b", 2, messages=1, bytes=7))
    assert hours(store) == before
    assert [(hour.messages, hour.bytes) for hour in before] == [(6, 57)]


def test_one_row_for_each_producer_and_topic(store):
    apply(store, report(), report(hour=NOON + HOUR), report(topic="other"), report(identity=replace(DESK, domain="hr")))
    apply(store, report(role="consumer", messages=3, lag={0: 4, 1: 5}, catch_up_seconds=1.5))
    with store.read() as connection:
        rows = [(row.number, row.topic, row.domain) for row in tables.listed(connection, "producer")]
    assert rows == [(1, "orders", "global"), (2, "other", "global"), (3, "orders", "hr")]
    assert [(hour.messages, hour.lag, hour.catch_up_seconds) for hour in hours(store, "consumer")] == [(3, 9, 1.5)]


def test_what_is_no_report_is_skipped(store, caplog):
    apply_reports(store, [b"{", None, report(messages=2).encode(), report(messages=-1).encode()])
    assert [hour.messages for hour in hours(store)] == [2]
    assert "Skipped 2 messages" in caplog.text


def test_a_finished_hour_is_published_once_and_again_if_it_changes(store, kafka_settings, topic):
    statistics, end = kafka_settings.topic("producer-statistics"), NOON + HOUR + GRACE
    apply(store, report("a", messages=1), report("a", hour=NOON + HOUR, messages=9))
    with system_producer(kafka_settings, "statistics") as producer:
        publish_finished(store, producer, statistics, end - 1)
        apply(store, report("a", 2, messages=2))
        publish_finished(store, producer, statistics, end)
        publish_finished(store, producer, statistics, end)
        apply(store, report("late", messages=3))
        publish_finished(store, producer, statistics, end)

    first, second = read_all(kafka_settings, statistics)
    values = [orjson.loads(message.value()) for message in (first, second)]
    assert first.key() == second.key()
    assert [(value["messages"], value["revision"]) for value in values] == [(2, 2), (5, 3)]
    assert values[0]["collection_time"] == "2026-05-24T12:00:00Z"
    jsonschema.validate(values[0], declared_topics()["producer-statistics"].value)


def test_an_hour_stays_unpublished_if_sending_fails_or_it_changes_meanwhile(store, closed_address):
    apply(store, report(messages=1))
    sent = hours(store)
    producer = Producer({"bootstrap.servers": closed_address, "log_level": 0}, report=False)
    with producer, pytest.raises(ScorestreamError, match="no answer"):
        publish_finished(store, producer, "statistics", NOON + 2 * HOUR, timeout=0.01)
    apply(store, report(sequence=2, messages=2))
    with store.write() as connection:
        tables.mark_published(connection, sent)
        assert [hour.messages for hour in tables.unpublished(connection, NOON, 10)] == [2]


def test_old_reports_are_pruned_and_a_repeated_one_then_changes_nothing(store):
    old, recent, last = (NOON + days * 24 * HOUR for days in (0, 2, 31))
    apply(
        store, report("a", messages=3), report("b", messages=4), *(report(hour=at, messages=1) for at in (recent, last))
    )
    sent = hours(store)
    with store.write() as connection:
        tables.mark_published(connection, sent)
        assert {row.hour for row in connection.execute(tables.reports.select())} == {recent, last}
    apply(store, report("a", messages=3), report("b", hour=recent, messages=1))
    assert {hour.start: hour.messages for hour in hours(store)} == {old: 7, recent: 2, last: 1}
