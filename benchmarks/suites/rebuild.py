"""All scores worked out again from kept versions, after a change of the definitions."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import cells
from benchmarks.bench import Bench
from benchmarks.figures import Sample
from benchmarks.ours import Ours


def run(bench: Bench) -> Iterator[Sample]:
    for turn in range(bench.runs):
        ours = Ours(bench, bench.incidents(bench.changes))
        # The first build has every source's condition wrong, so the check fails unless all is rebuilt.
        right = ours.narrow_sources()
        first = ours.catch_up("rebuild", bench.changes)
        ours.definitions["sources"] = right
        yield ours.rebuild("rebuild", bench.changes)
        yield replace(first, contender="own backlog")
        if turn == 0:
            ours.check(cells.expected(bench.changes, pairs=False))
