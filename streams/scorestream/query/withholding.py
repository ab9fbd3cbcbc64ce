"""Decides which periods are withheld, and why. Only the current counts decide, so the order of changes cannot."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import polars as pl

from scorestream.engine.deltas import net
from scorestream.engine.plan import DOMAIN, LARGEST, PERIOD, ROWS, dimension, too_large
from scorestream.engine.totals import COUNT, elements_held, running
from scorestream.engine.versions import SEPARATOR, UNKEPT
from scorestream.model.definitions.resolve import element_limit, matrix_limit, row_limit
from scorestream.model.expressions.tree import Field, fields
from scorestream.query.delta_sources import DeltaSource
from scorestream.query.elements import catalogue
from scorestream.query.query import REASON, Query, every_period
from scorestream.query.selection import allowed_only, covered
from scorestream.query.snapshot import Snapshot

_COUNTED = {"max_rows_per_source": "rows", "max_breakdown_elements": "elements", "max_matrix_elements": "cells"}


class LimitCheck(NamedTuple):
    limit: str  # the setting's name
    subject: str  # what it is applied to, in words
    allowed: int
    counts: Callable[[], pl.DataFrame]  # PERIOD and COUNT, where that is not zero

    def sentence(self, used: object) -> str:
        return f"{self.subject} has {used} {_COUNTED[self.limit]}; {self.limit} is {self.allowed}"


def withheld(snapshot: Snapshot, deltas: DeltaSource, query: Query) -> dict[int, str]:
    """The reason for each withheld period. Limits count all domains, so a reader of some is told no count."""
    whole = covered(snapshot.definitions, query.domain) is None
    reasons = _unknown(deltas, query.indicator, query.breakdowns)
    for check in limit_checks(snapshot, deltas, query.breakdowns):
        for period, used in snapshot.once((deltas, check.subject), partial(_over, check)):
            reasons.setdefault(period, check.sentence(used if whole else "too many"))
    return reasons


def limit_checks(snapshot: Snapshot, deltas: DeltaSource, breakdowns: Sequence[str]) -> Iterator[LimitCheck]:
    """One for each limit that bears on scores by those breakdowns."""
    d, source = snapshot.definitions, deltas.plan.source

    def elements(name: str) -> pl.DataFrame:
        return snapshot.once((deltas, dimension(name)), lambda: _element_counts(snapshot, deltas, name))

    def cells(one: str, other: str) -> pl.DataFrame:
        return elements(one).join(elements(other), on=PERIOD).select(PERIOD, pl.col(COUNT) * pl.col(f"{COUNT}_right"))

    if (limit := row_limit(d, source)) is not None:
        yield LimitCheck("max_rows_per_source", f"source '{source}'", limit, partial(row_counts, deltas))
    for name in breakdowns:
        if (limit := element_limit(d, name)) is not None:
            yield LimitCheck("max_breakdown_elements", f"breakdown '{name}'", limit, partial(elements, name))
    if (limit := matrix_limit(d)) is not None:
        for one, other in combinations(sorted(breakdowns), 2):
            yield LimitCheck(
                "max_matrix_elements", f"the matrix of '{one}' and '{other}'", limit, partial(cells, one, other)
            )


def row_counts(deltas: DeltaSource) -> pl.DataFrame:
    """PERIOD and COUNT: the records that meet the source's own condition, where there are any."""
    portions = deltas.portions(deltas.plan.grouping(()))
    return pl.concat(running(some, [], ROWS, window) for window, some in portions).rename({ROWS: COUNT})


def _element_counts(snapshot: Snapshot, deltas: DeltaSource, breakdown: str) -> pl.DataFrame:
    """The elements with a score, or without `nested_collection` all that are known by then."""
    elements, name = catalogue(snapshot, breakdown), dimension(breakdown)
    grouping, allowed = deltas.plan.grouping([breakdown]), allowed_only(name, elements)
    if snapshot.definitions.limits.nested_collection:
        portions = deltas.portions(grouping)
        return pl.concat(elements_held(some.with_columns(allowed), name, window) for window, some in portions)
    if listed := elements.listed or elements.allowed:
        return every_period(deltas.window).with_columns(pl.lit(len(listed), pl.Int64).alias(COUNT))

    def first_seen(some: pl.DataFrame) -> pl.DataFrame:
        return net([some.drop(DOMAIN, strict=False)], [name]).group_by(name).agg(pl.col(PERIOD).min())

    stored = deltas.stored
    seen = stored.summaries(grouping, "first seen", first_seen) if stored else [first_seen(deltas.of(grouping))]
    firsts = pl.concat(seen).with_columns(allowed).drop_nulls(name).group_by(name)
    return running(firsts.agg(pl.col(PERIOD).min(), pl.lit(1, pl.Int64).alias(COUNT)), [], COUNT, deltas.window)


def _over(check: LimitCheck) -> list[tuple[int, int]]:
    counts = check.counts()
    over = counts[COUNT] > check.allowed
    return list(zip(counts[PERIOD].filter(over), counts[COUNT].filter(over), strict=True))


def _unknown(deltas: DeltaSource, indicator: str, breakdowns: Sequence[str]) -> dict[int, str]:
    plan, stored = deltas.plan, deltas.of((UNKEPT,))
    if stored[UNKEPT].null_count() == len(stored):
        return {}
    read = (plan.condition, *plan.tallies[indicator].nodes, *(plan.elements[name] for name in breakdowns))
    needed = {field for node in read for field in fields(node)} | {Field(n, "text") for n in plan.structural_fields}
    reasons = {field.name: f"{field.when_lacking} was not kept, or not readable, at that time" for field in needed}
    reasons[too_large(indicator)] = f"a record's value is {LARGEST:.0e} or more"
    unsure = running(stored.drop_nulls(UNKEPT), [UNKEPT], ROWS, deltas.window)
    unsure = unsure.with_columns(pl.col(UNKEPT).str.split(SEPARATOR)).explode(UNKEPT).sort(UNKEPT, descending=True)
    reason = pl.col(UNKEPT).replace_strict(reasons, default=None).alias(REASON)
    return dict(unsure.select(PERIOD, reason).drop_nulls().iter_rows())
