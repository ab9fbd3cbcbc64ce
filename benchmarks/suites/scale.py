"""Ten times the changes: the backlog, a restart, and latency with all those versions kept."""

from collections.abc import Iterator

from benchmarks import live
from benchmarks.bench import UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from scorestream.demo import workload


def run(bench: Bench) -> Iterator[Sample]:
    """Runs once unless `--runs` is given, because it takes minutes."""
    changes = 10 * bench.changes
    for _ in range(bench.asked_runs or 1):
        # A topic of its own each time, because live traffic is added to it.
        ours = Ours(bench, bench.topic("incident", workload.incidents(changes, UNTIL)))
        yield ours.catch_up("scale, backlog", changes)
        with ours.start() as process:
            live.scored_once(bench, ours)
            ready = process.now()
            yield Sample("scale, restart", OURS, ready.seconds, "s", changes, ready.cpu_seconds, process.peak_mb)
            yield from live.latency(bench, ours, process, "scale, latency")
