"""Live traffic for a running Scorestream, and the time from producing a change to reading its score."""

import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from random import randrange, uniform
from statistics import median, quantiles

import orjson
import polars as pl

from benchmarks.bench import PARTITIONS, UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import Reading, Watched
from scorestream.clock import DAY, SECOND, system_clock, to_datetime
from scorestream.errors import ScorestreamError
from scorestream.local.demo import workload

CHANGES_A_SECOND = 10_000
_PROBE_EVERY = 100
_MANY_PROBES = 200
_LONE_PROBES = 15
_IDLE_SECONDS = 20
_TIMEOUT = 900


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


def idle(process: Watched, case: str) -> Iterator[Sample]:
    before = process.now(), process.written()
    process.keeps_running(_IDLE_SECONDS)
    yield from _costs(process, case, *before)


def _costs(process: Watched, case: str, before: Reading, written: int | None) -> list[Sample]:
    """The process's share of a core, and its writes, since those readings."""
    after, now_written = process.now(), process.written()
    seconds = after.seconds - before.seconds
    costs = [Sample(f"{case}, CPU", OURS, (after.cpu_seconds - before.cpu_seconds) / seconds, "cores")]
    if written is not None and now_written is not None:
        daily = (now_written - written) / seconds * DAY / SECOND
        costs.append(Sample(f"{case}, written", OURS, daily / 1e9, "GB a day"))
    return costs


def latency(
    bench: Bench,
    ours: Ours,
    process: Watched,
    case: str,
    old: pl.DataFrame | None = None,
    rate: int = CHANGES_A_SECOND,
    seconds: int = 10,
) -> Iterator[Sample]:
    """So many seconds of traffic at most. Its incidents are new, but for a tenth that changes those in `old` again."""
    changes, every = max(min(bench.changes, seconds * rate), 2 * _PROBE_EVERY), max(1, rate // _PROBE_EVERY)
    probes = Probes(bench, ours)
    now, instant = f"{probes.now:%Y-%m-%d %H:%M:%S}", r"\d{4}-\d\d-\d\d [\d:]{8}"
    traffic = pl.concat(workload.incidents(changes, UNTIL, seed=randrange(1, 2**32)))
    traffic = traffic.select("key", pl.col("value").str.replace_all(instant, now))
    if old is not None:
        changed = pl.col("value").str.replace(f'"sys_updated_on":"{instant}', f'"sys_updated_on":"{now}')
        changed = changed.str.replace('"assignment_group":"[^"]*', '"assignment_group":"Review')
        again = old.sample(changes, with_replacement=True).select("key", changed)
        traffic = traffic.select(
            pl.when(pl.int_range(pl.len()) % 10 != 5).then(name).otherwise(again[name]) for name in again.columns
        )
    parts = [part.rows()[1:] for part in traffic.iter_slices(every)]  # the probe is the first

    def produce() -> float:
        began = time.perf_counter()
        for index, part in enumerate(parts):
            time.sleep(max(0, began + index * every / rate - time.perf_counter()))
            for key, value in part:
                probes.producer.produce(ours.topic, value, key)
            probes.send(index % PARTITIONS)
            probes.producer.poll(0)
        return time.perf_counter() - began

    before, written = process.now(), process.written()
    with ThreadPoolExecutor(1) as pool:
        producing = pool.submit(produce)
        probes.wait_for(len(parts))
    if producing.result() > 1.05 * changes / rate + 0.1:
        raise ScorestreamError(f"The machine is too busy to produce {rate:,} changes a second.")
    cpu_seconds = process.now().cpu_seconds - before.cpu_seconds
    yield from _costs(process, case, before, written)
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
