"""One of two workers on PostgreSQL is killed: the time until new changes in every partition and shard are scored."""

from collections.abc import Iterator

from benchmarks import live
from benchmarks.bench import UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import STARTED
from scorestream.local.demo import workload
from tests.support.postgres import PostgresServer


def run(bench: Bench) -> Iterator[Sample]:
    with PostgresServer(fsync=True) as server:
        # A topic of its own, because probes are added to it.
        ours = Ours(bench, bench.topic("incident", workload.incidents(bench.changes, UNTIL)), server.database())
        ours.catch_up("takeover", bench.changes)
        for _ in range(bench.runs):
            # The first worker has all versions. It is the one to die, and the other has no state to begin with.
            with ours.start() as first:
                live.scored_once(bench, ours)
                with ours.start(state=bench.folder("state")) as second:
                    second.said(STARTED)
                    second.keeps_running(5)
                    live.scored_everywhere(live.Probes(bench, ours))
                    probes, before = live.Probes(bench, ours), second.now()
                    first.kill()
                    live.scored_everywhere(probes)
                    after = second.now()
            seconds, cpu_seconds = after.seconds - before.seconds, after.cpu_seconds - before.cpu_seconds
            yield Sample("takeover", OURS, seconds, "s", bench.changes, cpu_seconds, second.peak_mb)
