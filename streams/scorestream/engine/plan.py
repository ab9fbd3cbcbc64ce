"""What is computed for a source: the columns of its deltas, and how each indicator is read from them.

A *delta* adds its measures to every period from its own on, under its dimensions. A *grouping* is a choice of
dimensions by which deltas are totalled. Indicators of one source share deltas, and columns where they can.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import polars as pl

from scorestream.clock import SECOND
from scorestream.engine import linear
from scorestream.engine.conditions import times_decide
from scorestream.engine.fingerprint import build_fingerprint, fingerprint
from scorestream.engine.periods import NEVER, Periods
from scorestream.engine.projection import Projection
from scorestream.engine.scripts import compiled, script_calls, script_names
from scorestream.engine.spans import BACKFILL, FIRST, SIGN, STOP
from scorestream.engine.versions import SEPARATOR, UNKEPT
from scorestream.model.definitions import resolve
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import element_limit
from scorestream.model.expressions.build import all_of
from scorestream.model.expressions.kernels import convert
from scorestream.model.expressions.tree import DECIMAL_PLACES, TRUE, Field, Node, fields

PERIOD = "::period"
ROWS = "::rows"  # the measure that counts the records which meet the source's own condition
DOMAIN = "::domain"
MARKS = "::marks"  # the measure of the deltas that `caveats.py` makes, which have one of these two dimensions
UNKNOWN_FIELDS, START = "::doubted", "::start"
LARGEST = 1e28  # no decimal field is as large, and ten billion such values still sum within 128 bits

Grouping = tuple[str, ...]

_ADDITIVE = ("count", "sum", "average")
_SCALE = 10**DECIMAL_PLACES
_LARGE = 1e18


@dataclass(frozen=True)
class Part:
    """A value is the sum of its parts: a whole-numbered column, times a factor, perhaps times a period's clock."""

    column: str
    factor: Fraction = Fraction(1)
    clock: Node | None = None


@dataclass(frozen=True)
class Tally:
    """How to read one indicator. Its parts are measures if it is additive, else dimensions: a count per value."""

    aggregate: str
    quantile: float | None
    matched: str  # the measure that counts the records which meet its conditions
    valued: str  # and those of them that have a value
    parts: tuple[Part, ...]
    nodes: tuple[Node, ...]  # its condition and its value

    @property
    def additive(self) -> bool:
        return self.aggregate in _ADDITIVE

    @property
    def dimensions(self) -> Grouping:
        return () if self.additive else tuple(dict.fromkeys(part.column for part in self.parts))

    @property
    def measures(self) -> set[str]:
        return {self.matched, self.valued, *(part.column for part in self.parts)} if self.additive else {self.matched}


@dataclass
class Plan:
    source: str
    periods: Periods
    condition: Node
    restated: bool
    changes_of: str | None
    projection: Projection = field(init=False)
    structural_fields: set[str] = field(init=False)  # those that every score rests on, though no expression names them
    fields: set[Field] = field(init=False)  # all that a score may read
    fingerprint: str = field(init=False)  # differs if stored deltas would
    nodes: list[Node] = field(default_factory=list)  # all that dimensions and measures evaluate
    dimensions: dict[str, pl.Expr] = field(default_factory=lambda: {UNKEPT: pl.col(UNKEPT)})
    measures: dict[str, pl.Expr] = field(default_factory=lambda: {ROWS: pl.lit(1, pl.Int64)})
    elements: dict[str, Node] = field(default_factory=dict)  # by breakdown
    tallies: dict[str, Tally] = field(default_factory=dict)  # by indicator
    groupings: dict[Grouping, set[str]] = field(default_factory=lambda: {(UNKEPT,): {ROWS}})  # with their measures
    crossings: frozenset[linear.Crossing] = frozenset()
    by_period: bool = False  # spans cannot express it, so deltas reach only up to a horizon
    backfill_from: int = 0  # the first period in which an undated first version may count before its time

    @property
    def caveats(self) -> Grouping:
        return (*self.grouping(()), UNKNOWN_FIELDS, START)

    @cached_property
    def signed_columns(self) -> list[pl.Expr]:
        """Of a span: FIRST, STOP, the dimensions, and the measures times SIGN."""
        signed = {name: measure * pl.col(SIGN) for name, measure in self.measures.items()}
        return [pl.col(FIRST, STOP), *(column.alias(name) for name, column in (self.dimensions | signed).items())]

    @property
    def watched(self) -> list[Field]:
        """What tells a source with `changes_of` that a version is an event."""
        return [Field(self.changes_of, "text", previous=flag) for flag in (False, True)] if self.changes_of else []

    def stored(self, grouping: Grouping) -> Grouping:
        """The dimensions of the grouping's deltas. Which backfills count is known only when they are read."""
        return (*grouping, BACKFILL) if BACKFILL in self.dimensions else grouping

    def times_decide(self, indicator: str | None = None) -> bool:
        """For the source's condition, or for that and the indicator's together."""
        condition = all_of(self.condition, self.tallies[indicator].nodes[0]) if indicator else self.condition
        return not self.changes_of and times_decide(condition, self.periods, bool(self.projection.created_at))

    def grouping(self, breakdowns: Iterable[str], tally: Tally | None = None) -> Grouping:
        domain = (DOMAIN,) if DOMAIN in self.dimensions else ()
        return (*domain, *sorted(map(dimension, set(breakdowns))), *(tally.dimensions if tally else ()))

    def no_deltas(self, grouping: Grouping) -> pl.DataFrame:
        measures = dict.fromkeys(sorted(self.groupings[grouping]), pl.Int64)
        parts = {part.column: pl.Int128 for tally in self.tallies.values() for part in tally.parts}
        types = {name: (parts | {BACKFILL: pl.Int32}).get(name, pl.String) for name in self.stored(grouping)}
        return pl.DataFrame(schema=types | {PERIOD: pl.Int32} | measures)


