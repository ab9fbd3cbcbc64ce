"""A topic of tickets, a store, and worker processes on them."""

import re
from contextlib import suppress
from functools import cached_property
from itertools import count, islice

import httpx
from confluent_kafka import Producer

from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.config import client_config
from scorestream.errors import ScorestreamError
from scorestream.storage import generations, inputs
from scorestream.storage.database import Store
from tests.support.cli import run_cli
from tests.support.forked import Forked
from tests.support.kafka import unique
from tests.support.tickets import Expected, changes, definitions_of
from tests.support.waiting import wait_for


class Site:
    def __init__(self, stack, folder, settings, url):
        self.settings, self.folder, self.topic = settings, folder, unique()
        self.url, self.config = url or f"sqlite:///{folder}/scorestream.db", folder / "scorestream.yaml"
        self.config.write_text(definitions_of({"ticket": self.topic}))
        self.env = _variables(config=self.config, store=self.url, brokers=settings.brokers, name=settings.name)
        self.changes = changes(seed=1)
        self.admin = stack.enter_context(Admin(settings))
        self.admin.ensure_record_topic(self.topic, 3)
        self._stack, self._numbers = stack, count(1)

    @cached_property
    def store(self):
        return self._stack.enter_context(Store(self.url))

    def send(self, number=100, padding=0):
        producer = Producer(client_config(self.settings, sticky_partitioning_linger_ms=0))
        producer.list_topics(self.topic, 60)
        for key, value in islice(self.changes, number):
            producer.produce(self.topic, b" " * padding + value, key)
        assert producer.flush(60) == 0

    def start(self, *flags, prepare=None, env=None, **settings):
        """`scorestream run`, with settings as in `broker_timeout=1`."""
        env = self.env | _variables(kafka_heartbeat_interval_ms=200, **settings) | (env or {})
        log = self.folder / f"worker-{next(self._numbers)}.log"
        return self._stack.enter_context(Forked("run", *flags, env=env, log=log, prepare=prepare))

    def catch_up(self, *flags, **settings):
        worker = self.start("--until-caught-up", *flags, **settings)
        assert worker.wait() == 0, worker.said
        return worker

    def take_over(self, **settings):
        return run_cli("take-over", env=self.env | _variables(**settings))

    def differences(self, **options):
        return self._expected().differences(self.store, **options)

    def settle(self, **options):
        """Waits until running workers have left no difference."""
        expected, found = self._expected(), []

        def agrees():
            with suppress(ScorestreamError):  # as from a store that is still empty
                found[:] = expected.differences(self.store, **options)[:5]
                return not found

        wait_for(agrees, found or self.folder, timeout=90, interval=0.3)

    def offsets_read(self):
        with self.store.read() as connection:
            active = generations.active(connection)
            return sum(inputs.offsets(connection, active[0].streams["ticket"]).values()) if active else 0

    def _expected(self):
        return Expected(self.settings, {"ticket": self.topic})


def address_of(worker):
    return wait_for(lambda: re.search(r"http://\S+", worker.said))[0]


def readiness(worker):
    """The reasons that `/readyz` gives for not being ready, as one text."""
    address = address_of(worker)
    assert worker.status is None, worker.said
    answer = httpx.get(f"{address}/readyz", timeout=60)
    assert answer.status_code == (503 if answer.json()["trouble"] else 200)
    return "; ".join(answer.json()["trouble"])


def _variables(**settings):
    return {f"SCORESTREAM_{name.upper()}": str(value) for name, value in settings.items()}
