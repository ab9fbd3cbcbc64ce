"""The whole `collect` command on the workload in a JSON Lines file, beside DuckDB working out the daily history."""

from collections.abc import Iterator

from benchmarks import history, peers
from benchmarks.bench import LAST_DAY, UNTIL, Bench
from benchmarks.cells import compare
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import Watched
from scorestream.local.demo import workload

CASE = "collect, whole command"


def run(bench: Bench) -> Iterator[Sample]:
    file = bench.folder("files") / "incident.jsonl"
    with file.open("w") as lines:
        for frame in workload.incidents(bench.changes, UNTIL):
            print(frame["value"].str.join("\n").item(), file=lines)
    for turn in range(bench.runs):
        ours, results = Ours(bench, "incident"), bench.folder("duckdb") / "history.parquet"
        with ours.command("collect", str(file)) as process:
            yield process.whole(CASE, OURS, bench.changes)
        with Watched([*peers.command("duckdb"), str(file), str(results), str(LAST_DAY)], results.parent) as process:
            yield process.whole(CASE, "duckdb", bench.changes)
        if turn == 0:
            compare(OURS, ours.history(), history.expected(bench.changes))
            compare("duckdb", history.written(results), history.expected(bench.changes))
