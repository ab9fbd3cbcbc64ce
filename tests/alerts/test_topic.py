from functools import partial

import jsonschema
import orjson
import pytest

from scorestream.connectors.kafka.admin import Admin, KafkaAway
from scorestream.connectors.kafka.topics import declared_topics
from scorestream.features.alerts.delivery import LEASE, publish, send_to_topic
from scorestream.features.alerts.judging import STILL, Judge
from scorestream.runtime.run import run
from tests.support.desk import Desk
from tests.support.kafka import read_all, send, unique
from tests.support.mail import mailbox
from tests.support.sales import definitions, sales
from tests.support.waiting import wait_for
from tests.support.workers import running

RULES = "alerts: {channel: desk, thresholds: {high: {indicator: takings, above: 10}}}"


def test_workers_announce_each_alert_of_a_backlog_once(tmp_path, kafka_settings, monkeypatch):
    topic = unique()
    with Desk(tmp_path, definitions(RULES, topic), now="2024-06-01T06:00") as desk, mailbox() as box:
        monkeypatch.setenv("SCORESTREAM_NOTICE_DESK", box.url)
        settings = kafka_settings.model_copy(update={"store": desk.url})
        with Admin(settings) as admin:
            admin.ensure_record_topic(topic, 1)
        send(settings, topic, map(orjson.dumps, sales([20] * 30 + [1])))
        run(settings, desk.definitions, desk.clock, until_caught_up=True)
        assert len(box.mails) == len(read_all(settings, settings.topic("alerts"))) == 1

        send(settings, topic, map(orjson.dumps, sales([30] * 31, n=1)))
        with running(settings, desk.definitions, desk.clock) as worker:

            def announced():
                desk.now += STILL
                worker.wake("alerts", "collector")
                return len(read_all(settings, settings.topic("alerts"))) > 1 and len(box.mails) > 1

            wait_for(announced, "the second alert")
        messages = read_all(settings, settings.topic("alerts"))
    assert len(box.mails) == 2
    values = [orjson.loads(message.value()) for message in messages]
    assert [(value["period"], value["value"]) for value in values] == [("2024-05-30", 20), ("2024-05-31", 30)]
    jsonschema.validate(orjson.loads(messages[0].key()), declared_topics()["alerts"].key)
    jsonschema.validate(values[0], declared_topics()["alerts"].value)


def test_an_outage_and_a_death_just_after_sending_leave_one_message(tmp_path, kafka_settings, closed_address):
    def send_and_die(alerts):
        publish(kafka_settings, alerts)
        raise SystemExit

    away = kafka_settings.model_copy(update={"brokers": closed_address, "broker_timeout": 0.3})
    with Desk(tmp_path, definitions(RULES)) as desk:
        desk.collect(sales([20]))
        Judge(desk.reader).step(debounce=False)
        with pytest.raises(KafkaAway):
            send_to_topic(desk.store, desk.clock, partial(publish, away))
        with pytest.raises(SystemExit):
            send_to_topic(desk.store, desk.clock, send_and_die)
        desk.now += LEASE
        desk.collect(sales([20, 20], n=1))
        Judge(desk.reader).step(debounce=False)
        send_to_topic(desk.store, desk.clock, partial(publish, kafka_settings))
    keys = [orjson.loads(message.key()) for message in read_all(kafka_settings, kafka_settings.topic("alerts"))]
    assert keys == [["high", "above", "2024-05-31T00:00:00Z"], ["high", "above", "2024-05-30T00:00:00Z"]]
