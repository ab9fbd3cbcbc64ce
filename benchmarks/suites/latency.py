"""From producing a change to reading its score, at 10,000 changes a second."""

from collections.abc import Iterator

from benchmarks import live
from benchmarks.bench import Bench
from benchmarks.figures import Sample
from benchmarks.ours import Ours
from benchmarks.watched import STARTED


def run(bench: Bench) -> Iterator[Sample]:
    for _ in range(bench.runs):
        ours = Ours(bench, bench.topic("live"))
        with ours.start() as process:
            process.said(STARTED)
            live.scored_once(bench, ours)
            yield from live.latency(bench, ours, process, "latency")
