"""Ten times the changes: the backlog, then a restart, latency and a rebuild with all those versions kept."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import live
from benchmarks.bench import UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from scorestream.local.demo import workload


def run(bench: Bench) -> Iterator[Sample]:
    changes = 10 * bench.changes
    for _ in range(bench.runs):
        # A topic of its own each time, because live traffic is added to it.
        ours = Ours(bench, bench.topic("incident", workload.incidents(changes, UNTIL)))
        yield (backlog := ours.catch_up("scale, backlog", changes))
        with ours.start() as process:
            live.scored_once(bench, ours)
            ready = process.now()
            yield Sample("scale, restart", OURS, ready.seconds, "s", changes, ready.cpu_seconds, process.peak_mb)
            yield from live.latency(bench, ours, process, "scale, latency")
        ours.narrow_sources()
        yield ours.rebuild("scale, rebuild", changes)
        yield replace(backlog, case="scale, rebuild", contender="own backlog")
