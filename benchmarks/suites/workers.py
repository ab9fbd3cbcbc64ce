"""One worker and four on PostgreSQL: their CPU time for the same backlog, and the largest of their state folders."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks import live
from benchmarks.bench import UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import STARTED
from scorestream.local.demo import workload
from tests.support.postgres import PostgresServer

_SETTLE_SECONDS = 10  # for the consumer groups to divide the work


def run(bench: Bench) -> Iterator[Sample]:
    changes = 3 * bench.changes
    with PostgresServer(fsync=True) as server:
        for count, contender in [(1, OURS), (4, "four workers")] * bench.runs:
            ours = Ours(bench, bench.topic("incident"), server.database())
            folders = [ours.folder / f"state {number}" for number in range(count)]
            with ExitStack() as running:
                workers = [running.enter_context(ours.start(state=folder)) for folder in folders]
                for worker in workers:
                    worker.said(STARTED)
                workers[0].keeps_running(_SETTLE_SECONDS)
                bench.fill(ours.topic, workload.incidents(changes, UNTIL), at_once=True)
                before = sum(worker.now().cpu_seconds for worker in workers)
                live.scored_everywhere(live.Probes(bench, ours))
                cpu_seconds = sum(worker.now().cpu_seconds for worker in workers) - before
                # Now, because the last worker to stop takes over the others' shards.
                largest, peak_mb = max(map(_size, folders)), max(worker.peak_mb for worker in workers)
            yield Sample("workers: CPU in all", contender, cpu_seconds, "s", changes, peak_mb=peak_mb)
            yield Sample("workers: largest state folder", contender, largest / 1e6, "MB", changes)


def _size(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # its worker has just replaced it
            size += path.stat().st_size
    return size
