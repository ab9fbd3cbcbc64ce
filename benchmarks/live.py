"""Live traffic, what it costs a running contender, and the time from producing a change to reading its score."""

import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from random import randrange, uniform
from statistics import median, quantiles

import orjson
import polars as pl
from confluent_kafka import Producer

from benchmarks.bench import PARTITIONS, UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import Watched
from scorestream.clock import DAY, SECOND, system_clock, to_datetime
from scorestream.errors import ScorestreamError
from scorestream.local.demo import workload

CHANGES_A_SECOND = 10_000
_PARTS_A_SECOND = 100
_MANY_PROBES = 200
_LONE_PROBES = 15
_IDLE_SECONDS = 10
_TIMEOUT = 900

Part = list[tuple[str, str]]  # keys and values


class Probes:
    """New incidents at a location named after their partition.

    A partition is read in order, so once that location's score is n, its first n probes have been scored.
    """

    def __init__(self, bench: Bench, ours: Ours) -> None:
        self.producer = bench.producer()
        self.producer.list_topics(ours.topic)
        self.now = to_datetime(system_clock())
        self._ours = ours
        self._locations = [f"probe {uuid.uuid4().hex[:8]} {partition}" for partition in range(PARTITIONS)]
        self._sent: list[list[float]] = [[] for _ in self._locations]
        self._seen = [0] * PARTITIONS
        self.delays: list[float] = []

    def send(self, partition: int) -> None:
        now = f"{self.now:%Y-%m-%d %H:%M:%S}"
        key, location = uuid.uuid4().hex, self._locations[partition]
        probe = {"sys_id": key, "sys_updated_on": now, "sys_mod_count": "0", "opened_at": now, "location": location}
        probe["priority"] = "4 - Low"
        self._sent[partition].append(time.perf_counter())
        self.producer.produce(self._ours.topic, orjson.dumps(probe), key, partition)

    def look(self) -> None:
        """Reads the score once, and notes the delay of each probe that it shows for the first time."""
        today = self.now.date()
        scores = self._ours.scores("new", ["location"], today, today)
        read_at = time.perf_counter()
        for partition, location in enumerate(self._locations):
            count = int(scores.get((str(today), location), 0))
            self.delays += [read_at - sent for sent in self._sent[partition][self._seen[partition] : count]]
            self._seen[partition] = count

    def wait_for(self, probes: int) -> None:
        deadline = time.perf_counter() + _TIMEOUT
        while len(self.delays) < probes:
            if time.perf_counter() > deadline:
                raise ScorestreamError(f"Only {len(self.delays)} of {probes} probes were scored in {_TIMEOUT} s.")
            self._ours.worker.keeps_running(0.01)
            self.look()


def scored_once(bench: Bench, ours: Ours) -> None:
    """Returns when a new change on each partition can be read as a score."""
    probes = Probes(bench, ours)
    for partition in range(PARTITIONS):
        probes.send(partition)
    probes.wait_for(PARTITIONS)


def scored_everywhere(probes: Probes) -> None:
    """Returns when new changes on each partition, and all but surely in each shard, can be read."""
    for number in range(_MANY_PROBES):
        probes.send(number % PARTITIONS)
    probes.wait_for(_MANY_PROBES)


def lone_change(bench: Bench, ours: Ours, case: str) -> Sample:
    """The median delay of changes that each follow a quiet spell."""
    probes = Probes(bench, ours)
    for number in range(_LONE_PROBES):
        time.sleep(uniform(1, 1.5))  # not in step with any of the worker's timers
        probes.send(number % PARTITIONS)
        probes.producer.flush()
        probes.wait_for(number + 1)
    return Sample(case, OURS, 1000 * median(probes.delays), "ms", _LONE_PROBES)


