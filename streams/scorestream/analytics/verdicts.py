"""Which periods are withheld, and why. A verdict follows from the current counts alone, so order cannot change it."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import polars as pl

from scorestream.analytics.ledgers import Ledger
from scorestream.analytics.query import REASON, every_period
from scorestream.definitions.limits import element_limit, matrix_limit, row_limit
from scorestream.definitions.model import Definitions
from scorestream.engine.plan import LARGEST, PERIOD, ROWS, dimension, too_large
from scorestream.engine.totals import COUNT, elements_held, running
from scorestream.engine.versions import SEPARATOR, UNKNOWN
from scorestream.expressions.tree import fields


def withheld(d: Definitions, ledger: Ledger, indicator: str, breakdowns: Sequence[str]) -> pl.DataFrame:
    """PERIOD and REASON for each withheld period."""
    reasons = [_unknown(ledger, indicator, breakdowns), *_breaches(d, ledger, breakdowns)]
    return pl.concat(frame.select(PERIOD, REASON) for frame in reasons).unique(PERIOD, keep="first")


def row_counts(ledger: Ledger) -> pl.DataFrame:
    """PERIOD and COUNT: the records that meet the source's own condition, where there are any."""
    return running(ledger.entries(ledger.plan.cut(())), [], ROWS, ledger.window).rename({ROWS: COUNT})


def element_counts(d: Definitions, ledger: Ledger, breakdown: str) -> pl.DataFrame:
    """PERIOD and COUNT: the elements with a score, or without `nested_collection` all that are known by then."""
    entries, name = ledger.entries(ledger.plan.cut([breakdown])), dimension(breakdown)
    if d.limits.nested_collection:
        return elements_held(entries, name, ledger.window)
    if listed := d.breakdowns[breakdown].fixed_elements:
        return every_period(ledger.window).with_columns(pl.lit(len(listed), pl.Int64).alias(COUNT))
    first_seen = entries.drop_nulls(name).group_by(name).agg(pl.col(PERIOD).min(), pl.lit(1, pl.Int64).alias(COUNT))
    return running(first_seen, [], COUNT, ledger.window)


def _breaches(d: Definitions, ledger: Ledger, breakdowns: Sequence[str]) -> Iterator[pl.DataFrame]:
    source = ledger.plan.source
    if (limit := row_limit(d, source)) is not None:
        yield _over(row_counts(ledger), limit, f"source '{source}' has", "rows", "max_rows_per_source")
    pair_limit = matrix_limit(d) if len(breakdowns) > 1 else None
    counts = {}
    for breakdown in breakdowns:
        if (limit := element_limit(d, breakdown)) is not None or pair_limit is not None:
            counts[breakdown] = element_counts(d, ledger, breakdown)
        if limit is not None:
            yield _over(counts[breakdown], limit, f"breakdown '{breakdown}' has", "elements", "max_breakdown_elements")
    if pair_limit is not None:
        for one, other in combinations(sorted(breakdowns), 2):
            both = counts[one].join(counts[other], on=PERIOD).with_columns(pl.col(COUNT) * pl.col(f"{COUNT}_right"))
            yield _over(both, pair_limit, f"the matrix of '{one}' and '{other}' has", "cells", "max_matrix_elements")


def _over(counts: pl.DataFrame, limit: int, subject: str, things: str, setting: str) -> pl.DataFrame:
    reason = pl.concat_str(pl.lit(f"{subject} "), COUNT, pl.lit(f" {things}; {setting} is {limit}"))
    return counts.filter(pl.col(COUNT) > limit).with_columns(reason.alias(REASON))


def _unknown(ledger: Ledger, indicator: str, breakdowns: Sequence[str]) -> pl.DataFrame:
    plan = ledger.plan
    read = (plan.condition, *plan.tallies[indicator].nodes, *(plan.elements[name] for name in breakdowns))
    needed = {field.name for node in read for field in fields(node)} | plan.structural_fields
    reasons = {name: f"the field '{name}' was not kept, or not readable, at that time" for name in needed}
    reasons[too_large(indicator)] = f"a record's value is {LARGEST:.0e} or more"
    unsure = running(ledger.entries((UNKNOWN,)).drop_nulls(UNKNOWN), [UNKNOWN], ROWS, ledger.window)
    unsure = unsure.with_columns(pl.col(UNKNOWN).str.split(SEPARATOR)).explode(UNKNOWN).sort(UNKNOWN)
    return unsure.with_columns(pl.col(UNKNOWN).replace_strict(reasons, default=None).alias(REASON)).drop_nulls(REASON)
