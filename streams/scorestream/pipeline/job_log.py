"""A job's life and its log. The log's lines follow those of ServiceNow's collector, with measured figures."""

import socket
import sys
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from scorestream.clock import MINUTE, SECOND, Clock
from scorestream.engine import totals
from scorestream.engine.plan import PERIOD, ROWS
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import row_limit
from scorestream.query.limit_use import WARNING_PERCENT, limit_use
from scorestream.query.snapshot import Snapshot
from scorestream.storage import jobs, reports
from scorestream.storage.database import Store
from scorestream.storage.jobs import Kind, Level, LogLine

HEARTBEAT = 10 * SECOND

Chosen = Mapping[str, Sequence[str]]  # indicators by source


@dataclass
class JobLog:
    clock: Clock
    lines: list[LogLine] = field(default_factory=list)
    job: int = 0
    inserts: int = 0
    updates: int = 0
    deletes: int = 0
    errors: int = 0
    warnings: int = 0

    def say(self, text: str, level: Level = "info") -> None:
        self.lines.append(LogLine(self.clock(), level, text))
        self.warnings += level == "warning"

    def reject(self, text: str, count: int) -> None:
        self.say(text, "error")
        self.errors += count

    def end(self, d: Definitions, began: int, stopped: str | None = None) -> dict[str, Any]:
        """Writes the last lines, and gives the job's last values."""
        now, limit = self.clock(), d.limits.query_time_limit
        if now - began > limit * MINUTE:
            self.say(f"It took {(now - began) / MINUTE:.1f} minutes; query_time_limit is {limit:g}", "warning")
        if stopped:
            self.say(stopped, "error")
        figures = {name: getattr(self, name) for name in ("inserts", "updates", "deletes", "errors", "warnings")}
        self.say("Statistics: " + ", ".join(f"{name} {count}" for name, count in figures.items()))
        self.say("Collection stopped" if stopped else "Collection ended")
        state = "stopped" if stopped else "collected with errors" if self.errors else "collected"
        return figures | {"state": state, "alive_at": now}


@contextmanager
def running(store: Store, d: Definitions, clock: Clock, kind: Kind, name: str) -> Iterator[JobLog]:
    """A job that is collecting while the block runs, and stopped if that raises."""
    began, log = clock(), JobLog(clock)
    with store.write() as connection:
        log.job = jobs.add(connection, (), kind=kind, name=name, state="collecting", began_at=began, alive_at=began)
    try:
        with alive(store, clock, log.job):
            yield log
    except BaseException as failure:
        with suppress(ScorestreamError), store.write() as connection:
            last = log.end(d, began, str(failure) or "It was interrupted")
            jobs.update(connection, log.job, log.lines, generation=None, **last)
        raise
    with store.write() as connection:
        last = log.end(d, began)
        jobs.update(connection, log.job, log.lines, **last)


