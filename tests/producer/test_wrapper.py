import gc
import logging
import threading

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, KafkaException

from scorestream import Producer, ProducerLimitError
from scorestream.clock import HOUR
from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.producers import system_producer
from scorestream.errors import UsageError
from scorestream.producer.report import Identity, Totals, default_topic
from scorestream.settings import Settings
from tests.support.kafka import read_all, unique
from tests.support.reports import NOON, reported, reports_in, weigh
from tests.support.waiting import wait_for

CALLS = [
    ((), {}),
    ((b"value", b"key"), {}),
    (("wért", "schlüssel", 0, None, None, 1_700_000_000_000, {"a": b"1"}), {}),
    ((), {"key": "", "value": b"", "timestamp": 5}),
    ((), {"key": "tombstone", "headers": []}),
    (("v",), {"headers": {"größe": "groß", "none": None, "raw": b"\0\xff"}}),
    (("v",), {"headers": [("twice", "1"), ("twice", b"22"), ("", "")]}),
    (("a\0b",), {"headers": [(b"bytes", "x"), (7, "y"), ("cut\0off", "cut\0off")]}),
]


def test_it_sends_what_the_bare_producer_sends_and_counts_every_byte(make_producer, config, topic, kafka_settings):
    for producer in (make_producer(), confluent_kafka.Producer(config)):
        with producer:
            for arguments, keywords in CALLS:
                producer.produce(topic, *arguments, **keywords)

    messages = read_all(kafka_settings, topic)
    contents = [(message.key(), message.value(), message.headers()) for message in messages]
    assert contents[: len(CALLS)] == contents[len(CALLS) :]
    assert [message.timestamp()[1] for message in messages[2:4]] == [1_700_000_000_000, 5]
    assert reported(kafka_settings) == Totals(*weigh(messages[: len(CALLS)]))


@pytest.mark.parametrize(
    "keywords",
    [{"value": 1}, {"key": bytearray(1)}, {"headers": "ab"}, {"headers": [("a", 1)]}, {"headers": [("a",)]}],
)
def test_wrong_arguments_get_the_bare_producers_error(keywords):
    errors = []
    for kind in (confluent_kafka.Producer, Producer):
        with pytest.raises(TypeError) as raised:
            kind(log_level=0).produce("t", **keywords)
        errors.append(str(raised.value))
    assert errors[0] == errors[1]


def test_it_is_a_producer_with_the_same_protocols():
    producer = Producer({"log_level": 0})
    assert isinstance(producer, confluent_kafka.Producer)
    assert producer and len(producer) == 0
    assert producer.close() and producer.close()
    with pytest.raises(RuntimeError, match="closed"):
        producer.produce("t")


def test_callbacks_of_the_config_and_of_a_message(make_producer, topic, kafka_settings):
    seen = []

    def note(name):
        return lambda error, message: seen.append((name, error, message.value(), threading.current_thread()))

    with make_producer(on_delivery=note("config")) as producer:
        producer.produce(topic, "1")
        producer.produce(topic, "2", callback=note("callback"))
        producer.produce(topic, "3", on_delivery=note("alias"))
        producer.produce(topic, "4", headers={"h": "x"})
        producer.produce_batch(topic, [{"value": "5"}, {"value": "6", "key": "k", "callback": note("own")}])

    names = ["config", "callback", "alias", "config", "config", "own"]
    assert seen == [(name, None, b"%d" % n, threading.current_thread()) for n, name in enumerate(names, 1)]
    assert reported(kafka_settings) == Totals(*weigh(read_all(kafka_settings, topic))) == Totals(6, 9)


def test_a_callback_that_raises_is_heard_and_its_message_counted(make_producer, topic, kafka_settings):
    def fail(error, message):
        raise LookupError("the user's own")

    with make_producer() as producer:
        producer.produce(topic, "abc", callback=fail)
        with pytest.raises(LookupError):
            producer.flush()
    assert reported(kafka_settings) == Totals(1, 3)


def test_failures_are_counted_apart_also_when_only_errors_are_asked_for(make_producer, topic, kafka_settings):
    errors = []
    options = {"delivery.report.only.error": True, "message.max.bytes": 1000}
    with make_producer(on_delivery=lambda error, _: errors.append(error.code()), **options) as producer:
        producer.produce(topic, "lost", partition=9)
        producer.produce(topic, "kept")
        with pytest.raises(KafkaException):
            producer.produce(topic, bytes(2000))
        batch = [{"value": bytes(2000)}, {"value": "kept"}]
        assert producer.produce_batch(topic, batch) == 1

    assert errors == [KafkaError._UNKNOWN_PARTITION]
    assert [sorted(message) for message in batch] == [["_error", "value"], ["value"]]
    assert reported(kafka_settings) == Totals(2, 8, failed=3)


def test_a_full_queue_is_no_failure_and_a_purged_message_is_one(make_producer, topic, kafka_settings):
    options = {"linger.ms": 60_000, "queue.buffering.max.messages": 1}
    with make_producer(max_messages_per_hour=2, **options) as producer:
        producer.produce(topic, "purged")
        with pytest.raises(BufferError):
            producer.produce(topic, "waits")
        assert len(producer) == 1
        producer.purge()
        producer.flush()
        producer.produce(topic, "waits")
    assert reported(kafka_settings) == Totals(1, 5, failed=1)


def test_only_committed_transactions_count(make_producer, topic, kafka_settings):
    with make_producer(report_every=0.02, **{"transactional.id": unique()}) as producer:
        producer.init_transactions()
        for value, end in (("one", "commit"), ("aborted", "abort"), ("three", "commit"), ("left open", None)):
            producer.begin_transaction()
            producer.produce(topic, value)
            producer.flush()
            if end:
                getattr(producer, f"{end}_transaction")()
        # Reports arrive while a transaction is open, and leave its message out.
        wait_for(lambda: reported(kafka_settings) == Totals(2, 8, aborted=1))

    assert reported(kafka_settings) == Totals(*weigh(read_all(kafka_settings, topic)), aborted=2)


