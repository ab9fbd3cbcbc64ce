"""The wrapper's rate against that of a bare `confluent_kafka.Producer`, for each common way of calling `produce`.

Run: python benchmarks/producer.py --brokers 127.0.0.1:9092
"""

import argparse
import time
import uuid
from collections.abc import Callable
from statistics import median
from typing import Any

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic

from scorestream import Producer

KEYS = [uuid.UUID(int=number).hex.encode() for number in range(1000)]


def delivered(error: object, message: object) -> None:
    if error:
        raise RuntimeError(error)


def positional(producer: Any, topic: str, value: bytes) -> None:
    for key in KEYS:
        producer.produce(topic, value, key)
    producer.poll(0)


def keywords(producer: Any, topic: str, value: bytes) -> None:
    for key in KEYS:
        producer.produce(topic, key=key, value=value)
    producer.poll(0)


def callback(producer: Any, topic: str, value: bytes) -> None:
    for key in KEYS:
        producer.produce(topic, key=key, value=value, on_delivery=delivered)
        producer.poll(0)


def headers(producer: Any, topic: str, value: bytes) -> None:
    for key in KEYS:
        producer.produce(topic, key=key, value=value, headers={"source": "desk", "trace": key}, on_delivery=delivered)
    producer.poll(0)


def measure(
    producer: Any, style: Callable[[Any, str, bytes], None], topic: str, messages: int, size: int
) -> list[float]:
    """Seconds a message, by the clock and of this process's CPU, from the first send to the last acknowledgement."""
    value, rounds = b"x" * size, max(1, messages // len(KEYS))
    with producer:
        style(producer, topic, value)  # connects
        producer.flush()
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(rounds):
            style(producer, topic, value)
            while len(producer) > 50_000:
                producer.poll(0.01)
        producer.flush()
        return [seconds / (rounds * len(KEYS)) for seconds in (time.perf_counter() - wall, time.process_time() - cpu)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--brokers", default="127.0.0.1:9092")
    parser.add_argument("--messages", type=int, default=300_000, help="in each run")
    parser.add_argument("--bytes", type=int, default=700, help="of each value")
    parser.add_argument("--runs", type=int, default=5, help="of each producer and style, in turns; the median is shown")
    parser.add_argument("--compression", default="none")
    arguments = parser.parse_args()

    admin = AdminClient({"bootstrap.servers": arguments.brokers})
    config = {"bootstrap.servers": arguments.brokers, "compression.type": arguments.compression}
    print("| Style | Bare, messages/s | Wrapper, messages/s | Share | Bare, CPU µs | Wrapper, CPU µs | Share by CPU |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for style in (positional, keywords, callback, headers):
        topic, reports = names = [f"benchmark-{uuid.uuid4().hex}" for _ in range(2)]
        for created in admin.create_topics([NewTopic(name, 1) for name in names]).values():
            created.result()
        try:
            bare, wrapped = [], []
            for _ in range(arguments.runs):
                load = (style, topic, arguments.messages, arguments.bytes)
                bare.append(measure(confluent_kafka.Producer(config), *load))
                wrapped.append(measure(Producer(config, report_topic=reports), *load))
        finally:
            for deleted in admin.delete_topics(names).values():
                deleted.result()
        bare_wall, bare_cpu = map(median, zip(*bare, strict=True))
        wall, cpu = map(median, zip(*wrapped, strict=True))
        print(
            f"| {style.__name__} | {1 / bare_wall:,.0f} | {1 / wall:,.0f} | {bare_wall / wall:.0%} "
            f"| {bare_cpu * 1e6:.2f} | {cpu * 1e6:.2f} | {bare_cpu / cpu:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
