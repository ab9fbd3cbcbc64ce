"""Scorestream as a contender: the `run` command with default settings, and by default a SQLite store of its own."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from benchmarks.bench import FIRST_DAY, LAST_DAY, UNTIL, Bench
from benchmarks.cells import BREAKDOWNS, Measures, compare
from benchmarks.figures import OURS, Sample
from benchmarks.history import SOURCES, History
from benchmarks.watched import FINISHED, STARTED, Watched
from scorestream.clock import SECOND, system_clock
from scorestream.engine.totals import VALUE
from scorestream.local.broker import free_port
from scorestream.local.demo import workload
from scorestream.model.definitions.load import load
from scorestream.model.definitions.resolve import precomputed_groupings
from scorestream.query.query import Query
from scorestream.query.scores import periods_of, scores, window_of
from scorestream.query.snapshot import Reader
from scorestream.storage.database import Store

Names = tuple[str, ...]
Scores = dict[Names, float]  # by day and elements


class Ours:
    """One installation. `definitions` are the workload's, and may be changed before each start."""

    def __init__(self, bench: Bench, topic: str, store: str | None = None, **variables: str) -> None:
        self.topic = topic
        self.folder = bench.folder(OURS)
        self.state = self.folder / "state"
        self.config = self.folder / "scorestream.yaml"
        self.definitions: dict[str, Any] = yaml.safe_load(workload.DEFINITIONS.read_text())
        self.definitions["tables"]["incident"]["topics"] = [topic]
        self._cleanup, self._start_up = bench.cleanup, 0.0
        self._variables = {"SCORESTREAM_BROKERS": bench.brokers, "SCORESTREAM_NAME": self.folder.name, **variables}
        self._variables["SCORESTREAM_STORE"] = store or f"sqlite:///{self.config.with_suffix('.db')}"

    def start(self, *flags: str, state: Path | None = None) -> Watched:
        self.worker = self.command("run", *flags, state=state)  # the last that was started
        return self.worker

    def command(self, *words: str, state: Path | None = None) -> Watched:
        self.config.write_text(yaml.safe_dump(self.definitions, sort_keys=False))
        variables = {**self._variables, "SCORESTREAM_HTTP": f"127.0.0.1:{free_port()}"}
        variables["SCORESTREAM_STATE_DIR"] = str(state or self.state)
        return Watched([sys.executable, "-m", "scorestream", *words], self.folder, variables)

    def catch_up(self, case: str, changes: int) -> Sample:
        with self.start("--until-caught-up") as process:
            sample = process.backlog(case, OURS, changes)
            self._start_up = process.said(STARTED).seconds
        return sample

    def rebuild(self, case: str, changes: int) -> Sample:
        """After `catch_up` and a change of the definitions."""
        with self.start("--until-caught-up") as process:
            sample = process.backlog(case, OURS, changes)
            # Work done before the consumer starts counts too: no more than the usual start-up is taken off.
            seconds = process.said(FINISHED).seconds - min(self._start_up, process.said(STARTED).seconds)
        return replace(sample, value=changes / seconds)

    def narrow_sources(self) -> dict[str, Any]:
        """Changes every source's condition, and gives the sources as they were."""
        before: dict[str, Any] = self.definitions["sources"]
        self.definitions["sources"] = {
            name: {**source, "where": f"{source['where']} AND priority <> '1 - Critical'"}
            for name, source in before.items()
        }
        return before

    def scores(self, indicator: str, by: Sequence[str], first: date, last: date) -> Scores:
        """Read in this process. Scores that are empty or zero are left out."""
        with self._reader.snapshot() as snapshot:
            query = Query(indicator, window_of(snapshot, indicator, first, last), tuple(by))
            rows = scores(snapshot, query).select(VALUE, *query.cell).rows()
            periods = periods_of(snapshot.definitions, indicator)
        return {(periods.name(period), *elements): value for value, period, *elements in rows if value}

    def history(self) -> History:
        """The stored scores that are in `history.expected`."""
        return {
            (source, "".join(by), day, "".join(elements)): round(value)
            for source in SOURCES
            for by in [(), *zip(BREAKDOWNS)]
            for (day, *elements), value in self.scores(source, by, FIRST_DAY, LAST_DAY).items()
        }

    @cached_property
    def _reader(self) -> Reader:
        store = Store(self._variables["SCORESTREAM_STORE"], create=False)
        return Reader(self._cleanup.enter_context(store), system_clock)

    def check(self, cells: Mapping[str, Measures]) -> None:
        """Compares the stored scores with the peers' cells, wherever history makes no difference.

        That is every indicator and cut on the last day, and on all days the new incidents by fields that never change.
        """
        definitions, cuts = load(self.config), _by_cut(cells)
        for name, (source, score) in _FROM_CELLS.items():
            groupings = [()] if definitions.indicators[name].formula else precomputed_groupings(definitions, name)
            for grouping in (grouping for grouping in groupings if set(grouping) <= set(BREAKDOWNS)):
                first = FIRST_DAY if name == "new" and set(grouping) <= {"category", "location"} else LAST_DAY
                by, since = tuple(sorted(grouping, key=BREAKDOWNS.index)), str(first)
                wanted = {key: float(score(cell)) for key, cell in cuts[source, by] if key[0] >= since and score(cell)}
                compare(f"{OURS}, in {name} by {by},", self.scores(name, by, first, LAST_DAY), wanted)


def _by_cut(cells: Mapping[str, Measures]) -> dict[tuple[str, Names], list[tuple[Names, Measures]]]:
    """For each source and set of breakdowns, the cells with their day and elements."""
    cuts = defaultdict(list)
    for key, cell in cells.items():
        source, day, *elements = key.split("|")
        named = {name: element for name, element in zip(BREAKDOWNS, elements, strict=True) if element != "*"}
        cuts[source, tuple(named)].append(((day or str(LAST_DAY), *named.values()), cell))
    return cuts


def _age_hours(cell: Measures) -> float:
    return (cell.records * (UNTIL // SECOND) - cell.seconds) / 3600


_FROM_CELLS: dict[str, tuple[str, Callable[[Measures], float]]] = {
    "new": ("new", lambda cell: cell.records),
    "open": ("open", lambda cell: cell.records),
    "resolved": ("resolved", lambda cell: cell.records),
    "new_critical": ("new", lambda cell: cell.flagged),
    "open_reassigned": ("open", lambda cell: cell.flagged),
    "resolved_in_sla": ("resolved", lambda cell: cell.flagged),
    "open_age_hours": ("open", _age_hours),
    "resolved_reassignments": ("resolved", lambda cell: cell.reassignments),
    "open_average_reassignments": ("open", lambda cell: cell.reassignments / cell.records),
    "hours_to_resolve": ("resolved", lambda cell: cell.seconds / cell.records / 3600),
    "open_average_age_days": ("open", lambda cell: _age_hours(cell) / cell.records / 24),
    "percent_in_sla": ("resolved", lambda cell: 100 * cell.flagged / cell.records),
}
