"""The statistics as `scorestream run` keeps them."""

import threading

import orjson
import pytest

from scorestream.clock import system_clock
from scorestream.features.producer_statistics import tables
from scorestream.model.definitions.load import loads
from scorestream.runtime.run import run
from scorestream.storage.database import Store
from tests.support.kafka import read_all, send, unique
from tests.support.reports import NOON, report
from tests.support.waiting import wait_for

RECORD = b'{"id": "1"}'


@pytest.fixture
def settings(kafka_settings, tmp_path):
    return kafka_settings.model_copy(update={"store": f"sqlite:///{tmp_path}/store.db"})


@pytest.fixture
def definitions(topic):
    return loads(f"""
        tables: {{ticket: {{topics: [{topic}], key: id}}}}
        sources: {{all: {{table: ticket}}}}
        indicators: {{tickets: {{source: all, aggregate: count}}}}
    """)


def totals(settings, role, **equal):
    with Store(settings.store_url) as store, store.read() as connection:
        hours = tables.hours(connection, role, **equal)
    return sum(hour.messages for hour in hours), sum(hour.bytes for hour in hours)


def test_runs_that_catch_up_take_reports_in_and_publish_each_hour_once(settings, definitions, topic, make_producer):
    name = unique()
    with make_producer(producer_id=name, clock=lambda: NOON) as producer:
        producer.produce(topic, RECORD, "1")
    send(settings, settings.topic("producer-reports"), [b"no report"], key="k")

    for _ in range(2):
        run(settings, definitions, system_clock, until_caught_up=True)
        assert totals(settings, "producer", id=name) == (1, len(RECORD) + 1)

    assert totals(settings, "consumer", topic=topic) == (1, len(RECORD))
    published = [orjson.loads(message.value()) for message in read_all(settings, settings.topic("producer-statistics"))]
    assert [value["messages"] for value in published if value["id"] == name] == [1]


def test_a_running_worker_follows_the_reports(settings, definitions):
    workers = []
    thread = threading.Thread(
        target=run, args=(settings, definitions, system_clock), kwargs={"on_start": workers.append}
    )
    thread.start()
    try:
        wait_for(lambda: workers)
        for count in (1, 2):
            send(
                settings, settings.topic("producer-reports"), [report(sequence=count, messages=count).encode()], key="k"
            )
            wait_for(lambda count=count: totals(settings, "producer", id="desk") == (count, 0))
    finally:
        workers[0].stop()
        thread.join()