def dimension(breakdown: str) -> str:
    return f"by:{breakdown}"


def too_large(indicator: str) -> str:
    """Stands in UNKEPT, like a field, for a record whose value is LARGEST or more."""
    return f"::too large for {indicator}"


@memoized
def precomputed_plan(d: Definitions, source: str) -> Plan:
    """The plan whose deltas are stored."""
    plan = plan_source(d, source)
    if plan.by_period and BACKFILL in plan.dimensions:  # a delta for each period since 1969 would be too many
        plan.backfill_from = NEVER
    return plan


def plan_source(
    d: Definitions,
    source: str,
    groupings: Mapping[str, Iterable[Grouping]] | None = None,
    *,
    also: Iterable[Field] = (),
    periods: Periods | None = None,
) -> Plan:
    """The plan for the indicators in `groupings`, each with its breakdowns; by default, all that are precomputed.

    The fields in `also` are carried through to the spans.
    """
    spec = d.sources[source]
    # A record for which a script fails is skipped for the whole source, whichever indicators are asked for.
    calls = script_calls(*precomputed_plan(d, source).nodes) if d.scripts and groupings is not None else set()
    if groupings is None:
        groupings = {
            name: resolve.precomputed_groupings(d, name) for name, one in d.indicators.items() if one.source == source
        }
    periods = periods or Periods.from_definitions(d, spec.frequency, spec.shifts, spec.timezone)
    plan = Plan(source, periods, resolve.source_condition(d, source), spec.history == "restated", spec.changes_of)
    _follow(plan, plan.condition)
    for call in sorted(calls, key=repr):
        _evaluated(plan, call)
    if domain := d.tables[spec.table].domain:
        owner = Field(domain, resolve.kept_columns(d, spec.table)[domain])
        plan.dimensions[DOMAIN] = _as_element(plan, owner)
    plan.groupings[plan.grouping(())] = {ROWS}

    for name, combinations in groupings.items():
        tally = plan.tallies[name] = _tally(plan, d, name)
        for breakdowns in combinations:
            plan.groupings.setdefault(plan.grouping(breakdowns, tally), set()).update(tally.measures)
            for breakdown in breakdowns:
                # Element limits are judged on this grouping, whatever the aggregate.
                plan.groupings.setdefault(plan.grouping([breakdown]), set()).add(tally.matched)
                if breakdown not in plan.elements:
                    element = plan.elements[breakdown] = resolve.breakdown_element(d, breakdown, source)
                    plan.dimensions[dimension(breakdown)] = _as_element(plan, element)

    plan.fields = {*plan.watched, *(part for node in (plan.condition, *plan.nodes) for part in fields(node))}
    read = {*also, *plan.fields}
    if spec.changes_of:  # all fields tell a redelivered change from a new one
        read |= {Field(name, kind) for name, kind in resolve.kept_columns(d, spec.table).items()}
    plan.projection = Projection.of(d, spec.table, read)
    if plan.projection.backfilled and not spec.changes_of and not plan.times_decide():
        plan.dimensions[BACKFILL] = pl.col(BACKFILL)
    plan.dimensions |= {name: pl.lit(None, pl.String) for name in (UNKNOWN_FIELDS, START)}
    plan.measures[MARKS], plan.groupings[plan.caveats] = pl.lit(0, pl.Int64), {MARKS}
    joins = plan.projection.referring_fields
    plan.structural_fields = set(filter(None, (domain, spec.changes_of, plan.projection.created_at, *joins)))
    plan.fingerprint = build_fingerprint(
        periods,
        plan.condition,
        plan.restated,
        plan.changes_of,
        plan.projection,
        domain,
        sorted(plan.tallies),
        sorted((name, node, element_limit(d, name)) for name, node in plan.elements.items()),
        sorted((grouping, sorted(measures)) for grouping, measures in plan.groupings.items()),
        [d.scripts[name] for name in sorted(script_names(plan.condition, *plan.nodes))],
    )
    return plan


