"""From producing a change to reading its score, and what the worker costs meanwhile, from rest to a high rate."""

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
            yield live.lone_change(bench, ours, "latency, a lone change")
            yield from live.idle(process, "idle")
            # A minute, so that it takes in a compaction.
            yield from live.latency(bench, ours, process, "latency at 10 a second", rate=10, seconds=60)
            yield from live.latency(bench, ours, process, "latency")
