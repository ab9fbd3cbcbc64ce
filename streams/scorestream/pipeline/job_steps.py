"""The steps of a job's log, in the order of ServiceNow's collector. Every figure is read or measured."""

import resource
import socket
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from scorestream.engine.plan import PERIOD, ROWS
from scorestream.engine.totals import running
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import row_limit
from scorestream.pipeline.job_log import Log
from scorestream.query.limit_use import WARNING_PERCENT, limit_use
from scorestream.query.snapshot import Snapshot
from scorestream.storage import reports_summary

if TYPE_CHECKING:
    from scorestream.pipeline.materialize.writing import Counts

Chosen = Mapping[str, Sequence[str]]  # indicators by source


def every_indicator(d: Definitions) -> dict[str, list[str]]:
    return {source: [name for name, one in d.indicators.items() if one.source == source] for source in d.sources}


def opening(log: Log, d: Definitions, chosen: Chosen, what: str = "scores", without: Collection[str] = ()) -> None:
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


def tally(log: Log, counts: "Counts") -> None:
    log.inserts, log.updates, log.deletes = counts.inserts, counts.updates, counts.deletes


def memory() -> str:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return f"peak memory of the process {peak:,} MB"


def text_index(log: Log, snapshot: Snapshot, source: str, period: int) -> None:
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
        self._source, self._reach = source, plan.reach
        self._starts = dict(zip(window, plan.periods.starts[window.start : window.stop], strict=True))
        self.names = {period: plan.periods.name(period) for period in window}
        self._fields, self._memory = ", ".join(plan.reach.columns), memory()
        entries = snapshot.stored_entries(source, plan.cut(()))
        self._rows = dict(running(entries, [], ROWS, window).select(PERIOD, ROWS).iter_rows())
        self._nil = {}
        for name in names:
            if (value := d.indicators[name].value_when_nil) is not None:
                counted = plan.tallies[name]
                held = snapshot.stored_entries(source, plan.cut((), counted))
                self._nil[name] = (value, set(running(held, [], counted.valued, window)[PERIOD]))
        self._skipped = [(name, b) for name in names for b in d.indicators[name].breakdowns if b in without]
        self._near = defaultdict(list)
        for period, limit, subject, used, allowed in limit_use(snapshot, window, source).iter_rows():
            if allowed * WARNING_PERCENT <= used * 100 <= allowed * 100:
                self._near[period].append(f"Near a limit: {subject} uses {used:,}; {limit} is {allowed:,}")
        time = range(plan.periods.start(window.start), plan.periods.start(window.stop))
        self._sizes, self._withheld = reports_summary.summary(snapshot.connection, names, time, without)

    def write(self, log: Log, period: int) -> int:
        """Gives the number of the period's scores."""
        start, rows = self._starts[period], self._rows.get(period, 0)
        log.say(f"Collecting for {self.names[period]} on source {self._source}")
        log.say(f"Fetched {rows:,} rows from {self._reach.table}; fields: {self._fields or 'none'}")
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