@contextmanager
def alive(store: Store, clock: Clock, job: int) -> Iterator[None]:
    """Gives signs of life for the job while the block runs."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT / SECOND):
            with suppress(ScorestreamError), store.write() as connection:
                jobs.touch(connection, job, clock())

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


if TYPE_CHECKING:
    from scorestream.pipeline.materialize.writing import ScoreCounts


def every_indicator(d: Definitions) -> dict[str, list[str]]:
    return {source: [name for name, one in d.indicators.items() if one.source == source] for source in d.sources}


def opening(log: JobLog, d: Definitions, chosen: Chosen, what: str = "scores", without: Collection[str] = ()) -> None:
    """Settings, domains, sources, and each indicator with its conditions and exclusions."""
    log.say(f"Starting collection of {what} on node {socket.gethostname()}")
    log.say(f"Time zone {d.timezone}, profile {d.limits.profile}, max_errors {d.limits.max_errors}")
    for setting, reason in d.limits.not_needed().items():
        log.say(f"The setting {setting} is not needed: {reason}")
    if d.domains.hierarchy or d.domains.aggregate:
        log.say(f"Domains: {', '.join(d.domains.hierarchy) or 'flat'}; aggregate: {d.domains.aggregate or 'none'}")
    log.say(f"Indicator sources to collect: {', '.join(chosen) or 'none'}")
    for source, names in chosen.items():
        spec = d.sources[source]
        condition = " AND ".join(filter(None, (spec.where, spec.query))) or "none"
        log.say(f"Source {source}: table {spec.table}, condition {condition}, row limit {row_limit(d, source)}")
        for name in names:
            one = d.indicators[name]
            parts = {
                "conditions": " AND ".join(filter(None, (one.where, one.query))),
                "breakdowns": ", ".join(breakdown for breakdown in one.breakdowns if breakdown not in without),
                "excluded breakdowns": ", ".join(breakdown for breakdown in one.breakdowns if breakdown in without),
                "excluded pairs": ", ".join(map(" x ".join, one.exclude_pairs)),
            }
            about = "".join(f"; {label}: {text}" for label, text in parts.items() if text)
            log.say(f"Indicator {name}: {one.aggregate}{about}; records {'on' if one.collect_records else 'off'}")


def tally(log: JobLog, counts: "ScoreCounts") -> None:
    log.inserts, log.updates, log.deletes = counts.inserts, counts.updates, counts.deletes


def memory() -> str:
    if sys.platform == "win32":
        return "peak memory of the process not measured on Windows"
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return f"peak memory of the process {peak:,} MB"


def text_index(log: JobLog, snapshot: Snapshot, source: str, period: int) -> None:
    from scorestream.query.records.words import index_size

    if size := index_size(snapshot, source, period):
        about = f"{size.terms:,} terms in {size.records:,} records, {size.seconds * 1000:.0f} ms"
        log.say(f"Bytes used by text index: {size.bytes:,} for {source} ({about})")


class PeriodSteps:
    """The figures of one source over a range of periods, read for all of them at once."""

    def __init__(
        self, snapshot: Snapshot, source: str, names: Sequence[str], window: range, without: Collection[str] = ()
    ) -> None:
        d, plan = snapshot.definitions, snapshot.generation.plan(source)
        self._source, self._projection = source, plan.projection
        self._starts = dict(zip(window, plan.periods.starts[window.start : window.stop], strict=True))
        self.names = {period: plan.periods.name(period) for period in window}
        self._fields, self._memory = ", ".join(plan.projection.columns), memory()
        deltas = snapshot.stored_deltas(source, plan.grouping(()), window)
        self._rows = dict(totals.running(deltas, [], ROWS, window).select(PERIOD, ROWS).iter_rows())
        self._nil = {}
        for name in names:
            if (value := d.indicators[name].value_when_nil) is not None:
                counted = plan.tallies[name]
                held = snapshot.stored_deltas(source, plan.grouping((), counted), window)
                self._nil[name] = (value, set(totals.running(held, [], counted.valued, window)[PERIOD]))
        self._skipped = [(name, b) for name in names for b in d.indicators[name].breakdowns if b in without]
        self._near = defaultdict(list)
        for period, limit, subject, used, allowed in limit_use(snapshot, window, source).iter_rows():
            if allowed * WARNING_PERCENT <= used * 100 <= allowed * 100:
                self._near[period].append(f"Near a limit: {subject} uses {used:,}; {limit} is {allowed:,}")
        time = range(plan.periods.start(window.start), plan.periods.start(window.stop))
        self._sizes, self._withheld = reports.summary(snapshot.connection, names, time, without)

    def write(self, log: JobLog, period: int) -> int:
        """Gives the number of the period's scores."""
        start, rows = self._starts[period], self._rows.get(period, 0)
        log.say(f"Collecting for {self.names[period]} on source {self._source}")
        log.say(f"Fetched {rows:,} rows from {self._projection.table}; fields: {self._fields or 'none'}")
        log.say(f"Processed 100% ({rows:,}) records; {self._memory}")
        for warning in self._near.get(period, ()):
            log.say(warning, "warning")
        for name, reason in self._withheld.get(start, ()):
            log.say(f"Withheld for indicator {name}: {reason}", "warning")
        for name, (value, with_records) in self._nil.items():
            if period not in with_records:
                log.say(f"Stored 'Value when nil': {value} as score for indicator {name}")
        for name, breakdown in self._skipped:
            log.say(f"Not collecting for indicator {name} with excluded breakdown {breakdown}")
        log.say(f"Stored {self._sizes.get(start, 0):,} scores")
        return self._sizes.get(start, 0)