def test_threads_that_share_a_producer_lose_no_count(make_producer, topic, kafka_settings):
    def work(name):
        for _ in range(5000):
            producer.produce(topic, name, headers={name: None})
            producer.poll(0)

    with make_producer() as producer:
        threads = [threading.Thread(target=work, args=["x" * size]) for size in (1, 2, 3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert reported(kafka_settings) == Totals(15_000, 60_000)


def test_a_message_belongs_to_the_hour_in_which_it_was_sent(make_producer, topic, kafka_settings):
    now = NOON + HOUR - 1
    with make_producer(clock=lambda: now) as producer:
        producer.produce(topic, "1")
        now += 1
        producer.produce(topic, "22")
    assert {each.hour: each.totals.bytes for each in reports_in(kafka_settings)} == {NOON: 1, NOON + HOUR: 2}


def test_a_dropped_producer_still_reports(make_producer, topic, kafka_settings):
    producer = make_producer(report_every=600)
    producer.produce(topic, "abc")
    producer.flush()
    del producer
    gc.collect()
    wait_for(lambda: reported(kafka_settings) == Totals(1, 3))


def test_reports_can_be_switched_off(make_producer, topic, kafka_settings):
    with make_producer(report=False) as producer:
        producer.produce(topic, "abc")
    assert len(read_all(kafka_settings, topic)) == 1
    assert reports_in(kafka_settings) == []


def test_reports_wait_for_their_topic_and_sends_do_not(config, topic, kafka_settings, caplog):
    late = kafka_settings.model_copy(update={"name": unique()})
    with Producer(config, report_topic=late.topic("producer-reports"), report_every=0.02) as producer:
        producer.produce(topic, "abc")
        producer.flush()
        wait_for(lambda: "Statistics are not reaching" in caplog.text)
        producer.produce(topic, "de")
        assert producer.flush() == 0
        with Admin(late) as admin:
            admin.ensure_own_topics(["producer-reports"])
        wait_for(lambda: reported(late) == Totals(2, 5))
    assert [record.name for record in caplog.records if record.levelno == logging.WARNING] == ["scorestream.producer"]


def test_close_gives_up_on_a_broker_that_is_away(monkeypatch, caplog, closed_address):
    monkeypatch.setattr("scorestream.producer.reporter.REPORT_TIMEOUT", 0.05)
    with Producer({"bootstrap.servers": closed_address, "log_level": 0}) as producer:
        producer.produce("t", "abc")
        producer.purge()
    wait_for(lambda: "did not answer" in caplog.text)


@pytest.mark.parametrize(
    ("limit", "most", "refused"),
    [("max_message_bytes", 6, "12345"), ("max_messages_per_hour", 2, ""), ("max_bytes_per_hour", 14, "")],
)
def test_a_limit_refuses_and_sends_nothing(make_producer, topic, kafka_settings, limit, most, refused):
    now = NOON
    with make_producer(clock=lambda: now, **{limit: most}) as producer:
        for _ in range(2):
            producer.produce(topic, "é", "k", headers={"h": "é"})
        with pytest.raises(ProducerLimitError, match=limit) as raised:
            producer.produce(topic, refused, "k", headers={"h": "x"})
        with pytest.raises(ProducerLimitError):
            producer.produce_batch(topic, [{"value": "1"}, {"value": "1234567"}])
        now += HOUR
        producer.produce(topic, "123456")

    assert raised.value.limit == limit
    assert reported(kafka_settings) == Totals(*weigh(read_all(kafka_settings, topic)), failed=3) == Totals(3, 18, 3)


@pytest.mark.parametrize(
    "wrong",
    [
        {"producer_type": "SCRIPT"},
        {"producer_id": "two\nlines"},
        {"domain": "d" * 256},
        {"producer_table": None},
        {"max_bytes_per_hour": -1},
        {"report_every": 0},
    ],
)
def test_wrong_options_are_refused(wrong):
    with pytest.raises(UsageError):
        Producer({}, **wrong)


def test_the_system_producer(topic, kafka_settings):
    with system_producer(kafka_settings, "produce", table="incident") as producer:
        producer.produce(topic, "abc")
    [only] = reports_in(kafka_settings)
    assert (only.identity, only.topic) == (Identity("SYSTEM_V1", "incident", "produce", "global"), topic)


@pytest.mark.parametrize("variable", ["UNRELATED", "SCORESTREAM_NAME", "SCORESTREAM_TOPIC_PRODUCER_REPORTS"])
def test_the_default_report_topic_is_the_one_that_run_reads(monkeypatch, variable):
    monkeypatch.setenv(variable, "other")
    assert default_topic() == Settings().topic("producer-reports")


@pytest.mark.parametrize("may_report", [True, False])
def test_reports_log_in_as_the_producer_does_and_a_refusal_breaks_no_send(secured, may_report, caplog):
    root = secured.root.model_copy(update={"name": unique()})
    topic, report_topic = unique(), root.topic("producer-reports")
    with Admin(root) as admin:
        admin.ensure_own_topics(["producer-reports"])
        admin.ensure_record_topic(topic, partitions=1)
    user = secured.user([("topic", name, ["Write"]) for name in [topic, report_topic][: 1 + may_report]])

    with system_producer(user.settings(name=root.name), "produce") as producer:
        producer.produce(topic, "abc")

    assert len(read_all(root, topic)) == 1
    assert reported(root) == (Totals(1, 3) if may_report else Totals())
    assert ("Statistics are not reaching" in caplog.text) != may_report
