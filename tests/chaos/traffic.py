"""Live traffic that goes on through every fault: plain messages, and transactions of which most are aborted."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from random import Random

from confluent_kafka import KafkaException, Producer

from scorestream.connectors.kafka.config import client_config
from tests.support.tickets import changes

PAUSE = 0.2  # seconds between bursts
_BURST = 4  # messages for each topic


class Traffic:
    """Flows for a `with` block. Only what Kafka has committed counts, so a message that a fault loses does no harm."""

    def __init__(self, settings, topics, seed, pause=PAUSE):
        self._config = client_config(settings, topic_metadata_refresh_interval_ms=1_000)
        self._topics, self._seed, self._pause = list(topics), seed, pause
        self._ending = threading.Event()
        self._threads = ThreadPoolExecutor(2)
        self.aborted = 0

    def __enter__(self):
        self._flows = [self._threads.submit(flow) for flow in (self._plain, self._transactions)]
        return self

    def __exit__(self, *_):
        self._ending.set()
        for flow in self._flows:
            flow.result()

    def _plain(self):
        producer, flows = (
            Producer(self._config),
            {topic: changes(f"{self._seed} {n}") for n, topic in enumerate(self._topics)},
        )
        while not self._ending.wait(self._pause):
            for topic, flow in flows.items():
                for key, value in islice(flow, _BURST):
                    producer.produce(topic, value, key)
            producer.poll(0)
        assert producer.flush(120) == 0

    def _transactions(self):
        random, flow = Random(self._seed), changes(f"{self._seed} in transactions", prefix="x")
        while not self._ending.is_set():
            with suppress(KafkaException):  # a new producer ends whatever transaction the failed one left open
                producer = self._transactional()
                while not self._ending.wait(max(self._pause, 1)):
                    producer.begin_transaction()
                    for key, value in islice(flow, _BURST):
                        producer.produce(random.choice(self._topics), value, key)
                    producer.flush(10)
                    if random.random() < 0.3:
                        producer.commit_transaction(10)
                    else:
                        producer.abort_transaction(10)
                        self.aborted += 1
        self._transactional(120)

    def _transactional(self, timeout=10):
        producer = Producer(self._config | {"transactional.id": self._topics[0]})
        producer.init_transactions(timeout)
        return producer
