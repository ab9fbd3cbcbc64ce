"""Which periods have scores that the data does not fully support, and why."""

from collections.abc import Iterable, Iterator
from functools import partial

import polars as pl

from scorestream.clock import to_datetime
from scorestream.engine.caveats import too_many_cells
from scorestream.engine.cell_limit import MAX_CELLS
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import DOMAIN, MARKS, PERIOD, UNKNOWN_FIELDS, Plan
from scorestream.engine.totals import running
from scorestream.engine.versions import SEPARATOR
from scorestream.model.definitions.names import fields_behind
from scorestream.model.expressions.tree import Field, Past, Rollup, fields
from scorestream.query.delta_sources import DeltaSource
from scorestream.query.elements import catalogue
from scorestream.query.query import REASON, Query
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.storage import erasures

_TOO_MANY_CELLS = f"lists make more than {MAX_CELLS:,} cells"
_ONLY_UNKNOWN = rf"^(?:(?:'[^']*' is unknown|{_TOO_MANY_CELLS}) for \d+ \w+(?:; )?)+$"

# Whether all of a score's REASON is from `unknown_values`.
ONLY_UNKNOWN_VALUES = pl.col(REASON).str.contains(_ONLY_UNKNOWN).fill_null(False)


def incomplete_before(snapshot: Snapshot, plan: Plan) -> list[tuple[int, str]]:
    """For each `complete_from` of the source and its tables, the first whole period and a reason for earlier ones."""
    d = snapshot.definitions
    days = {f"table '{part.table}'": d.tables[part.table].complete_from for part in plan.projection.walk()}
    days[f"source '{plan.source}'"] = d.sources[plan.source].complete_from
    return [(plan.periods.first_from(day), f"{what} is complete only from {day}") for what, day in days.items() if day]


def outdated_before(snapshot: Snapshot, plan: Plan) -> list[tuple[int, str]]:
    """The same, for all periods, for each table that has not been rebuilt since an upgrade."""
    reasons = {snapshot.streams[part.table].awaited_rebuild for part in plan.projection.walk()}
    return [(NEVER, reason) for reason in sorted(filter(None, reasons))]


def cleaned_before(snapshot: Snapshot, plan: Plan) -> list[tuple[int, str]]:
    """The same for each cleaned table that only an unlisted breakdown reads. The others take the scores with them."""
    cutoffs = {table: _version_cutoffs(snapshot).get(table) for table in snapshot.unscored_heads(plan)}
    return [(plan.periods.holding(at - 1) + 1, _cleaned(table, at)) for table, at in cutoffs.items() if at]


def lacking_inputs(snapshot: Snapshot, plan: Plan, query: Query) -> list[tuple[int, str]]:
    """The same, for all periods, where a history function or a rollup may miss versions, of any record."""
    if not (derived := [field for field in _fields_read(plan, query) if field.is_derived]):
        return []
    cutoffs, reasons = _version_cutoffs(snapshot), set()
    for table, field in fields_behind(snapshot.definitions.tables, plan.projection.table, derived):
        if isinstance(field, Past) and table in cutoffs:
            reasons.add(_cleaned(table, cutoffs[table]))
        elif isinstance(field, Rollup):
            lacking = set(field.link).intersection(snapshot.streams[field.table].unkept)
            reasons.update(f"table '{field.table}' did not keep '{name}' for some versions" for name in lacking)
    return [(NEVER, reason) for reason in sorted(reasons)]


def unknown_elements(snapshot: Snapshot, query: Query) -> list[tuple[int, str]]:
    """The same, for all periods, where an unknown value may decide which elements `elements_from` gives."""
    return [(NEVER, reason) for name in sorted(query.breakdowns) for reason in catalogue(snapshot, name).doubts]


def undated_before(snapshot: Snapshot, plan: Plan, indicator: str) -> list[tuple[int, str]]:
    """The same for the start of each undated table that the conditions rest on, unless times decide them."""
    if not (starts := snapshot.starts(plan.source)) or plan.times_decide(indicator):
        return []
    read = fields(plan.condition) | fields(plan.tallies[indicator].nodes[0])
    ways = {(), *_ways_to(read)}
    return [
        (start, f"table '{plan.projection.at(via).table}' has no history before {plan.periods.name(start)}")
        for via, start in sorted(starts.items())
        if via in ways
    ]


def unknown_values(snapshot: Snapshot, deltas: DeltaSource, query: Query) -> dict[int, str]:
    """The reason for each period in which a record that may count has an unknown field that the score reads, or
    lists that make too many cells.
    """
    plan = deltas.plan
    marks = deltas.of(plan.caveats)
    if not marks[UNKNOWN_FIELDS].count():
        return {}
    read = {*plan.watched, *_fields_read(plan, query)}
    parts = pl.col(UNKNOWN_FIELDS).str.split(SEPARATOR)
    marks = marks.filter(parts.list.first() == query.indicator).with_columns(parts.list.slice(1))
    if (domains := covered(snapshot.definitions, query.domain)) is not None:
        domain = Field(snapshot.definitions.tables[plan.projection.table].domain or "", "text")
        marks = marks.filter(pl.col(DOMAIN).is_in(list(domains)) | pl.col(UNKNOWN_FIELDS).list.contains(domain.column))
        read.add(domain)
    names = {field.column: f"'{field.brief}' is unknown" for field in read}
    names[too_many_cells(plan.grouping(query.breakdowns, plan.tallies[query.indicator]))] = _TOO_MANY_CELLS
    named = pl.element().replace_strict(names, default=None, return_dtype=pl.String).drop_nulls().unique()
    marks = marks.with_columns(pl.col(UNKNOWN_FIELDS).list.eval(named)).explode(UNKNOWN_FIELDS, empty_as_null=False)
    plural = pl.when(pl.col(MARKS) != 1).then(pl.lit("s")).otherwise(pl.lit(""))
    counted = pl.lit("event" if plan.changes_of else "record")
    words = pl.format("{} for {} {}{}", UNKNOWN_FIELDS, MARKS, counted, plural).alias(REASON)
    counts = running(marks, [UNKNOWN_FIELDS], MARKS, deltas.window).sort(UNKNOWN_FIELDS)
    return dict(counts.group_by(PERIOD).agg(words.str.join("; ")).iter_rows())


def _version_cutoffs(snapshot: Snapshot) -> dict[str, int]:
    return snapshot.once("version cutoffs", partial(erasures.version_cutoffs, snapshot.connection))


def _cleaned(table: str, cutoff: int) -> str:
    return f"table '{table}' was cleaned of versions before {to_datetime(cutoff).date()}"


def _ways_to(read: Iterable[Field]) -> Iterator[tuple[str, ...]]:
    """To each table that those fields are read from or through."""
    for field in read:
        yield from (field.via[:depth] for depth in range(len(field.via) + 1))
        if isinstance(field, Rollup):
            yield from ((*field.via, field.children, *way) for way in ((), *_ways_to(field.inputs)))


def _fields_read(plan: Plan, query: Query) -> set[Field]:
    nodes = (plan.condition, *plan.tallies[query.indicator].nodes, *(plan.elements[name] for name in query.breakdowns))
    return {field for node in nodes for field in fields(node)}
