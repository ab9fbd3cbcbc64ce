"""What must not grow with history, measured with `--changes` and with `--scale` changes kept."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from benchmarks import live
from benchmarks.bench import LAST_DAY, UNTIL, Bench
from benchmarks.cells import Measures, Tally
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.suites import reads
from benchmarks.watched import Watched
from scorestream.local.demo import workload

_OLD = 20_000  # closed incidents, from all over the year, that live traffic changes again


@dataclass
class Filled:
    topic: str
    cells: dict[str, Measures]
    old: pl.DataFrame


def run(bench: Bench) -> Iterator[Sample]:
    for changes in (bench.changes, bench.scale or 10 * bench.changes):
        yield from measured(bench, filled(bench, changes), changes)


def filled(bench: Bench, changes: int) -> Filled:
    tally, old = Tally(), []

    def messages() -> Iterator[pl.DataFrame]:
        for frame in tally.passing(workload.incidents(changes, UNTIL)):
            some = frame.gather_every(max(1, changes // (5 * _OLD)))
            closed = some.filter(pl.col("value").str.contains('"active":"false"', literal=True))
            old.extend(closed.select("key", "value").rows())
            yield frame

    topic = bench.topic("incident", messages())
    return Filled(topic, tally.cells(), pl.DataFrame(old, ["key", "value"], orient="row"))


def measured(bench: Bench, given: Filled, changes: int) -> Iterator[Sample]:
    ours, name = Ours(bench, bench.topic("live")), f"scale {changes:,}"
    ours.definitions["tables"]["incident"]["topics"].append(given.topic)

    def so_far(case: str, process: Watched) -> Sample:
        at = process.now()
        return Sample(
            f"{name}: {case}", OURS, at.seconds, "s", changes, at.cpu_seconds, process.peak_mb, None, process.mapped_mb
        )

    yield ours.catch_up(f"{name}: backlog", changes)
    ours.check(given.cells)
    for case, paths in (("store", ours.folder.glob("*.db*")), ("state folder", ours.state.rglob("*"))):
        yield Sample(f"{name}: {case}", OURS, sum(path.stat().st_size for path in paths) / 1e6, "MB", changes)
    yield from reads.answers(ours, name, changes, list(reads.GOALS_MS)[:3])
    for turn in range(bench.runs):
        with ours.command("records", "open", "--period", str(LAST_DAY - timedelta(weeks=turn))) as process:
            process.ended()
            yield so_far("the command records", process)
        with ours.start() as process:
            live.scored_once(bench, ours)
            yield so_far("restart", process)
            # The first changes have each state file checked, which reads all of it.
            for case in ("latency after a start", "latency"):
                yield from live.latency(bench, ours, process, f"{name}: {case}", given.old)
    shutil.rmtree(ours.state, ignore_errors=True)
    with ours.start() as process:
        live.scored_once(bench, ours)
        yield so_far("start without its state", process)
    ours.narrow_sources()
    with ours.start() as process:
        live.scored_once(bench, ours)
        for case in ("latency as a rebuild starts", "latency in a rebuild"):
            yield from live.latency(bench, ours, process, f"{name}: {case}", given.old)
        process.said("Serving generation")
        yield so_far("rebuild, with that traffic", process)
