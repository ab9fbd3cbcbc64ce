"""A broker or a database that is away, at the start or later."""

import signal
from dataclasses import replace

import psutil
import pytest

from scorestream.features.controls import agent
from scorestream.model.definitions.load import load
from scorestream.settings import Settings
from scorestream.storage.database import StoreAway
from tests.support.kafka import unique
from tests.support.servers import frozen
from tests.support.waiting import wait_for
from tests.support.workers import running
from tests.workers.site import readiness


@pytest.mark.slow
def test_a_broker_that_is_away_is_waited_for(site_of, own_broker, postgres_url):
    site = site_of(Settings(brokers=own_broker.address, name=unique(), broker_timeout=60), postgres_url)
    site.send()
    with frozen(own_broker.pid):
        workers = [site.start("--roles", roles, broker_timeout=1) for roles in ("intake,scoring", "upkeep")]
        wait_for(lambda: all("no answer from Kafka" in readiness(worker) for worker in workers))
    site.settle()
    wait_for(lambda: not any(map(readiness, workers)))

    own_broker.kill()
    wait_for(lambda: all("no answer from Kafka" in readiness(worker) for worker in workers))
    for worker in workers:
        worker.signal(signal.SIGTERM)
    assert [worker.wait() for worker in workers] == [0, 0]


@pytest.mark.slow
def test_a_database_that_refuses_or_hangs_is_waited_for_in_bounded_memory(site_of, kafka_settings, own_postgres):
    site = site_of(kafka_settings, own_postgres.database())
    own_postgres.stop()
    worker = site.start()
    wait_for(lambda: "cannot use the store" in readiness(worker))
    own_postgres.start()
    site.send()
    site.settle()

    leaver = site.start("--roles", "scoring")
    wait_for(lambda: not readiness(leaver))
    before = psutil.Process(worker.pid).memory_info().rss
    with frozen(own_postgres.pid):
        for _ in range(10):
            site.send(1_000, padding=100_000)  # a gigabyte in all, which compresses to little
        leaver.signal(signal.SIGTERM)
        wait_for(lambda: "cannot use the store" in readiness(worker))
        assert psutil.Process(worker.pid).memory_info().rss - before < 600e6
        assert leaver.wait() == 0
    wait_for(lambda: site.offsets_read() == 10_100)
    wait_for(lambda: not readiness(worker))


def test_a_store_that_is_away_while_an_agent_starts_is_waited_for(site, monkeypatch):
    def away_once(worker):
        calls.append(worker)
        if len(calls) == 1:
            raise StoreAway("away")
        return True

    calls = []
    monkeypatch.setattr(agent, "control_relay", replace(agent.control_relay, when=away_once))
    with running(site.settings.model_copy(update={"store": site.url}), load(site.config)) as worker:
        wait_for(lambda: "control-relay" in worker.agent_names)
    assert len(calls) == 2
