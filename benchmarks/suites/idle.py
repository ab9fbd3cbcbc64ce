"""CPU time while nothing arrives, with the workload scored."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import STARTED

_SETTLE_SECONDS, _SECONDS = 5, 10


def run(bench: Bench) -> Iterator[Sample]:
    ours = Ours(bench, bench.incidents(bench.changes))
    ours.catch_up("idle", bench.changes)
    with ours.start() as process:
        process.said(STARTED)
        process.keeps_running(_SETTLE_SECONDS)
        for _ in range(bench.runs):
            before = process.now()
            process.keeps_running(_SECONDS)
            after = process.now()
            cpu_seconds = after.cpu_seconds - before.cpu_seconds
            share = 100 * cpu_seconds / (after.seconds - before.seconds)
            yield Sample("idle", OURS, share, "% of a core", bench.changes, cpu_seconds, process.peak_mb)
