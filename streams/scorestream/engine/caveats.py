"""Marks the periods in which the data does not support a score: for unknown values, and before an undated start.

A mark is a delta that adds nothing to any score. Marks are totalled in the plan's `caveats` grouping.
"""

from collections.abc import Iterator

import polars as pl

from scorestream.engine.cell_limit import MAX_CELLS, cells_of, list_columns
from scorestream.engine.conditions import possibly, unknown_flag
from scorestream.engine.in_force import Starts
from scorestream.engine.linear import crossings
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import MARKS, PERIOD, START, UNKNOWN_FIELDS, Grouping, Plan
from scorestream.engine.scripts import compiled
from scorestream.engine.versions import SEPARATOR, UNKNOWN, lists


def unknown_spans(plan: Plan, spans: pl.DataFrame) -> pl.DataFrame:
    """Those in which a field that the plan reads is unknown, with the columns that `lenient` reads."""
    flags = {unknown_flag(field).column: lists(UNKNOWN, plan.projection.resting_on(field)) for field in plan.fields}
    spans = spans.filter(pl.col(UNKNOWN).is_not_null()).with_columns(**flags)
    return spans.filter(pl.any_horizontal(*flags)) if flags else spans.clear()


def lenient(plan: Plan) -> Plan:
    """A plan that counts each span which might meet the conditions, and names its unknown fields in UNKNOWN_FIELDS.

    That is a list with an item for each indicator that might count it: the indicator, then the fields' columns.
    """
    loose = Plan(plan.source, plan.periods, possibly(plan.condition), plan.restated, plan.changes_of)
    columns = sorted({(field.column, unknown_flag(field).column) for field in plan.fields})
    unknown = [pl.when(flag).then(pl.lit(column)) for column, flag in columns]
    items = []
    for name, tally in plan.tallies.items():
        loose.nodes.append(condition := possibly(tally.nodes[0]))
        item = pl.concat_str(pl.lit(name), *unknown, separator=SEPARATOR, ignore_nulls=True)
        items.append(pl.when(compiled(condition)).then(item))
    found = [crossings(node, plan.periods) for node in (loose.condition, *loose.nodes)]
    loose.by_period, loose.crossings = None in found, frozenset().union(*filter(None, found))
    loose.dimensions = {name: plan.dimensions[name] for name in plan.stored(plan.grouping(()))}
    loose.dimensions[UNKNOWN_FIELDS] = pl.concat_list(items or pl.lit(None, pl.String)).list.drop_nulls()
    loose.measures = {MARKS: pl.lit(1, pl.Int64)}
    return loose


def too_many_cells(grouping: Grouping) -> str:
    """Stands in UNKNOWN_FIELDS, like a field, for a record that passes the limit on cells in the grouping."""
    return f"::too many cells in {' '.join(grouping)}"


def cell_limit_marks(plan: Plan, deltas: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """For each grouping and each indicator that can be read from it, the records whose lists are left out there."""
    lists = list_columns(deltas, plan.dimensions)
    if not lists or not deltas.select((cells_of(lists) > MAX_CELLS).any()).item():
        return
    for grouping, measures in plan.groupings.items():
        if own := list_columns(deltas, grouping):
            excess = deltas.filter(cells_of(own) > MAX_CELLS)
            for name, tally in plan.tallies.items():
                if len(excess) and tally.measures <= measures:
                    item = pl.lit(SEPARATOR.join((name, too_many_cells(grouping))))
                    kept = (*plan.stored(plan.grouping(())), PERIOD)
                    yield excess.select(*kept, item.alias(UNKNOWN_FIELDS), pl.col(tally.matched).alias(MARKS))


def start_marks(starts: Starts) -> pl.DataFrame:
    """They stand in no period, so that they put no report out of date by themselves."""
    rows = [(SEPARATOR.join((*via, str(period))), NEVER, count) for (via, period), count in starts.items() if count]
    return pl.DataFrame(rows, {START: pl.String, PERIOD: pl.Int32, MARKS: pl.Int64}, orient="row")


def starts_in(marks: pl.DataFrame) -> dict[tuple[str, ...], int]:
    """The period of each undated table's start, by the references that lead to the table."""
    held = marks.drop_nulls(START).group_by(START).agg(pl.col(MARKS).sum()).filter(pl.col(MARKS) != 0)
    found = sorted((int(period), tuple(via)) for *via, period in held[START].str.split(SEPARATOR).to_list())
    return {via: period for period, via in reversed(found)}


def as_deltas(marks: pl.DataFrame, plan: Plan, like: pl.DataFrame) -> pl.DataFrame:
    """With the columns of the plan's other deltas."""
    blank = like.clear(len(marks)).with_columns(pl.col(*plan.measures).fill_null(0))
    return blank.with_columns(column.cast(like.schema[column.name]) for column in marks)
