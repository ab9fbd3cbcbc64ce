"""The columns of a record list, in types that CSV and JSON can hold."""

from collections.abc import Collection, Iterable

import polars as pl

from scorestream.engine.plan import Plan
from scorestream.engine.scripts import compiled
from scorestream.engine.spans import FIRST
from scorestream.errors import UsageError
from scorestream.model.definitions import resolve
from scorestream.model.definitions.model import Definitions
from scorestream.model.expressions.kernels import convert
from scorestream.model.expressions.past import as_written
from scorestream.model.expressions.tree import CHANGED_AT, DTYPES, Bound, Field, Type, bounds, fields
from scorestream.suggest import did_you_mean

VALUE = "value"  # what the record gives to the aggregate: 1 for a count
BEFORE = "value_before"
MOVEMENT = "movement"
PERIOD = "period"

_ISO = "%Y-%m-%dT%H:%M:%S%.f%:z"
_OURS = (VALUE, BEFORE, MOVEMENT, "indicator", PERIOD)


def shown_fields(d: Definitions, indicator: str, source: str, chosen: Collection[str] = ()) -> dict[str, Field]:
    """By column: the key, the table's kept fields, and those that the indicator reads from elsewhere."""
    spec = d.sources[source]
    kept, key = resolve.kept_columns(d, spec.table), d.tables[spec.table].key
    found = [Field(name, kept[name]) for name in key]
    if spec.changes_of:
        found += Field(CHANGED_AT, "datetime"), Field(spec.changes_of, kept[spec.changes_of], previous=True)
    found += (Field(name, kind) for name, kind in kept.items())
    read = [
        resolve.source_condition(d, source),
        resolve.indicator_condition(d, indicator),
        resolve.indicator_value(d, indicator),
        *(resolve.breakdown_element(d, name, source) for name in d.indicators[indicator].breakdowns),
    ]
    found += sorted({field for node in read if node for field in fields(node)}, key=_name)
    named = {_name(field): field for field in found}
    for name in chosen:
        if name not in named:
            raise UsageError(f"the records of {indicator!r} have no kept field {name!r}{did_you_mean(name, named)}")
    return {name: named[name] for name in (*list(named)[: len(key)], *chosen)} if chosen else named


def with_values(d: Definitions, indicator: str, plan: Plan, spans: pl.DataFrame) -> pl.DataFrame:
    """Adds `::value`, as of each span's first period."""
    if (node := resolve.indicator_value(d, indicator)) is None:
        return spans.with_columns(pl.lit(1, pl.Int64).alias("::value"))
    spans = spans.with_columns(plan.periods.bound(bound, spans[FIRST]) for bound in bounds(node))
    exact = d.indicators[indicator].aggregate == "count_distinct" or node.type == "integer"
    value = plain(compiled(node), node.type, plan.periods.zone) if exact else compiled(node).cast(pl.Float64)
    return spans.with_columns(value.alias("::value"))


def needed_for(shown: Iterable[Field]) -> set[Field]:
    """The fields that the spans must carry."""
    return {part for field in shown for part in fields(as_written(field))}


def with_hours(plan: Plan, shown: Iterable[Field], spans: pl.DataFrame) -> pl.DataFrame:
    """Puts the whole of each `hours_while` in the column of the part that is shown for it."""
    wholes = {field.column: as_written(field, bool(plan.changes_of)) for field in shown if field.is_derived}
    spans = spans.with_columns(plan.periods.bound(Bound("as_of"), spans[FIRST])) if wholes else spans
    return spans.with_columns(compiled(node).alias(column) for column, node in wholes.items())


def plain(value: pl.Expr, kind: Type, zone: str) -> pl.Expr:
    """Times are ISO 8601 in the zone, durations are seconds, and decimals are text, so that they keep their digits."""
    if kind == "datetime":
        return value.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.to_string(_ISO)
    if kind == "duration":
        return value.dt.total_microseconds() / 1e6
    return convert(value, kind, "text") if kind in ("decimal", "date", "list") else value


def typed(values: pl.Series, kind: Type, zone: str) -> pl.Series:
    """Turns the times, dates and decimals that `plain` gives back into such."""
    if kind == "datetime":
        return values.str.to_datetime(_ISO, time_unit="us").dt.convert_time_zone(zone)
    if kind == "date":
        return values.str.to_date("%Y-%m-%d")
    return values.cast(DTYPES[kind]) if kind == "decimal" else values


def _name(field: Field) -> str:
    name = field.label
    if field.previous:
        return f"previous({name})"
    return f"record.{name}" if name in _OURS else name
