"""The producer wrapper against a bare `confluent_kafka.Producer`, for each common way of calling `produce`."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice

import polars as pl
from confluent_kafka import Producer

import scorestream
from benchmarks.bench import UNTIL, Bench
from benchmarks.figures import OURS, Sample
from scorestream.errors import ScorestreamError
from scorestream.local.demo import workload

Round = list[tuple[bytes, bytes]]  # keys and values
Style = Callable[[Producer, str, Round], None]

_ROUND, _DISTINCT = 1_000, 50_000
_TURNS = 10  # in a run, so that a slow second of the machine or the broker falls on both


def run(bench: Bench) -> Iterator[Sample]:
    changes = pl.concat(workload.incidents(min(bench.changes, _DISTINCT), UNTIL))
    rounds = [part.rows() for part in changes.select(pl.col("key", "value").cast(pl.Binary)).iter_slices(_ROUND)]
    turn = list(islice(cycle(rounds), max(1, bench.changes // _TURNS // _ROUND)))
    messages = _TURNS * sum(map(len, turn))
    wrapper = partial(scorestream.Producer, report_topic=bench.topic("reports"))
    cases = {style.__name__: (style, turn) for style in (positional, keywords, callback, headers)}
    # With next to nothing to compress and send, only the calling thread limits the rate.
    cases["positional, blank values"] = (positional, [[(key, bytes(700)) for key, _ in rounds[0]]] * len(turn))
    for case, (style, sent) in cases.items():
        topic = bench.topic("produced")
        for _ in range(bench.runs):
            with bench.producer() as bare, bench.producer(kind=wrapper) as ours:
                turns = [[_measure(one, style, topic, sent) for one in (bare, ours)] for _ in range(1 + _TURNS)]
            # The first turn connects and warms up.
            for name, measured in zip(("bare", OURS), zip(*turns[1:], strict=True), strict=True):
                seconds, cpu_seconds = map(sum, zip(*measured, strict=True))
                yield Sample(f"producer, {case}", name, messages / seconds, "messages/s", messages, cpu_seconds)


def positional(producer: Producer, topic: str, messages: Round) -> None:
    for key, value in messages:
        producer.produce(topic, value, key)
    producer.poll(0)


def keywords(producer: Producer, topic: str, messages: Round) -> None:
    for key, value in messages:
        producer.produce(topic, key=key, value=value)
    producer.poll(0)


def callback(producer: Producer, topic: str, messages: Round) -> None:
    for key, value in messages:
        producer.produce(topic, key=key, value=value, on_delivery=_delivered)
        producer.poll(0)


def headers(producer: Producer, topic: str, messages: Round) -> None:
    for key, value in messages:
        producer.produce(topic, key=key, value=value, headers={"source": "desk", "trace": key}, on_delivery=_delivered)
    producer.poll(0)


def _delivered(error: object, _: object) -> None:
    if error:
        raise ScorestreamError(f"A send failed: {error}")


def _measure(producer: Producer, style: Style, topic: str, rounds: list[Round]) -> tuple[float, float]:
    """Seconds by the clock and of this process's CPU, from the first send to the last acknowledgement."""
    began, cpu_before = time.perf_counter(), time.process_time()
    for messages in rounds:
        style(producer, topic, messages)
        while len(producer) > 50_000:
            producer.poll(0.01)
    producer.flush()
    return time.perf_counter() - began, time.process_time() - cpu_before
