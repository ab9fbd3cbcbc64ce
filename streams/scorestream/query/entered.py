"""Reading entered scores: all of a manual indicator's, and the old ones that were imported for an automated one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from scorestream.engine.periods import Periods
from scorestream.engine.plan import DOMAIN, PERIOD, dimension
from scorestream.engine.totals import COUNT, VALUE
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.automated import empty_value
from scorestream.query.period_names import named_periods
from scorestream.query.query import Query, every_period
from scorestream.query.score_frames import ScoreFrame, Status, frame_from, period_rows, status_of
from scorestream.query.selection import covered, selected
from scorestream.query.snapshot import Snapshot
from scorestream.storage import entered


@dataclass(frozen=True)
class EnteredScores:
    span: range  # from the first period that has one to the last
    groupings: dict[tuple[str, ...], pl.DataFrame]  # by sorted breakdowns


def entered_scores(snapshot: Snapshot, indicator: str, periods: Periods) -> EnteredScores:
    if not snapshot.entered_revision:
        return EnteredScores(range(0), {})
    version = (snapshot.entered_revision, periods, snapshot.generation.state)
    return snapshot.reader.cache.recall(("entered", indicator), version, lambda: _loaded(snapshot, indicator, periods))


def entered_frame(snapshot: Snapshot, query: Query, periods: Periods) -> ScoreFrame:
    """A cell has a score only if one was entered by exactly the query's breakdowns."""
    indicator, grouping, period = (
        snapshot.definitions.indicators[query.indicator],
        sorted(query.breakdowns),
        pl.col(PERIOD),
    )
    scores = entered_scores(snapshot, query.indicator, periods).groupings.get(tuple(grouping), _frame(grouping, []))
    scores = scores.filter(period.is_between(query.window.start, query.window.stop, closed="left"))
    of_all = pl.col(DOMAIN) == ""
    if covered(snapshot.definitions, query.domain) is None:  # one that was entered for all domains stands for them
        scores = scores.filter(of_all | ~of_all.any().over(PERIOD, *map(dimension, grouping)))
    else:
        scores = scores.filter(~of_all)
    cells = selected(snapshot, query, scores).group_by(query.cell).agg(_merged(indicator), pl.col(COUNT).sum())
    empty = pl.when(period.is_in(scores[PERIOD].implode())).then(pl.lit(empty_value(indicator), pl.Float64))
    ended = status_of(Status.FINAL if indicator.manual else Status.ESTIMATED)
    status = pl.when(period < periods.holding(snapshot.now)).then(ended).otherwise(status_of(Status.LIVE))
    return frame_from(period_rows(every_period(query.window), empty, 0, status), cells, query.cell[1:])


def _merged(indicator: Indicator) -> pl.Expr:
    """One score from those of several elements or domains, where they allow it."""
    value, count = pl.col(VALUE), pl.col(COUNT)
    ways = {"average": (value * count).sum() / count.sum(), "min": value.min(), "max": value.max()}
    if indicator.aggregate in ("count", "sum") and indicator.unit != "%":
        return value.sum()
    return pl.when(pl.len() == 1).then(value.first()).otherwise(ways.get(indicator.aggregate)).alias(VALUE)


def _loaded(snapshot: Snapshot, indicator: str, periods: Periods) -> EnteredScores:
    names = [snapshot.present_name(indicator)]
    if snapshot.generation.state == "building":  # the scores get their new name at the swap
        names += snapshot.definitions.indicators[indicator].renamed_from
    if not (
        scores := next(filter(None, (entered.of(snapshot.connection, one, periods.frequency) for one in names)), [])
    ):
        return EnteredScores(range(0), {})
    first, last = (named_periods(periods, end(score.period for score in scores)[:10], 0) for end in (min, max))
    # A date names the hours before the start of its day, too.
    numbers = {periods.name(period): period for period in range(max(0, first.start - 24), last.stop)}
    groupings = defaultdict(list)
    for score in scores:
        if score.period in numbers:
            row = (numbers[score.period], score.domain, *score.elements.values(), score.value, score.records)
            groupings[tuple(score.elements)].append(row)
    found = [numbers[score.period] for score in scores if score.period in numbers]
    span = range(min(found), max(found) + 1) if found else range(0)
    return EnteredScores(span, {grouping: _frame(grouping, rows) for grouping, rows in groupings.items()})


def _frame(grouping: Iterable[str], rows: Sequence[tuple[object, ...]]) -> pl.DataFrame:
    texts = dict.fromkeys((DOMAIN, *map(dimension, grouping)), pl.String())
    return pl.DataFrame(rows, {PERIOD: pl.Int32(), **texts, VALUE: pl.Float64(), COUNT: pl.Int64()}, orient="row")