class Costs:
    """A process's share of a core and its writes, from now on. Its own topics' names begin with `topics`."""

    def __init__(self, bench: Bench, process: Watched, topics: str) -> None:
        self._process, self._began = process, process.now()
        self._writes = {"written to disk": process.written, "written to Kafka": lambda: bench.logged(topics)}
        self._before = {name: count() for name, count in self._writes.items()}

    def so_far(self, case: str, contender: str = OURS) -> list[Sample]:
        now = self._process.now()
        seconds = now.seconds - self._began.seconds
        costs = [Sample(f"{case}, CPU", contender, (now.cpu_seconds - self._began.cpu_seconds) / seconds, "cores")]
        for name, count in self._writes.items():
            if (before := self._before[name]) is not None and (after := count()) is not None:
                daily = (after - before) / seconds * DAY / SECOND
                costs.append(Sample(f"{case}, {name}", contender, daily / 1e9, "GB a day"))
        return costs


def idle(bench: Bench, ours: Ours, case: str) -> list[Sample]:
    costs = Costs(bench, ours.worker, ours.folder.name)
    ours.worker.keeps_running(_IDLE_SECONDS)
    return costs.so_far(case)


def traffic(changes: int, now: datetime, old: pl.DataFrame | None = None) -> pl.DataFrame:
    """Changes made at `now`. Their incidents are new, but for a tenth that changes those in `old` again."""
    text, instant = f"{now:%Y-%m-%d %H:%M:%S}", r"\d{4}-\d\d-\d\d [\d:]{8}"
    new = pl.concat(workload.incidents(changes, UNTIL, seed=randrange(1, 2**32)))
    new = new.select("key", pl.col("value").str.replace_all(instant, text))
    if old is None:
        return new
    changed = pl.col("value").str.replace(f'"sys_updated_on":"{instant}', f'"sys_updated_on":"{text}')
    changed = changed.str.replace('"assignment_group":"[^"]*', '"assignment_group":"Review')
    again = old.sample(changes, with_replacement=True).select("key", changed)
    return new.select(
        pl.when(pl.int_range(pl.len()) % 10 != 5).then(name).otherwise(again[name]) for name in again.columns
    )


def in_parts(messages: pl.DataFrame, rate: int) -> list[Part]:
    """A part for each hundredth of a second, or at a low rate for each change."""
    return [part.rows() for part in messages.iter_slices(max(1, rate // _PARTS_A_SECOND))]


def send(
    producer: Producer, topic: str, parts: list[Part], rate: int, after: Callable[[int], None] | None = None
) -> None:
    """Produces the parts on time, and calls `after` with the number of each."""
    began, step = time.perf_counter(), max(1 / rate, 1 / _PARTS_A_SECOND)
    for index, part in enumerate(parts):
        time.sleep(max(0, began + index * step - time.perf_counter()))
        for key, value in part:
            producer.produce(topic, value, key)
        if after:
            after(index)
        producer.poll(0)
    if time.perf_counter() - began > 1.05 * len(parts) * step + 0.1:
        raise ScorestreamError(f"The machine is too busy to produce {rate:,} changes a second.")


def size(bench: Bench, rate: int, seconds: int) -> int:
    """The changes in so many seconds, or fewer in a small trial."""
    return max(min(bench.changes, seconds * rate), 2 * _PARTS_A_SECOND)


def latency(
    bench: Bench,
    ours: Ours,
    process: Watched,
    case: str,
    old: pl.DataFrame | None = None,
    rate: int = CHANGES_A_SECOND,
    seconds: int = 10,
) -> Iterator[Sample]:
    """So many seconds of `traffic` at most, in which a probe takes the place of one change in each part."""
    changes, probes = size(bench, rate, seconds), Probes(bench, ours)
    parts = [part[1:] for part in in_parts(traffic(changes, probes.now, old), rate)]
    before = process.now()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(
            send, probes.producer, ours.topic, parts, rate, lambda index: probes.send(index % PARTITIONS)
        )
        probes.wait_for(len(parts))
    sending.result()
    cpu_seconds = process.now().cpu_seconds - before.cpu_seconds
    percentiles = quantiles(probes.delays, n=100, method="inclusive")
    for rank in (50, 99):
        yield Sample(
            f"{case}, p{rank}",
            OURS,
            1000 * percentiles[rank - 1],
            "ms",
            changes,
            cpu_seconds,
            process.peak_mb,
            None,
            process.mapped_mb,
        )