def _as_element(plan: Plan, node: Node) -> pl.Expr:
    value, kind = _evaluated(plan, node), node.type
    if kind == "list":
        return value
    if kind == "duration":
        value, kind = value.to_physical() / SECOND, "float"
    text = pl.col(node.column) if isinstance(node, Field) and kind == "text" else convert(value, kind, "text")  # coded
    return pl.when(text != "").then(text)


def _tally(plan: Plan, d: Definitions, name: str) -> Tally:
    indicator = d.indicators[name]
    condition = resolve.indicator_condition(d, name)
    value = None if indicator.aggregate == "count" else resolve.indicator_value(d, name)
    holds = _evaluated(plan, condition).fill_null(False)
    matched = valued = ROWS if condition == TRUE else _add(plan.measures, holds.cast(pl.Int64), condition)
    parts: list[Part] = []
    if value is not None:
        given = _evaluated(plan, linear.has_value(value))
        counts = given if condition == TRUE else holds & given
        additive = indicator.aggregate in _ADDITIVE
        if additive:
            valued = _add(plan.measures, counts.cast(pl.Int64), condition, linear.has_value(value))
        if value.type in ("text", "list"):
            text = _as_element(plan, value)
            parts = [Part(_add(plan.dimensions, pl.when(counts).then(text), condition, value))]
        else:
            parts = _numeric_parts(plan, name, value, counts, additive, identity=(condition, value, additive))
    return Tally(indicator.aggregate, indicator.quantile, matched, valued, tuple(parts), (condition, value or TRUE))


def _numeric_parts(plan: Plan, name: str, value: Node, counts: pl.Expr, additive: bool, identity: object) -> list[Part]:
    parts = []
    for number, term in enumerate(linear.terms(value, plan.periods) or (linear.Term(value),)):
        guard, record = _evaluated(plan, term.guard), _evaluated(plan, term.record)
        if term.record.type == "float":
            unsure = plan.dimensions[UNKEPT]
            noted = pl.concat_str(unsure, pl.lit(too_large(name)), separator=SEPARATOR, ignore_nulls=True)
            plan.dimensions[UNKEPT] = pl.when(counts & guard & (record.abs() >= LARGEST)).then(noted).otherwise(unsure)
        for limb, scale in _limbs(record, term.record):
            whole = pl.when(counts).then(limb if term.guard == TRUE else pl.when(guard).then(limb).otherwise(0))
            columns, column = (plan.measures, whole.fill_null(0)) if additive else (plan.dimensions, whole)
            parts.append(Part(_add(columns, column, identity, number, scale), term.factor / scale, term.clock))
    return parts


def _limbs(value: pl.Expr, node: Node) -> list[tuple[pl.Expr, int]]:
    """The value as 128-bit integers with their scales, each small enough that no sum of them overflows."""
    if node.type == "decimal":
        scaled = value.to_physical()
        large = pl.when(value.cast(pl.Float64).abs() >= _LARGE).then(scaled // _SCALE).otherwise(0)
        return [(scaled - large * _SCALE, _SCALE), (large, 1)]
    if node.type == "float":
        is_large = value.abs() >= _LARGE
        small = pl.when(is_large).then(0.0).otherwise(value * _SCALE).round().cast(pl.Int128)
        return [
            (small, _SCALE),
            (pl.when(is_large & (value.abs() < LARGEST)).then(value).otherwise(0.0).cast(pl.Int128), 1),
        ]
    return [(value.to_physical().cast(pl.Int128), 1)]


def _add(columns: dict[str, pl.Expr], column: pl.Expr, *identity: object) -> str:
    name = f"#{fingerprint(*identity)}"
    columns[name] = column
    return name


def _evaluated(plan: Plan, node: Node) -> pl.Expr:
    plan.nodes.append(node)
    _follow(plan, node)
    return compiled(node)


def _follow(plan: Plan, node: Node) -> None:
    found = linear.crossings(node, plan.periods)
    plan.by_period |= found is None
    plan.crossings |= found or frozenset()
