"""All scores worked out again from kept versions, after a change of the definitions."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import cells
from benchmarks.bench import Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import FINISHED, STARTED


def run(bench: Bench) -> Iterator[Sample]:
    for turn in range(bench.runs):
        ours = Ours(bench, bench.incidents(bench.changes))
        # The first build has every source's condition wrong, so the check fails unless all is rebuilt.
        right = ours.definitions["sources"]
        ours.definitions["sources"] = {
            name: {**source, "where": f"{source['where']} AND priority <> '1 - Critical'"}
            for name, source in right.items()
        }
        with ours.start("--until-caught-up") as process:
            first = process.backlog("rebuild", "own backlog", bench.changes)
            start_up = process.said(STARTED).seconds
        ours.definitions["sources"] = right
        with ours.start("--until-caught-up") as process:
            sample = process.backlog("rebuild", OURS, bench.changes)
            # Work done before the consumer starts counts too: only the usual start-up is taken off.
            seconds = process.said(FINISHED).seconds - min(start_up, process.said(STARTED).seconds)
        if turn == 0:
            ours.check(cells.expected(bench.changes, pairs=False))
        yield replace(sample, value=bench.changes / seconds)
        yield first
