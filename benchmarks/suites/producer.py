"""The producer wrapper against a bare `confluent_kafka.Producer`, for each common way of calling `produce`."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from confluent_kafka import Producer

import scorestream
from benchmarks.bench import Bench
from benchmarks.figures import OURS, Sample
from scorestream.errors import ScorestreamError

KEYS = [b"%032x" % number for number in range(1000)]
VALUE = bytes(700)  # about the size of a change in the workload

Style = Callable[[Producer, str], None]


def run(bench: Bench) -> Iterator[Sample]:
    config = {"bootstrap.servers": bench.brokers, "log_level": 3}
    kinds = {"bare": Producer, OURS: partial(scorestream.Producer, report_topic=bench.topic("reports"))}
    rounds = max(1, bench.changes // 4 // len(KEYS))
    for style in (positional, keywords, callback, headers):
        topic = bench.topic("produced")
        for _ in range(bench.runs):
            for name, kind in kinds.items():
                with kind(config) as producer:
                    seconds, cpu_seconds = _measure(producer, style, topic, rounds)
                messages = rounds * len(KEYS)
                yield Sample(
                    f"producer, {style.__name__}", name, messages / seconds, "messages/s", messages, cpu_seconds
                )


def positional(producer: Producer, topic: str) -> None:
    for key in KEYS:
        producer.produce(topic, VALUE, key)
    producer.poll(0)


def keywords(producer: Producer, topic: str) -> None:
    for key in KEYS:
        producer.produce(topic, key=key, value=VALUE)
    producer.poll(0)


def callback(producer: Producer, topic: str) -> None:
    for key in KEYS:
        producer.produce(topic, key=key, value=VALUE, on_delivery=_delivered)
        producer.poll(0)


def headers(producer: Producer, topic: str) -> None:
    for key in KEYS:
        producer.produce(topic, key=key, value=VALUE, headers={"source": "desk", "trace": key}, on_delivery=_delivered)
    producer.poll(0)


def _delivered(error: object, _: object) -> None:
    if error:
        raise ScorestreamError(f"A send failed: {error}")


def _measure(producer: Producer, style: Style, topic: str, rounds: int) -> tuple[float, float]:
    """Seconds by the clock and of this process's CPU, from the first send to the last acknowledgement."""
    style(producer, topic)  # connects
    producer.flush()
    began, cpu_before = time.perf_counter(), time.process_time()
    for _ in range(rounds):
        style(producer, topic)
        while len(producer) > 50_000:
            producer.poll(0.01)
    producer.flush()
    return time.perf_counter() - began, time.process_time() - cpu_before
