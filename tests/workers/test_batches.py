"""The way from a feed to its agent, in a real worker."""

import threading
from itertools import count
from types import SimpleNamespace

import pytest

from scorestream.clock import system_clock
from scorestream.connectors.kafka import feed as feeds
from scorestream.connectors.kafka.admin import Admin
from scorestream.runtime.app import Agent, serve
from scorestream.runtime.channels import Batches
from scorestream.runtime.worker import Worker
from scorestream.storage.database import Store
from tests.support.kafka import send, unique

BATCHES = 6


@pytest.fixture
def read(kafka_settings, tmp_path, monkeypatch):
    """Runs a worker on batches of one number each, until the last is added to `handled`."""
    monkeypatch.setattr(feeds, "MOST_MESSAGES", 1)
    topic = unique()
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic, 1)
    send(kafka_settings, topic, [b"%d" % number for number in range(BATCHES)])

    def run(decode, handled):
        feed = feeds.Feed(kafka_settings, "numbers", lambda: ({(topic, 0): 0}, ""), system_clock, shared=False)
        source = SimpleNamespace(feed=feed, decode=lambda batch: decode(int(batch.values[0])), close=feed.close)

        @Agent(Batches(lambda *_: source))
        async def numbers(batches, worker):
            async for batch in batches:
                await worker.call(handled.append, batch.value)
                if len(handled) == BATCHES:
                    worker.stop()

        worker = Worker(kafka_settings, system_clock)
        with Store(f"sqlite:///{tmp_path}/s.db") as store, worker.closing:
            worker.use(store)
            serve(worker, [numbers])

    return run


def test_batches_are_handled_in_order_though_later_ones_are_decoded_first(read):
    decoded, turns, finished, handled = [threading.Event() for _ in range(BATCHES)], count(), {}, []

    def decode(number):
        assert number % 2 or decoded[number + 1].wait(60)
        finished[number] = next(turns)
        decoded[number].set()
        return number

    read(decode, handled)
    assert all(finished[number + 1] < finished[number] for number in range(0, BATCHES, 2))
    assert handled == [*range(BATCHES)]


def test_a_batch_that_cannot_be_decoded_stops_the_worker_and_none_overtakes_it(read):
    overtaken, handled = threading.Event(), []

    def decode(number):
        if number == 2:
            assert overtaken.wait(60)
            raise ZeroDivisionError
        if number == 3:
            overtaken.set()
        return number

    with pytest.raises(ZeroDivisionError):
        read(decode, handled)
    assert handled == [0, 1][: len(handled)]
