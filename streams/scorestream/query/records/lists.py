"""The records behind a score, and how they differ between two periods."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import polars as pl

from scorestream.engine.history import lacks
from scorestream.engine.versions import AT, INPUT, KEY, OFFSET, ROW
from scorestream.errors import UsageError
from scorestream.model.expressions.tree import Field
from scorestream.query.closed.past import ReportedSnapshot
from scorestream.query.closed.records import Origin, edited_formula, mismatch, origin_of
from scorestream.query.entered import entered_scores
from scorestream.query.query import Query
from scorestream.query.records.columns import (
    BEFORE,
    MOVEMENT,
    PERIOD,
    VALUE,
    needed_for,
    plain,
    shown_fields,
    with_hours,
    with_values,
)
from scorestream.query.records.members import leaves, members, plan_for
from scorestream.query.rows import Row, rows
from scorestream.query.scores import periods_of
from scorestream.query.series import covered_periods
from scorestream.query.snapshot import Snapshot

Movement = Literal["moved_in", "moved_out", "shared"]
MOVEMENTS: tuple[Movement, ...] = get_args(Movement)

_VALUE, _BEFORE = "::value", "::before"
_MOST_PERIODS = 31  # behind one list of a series, since each is read by itself


@dataclass(frozen=True)
class RecordPage:
    """A part of the list, as cut at `max_snapshot_records`. The key is shown whatever the `fields`."""

    offset: int = 0
    limit: int | None = None
    fields: Collection[str] = ()
    top: int | None = None  # only this many, those with the highest values first

    def __post_init__(self) -> None:
        if self.offset < 0 or (self.limit or 0) < 0 or (self.top or 0) < 0:
            raise UsageError("an offset or a limit cannot be negative")

    def of(self, listed: pl.DataFrame, most: int) -> pl.DataFrame:
        value = _VALUE if _VALUE in listed.columns else _BEFORE  # which is all that a record has that moved out
        if self.top and listed[value].dtype.is_numeric():
            listed = listed.sort(value, descending=True, nulls_last=True, maintain_order=True)
        size = min(most, self.top or most, len(listed))
        return listed.head(size).slice(min(self.offset, size), size if self.limit is None else min(self.limit, size))


@dataclass(frozen=True)
class RecordList:
    query: Query  # for a formula, that of one component
    score: Row
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)  # the fields, then VALUE
    count: int = 0  # of all its records, listed or not
    cut: bool = False  # only the first `max_snapshot_records` can be listed
    unknown: tuple[str, ...] = ()  # fields that are empty in some rows because they were not kept then
    refusal: str | None = None  # why there is no list
    mismatch: str | None = None  # why the list of a closed period is no longer that of its score


@dataclass(frozen=True)
class Comparison:
    query: Query  # for the later period
    before: Row
    after: Row
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)  # MOVEMENT, the fields, BEFORE and VALUE
    counts: dict[Movement, int] = field(default_factory=dict)
    cut: bool = False  # of some movement, only the first `max_snapshot_records` can be listed
    unknown: tuple[str, ...] = ()
    refusal: str | None = None
    mismatch: str | None = None


def record_lists(snapshot: Snapshot, query: Query, page: RecordPage = RecordPage()) -> list[RecordList]:
    """One list for the query's one period, or for a formula one for each component. They are in order of key.

    The list of a series has the records of each period that it is made of, one period after another.
    """
    if query.series and len(query.window) == 1 and snapshot.definitions.indicators[query.indicator].source:
        return [_of_series(snapshot, replace(query, series=query.series.so_far), page)]
    found = [_listed(snapshot, leaf, page) for leaf in dict.fromkeys(leaves(snapshot, query))]
    edited = edited_formula(snapshot, query)
    return [replace(one, mismatch=one.mismatch or edited) for one in found]


def comparisons(
    snapshot: Snapshot,
    query: Query,
    other: int,
    page: RecordPage = RecordPage(),
    movements: Collection[Movement] = MOVEMENTS,
) -> list[Comparison]:
    """With the period `other`, whichever is the earlier. The page is taken from each of the `movements`.

    A record that moved out has its fields from the earlier period, and the others from the later.
    """
    earlier, later = (leaves(snapshot, one) for one in in_order(query, other))
    pairs = dict.fromkeys(zip(earlier, later, strict=True))
    found = [_compared(snapshot, before, after, page, movements) for before, after in pairs]
    edited = edited_formula(snapshot, in_order(query, other)[0])
    return [replace(one, mismatch=one.mismatch or edited) for one in found]


def in_order(query: Query, other: int) -> list[Query]:
    """The query for its own period and for `other`, the earlier first."""
    return sorted((query, replace(query, window=range(other, other + 1))), key=lambda one: one.window.start)


def score_of(snapshot: Snapshot, query: Query) -> Row:
    """Without `by`. A period that has no score is withheld."""
    period = query.window.start
    if period >= 0 and (found := rows(snapshot, replace(query, by=()))):
        return found[0]
    name = periods_of(snapshot.definitions, query.indicator, query.series).name(max(0, period))
    return Row(period, name, (), None, "", "withheld", "no score is kept for that period")


def is_entered(snapshot: Snapshot, query: Query) -> bool:
    periods = periods_of(snapshot.definitions, query.indicator)
    return query.window.start in entered_scores(snapshot, query.indicator, periods).span


def periods_behind(snapshot: Snapshot, query: Query) -> range:
    """The indicator's own periods that the query's one period is made of, as far as they have begun."""
    periods = periods_of(snapshot.definitions, query.indicator)
    (run,) = covered_periods(query.series, periods, query.window) if query.series else [query.window]
    return range(max(0, run.start), min(run.stop, periods.holding(snapshot.now) + 1))


def _of_series(snapshot: Snapshot, query: Query, page: RecordPage) -> RecordList:
    run, score = periods_behind(snapshot, query), score_of(snapshot, query)
    if not 0 < len(run) <= _MOST_PERIODS:
        return RecordList(query, score, refusal=_refusal(snapshot, query, score))
    enough = replace(page, offset=0, limit=None if page.limit is None or page.top else page.offset + page.limit)
    parts = [_listed(snapshot, replace(query, series=None, window=range(at, at + 1)), enough) for at in run]
    if refusal := next((part.refusal for part in parts if part.refusal), None):
        return RecordList(query, score, refusal=refusal)
    dated = (part.rows.select(pl.repeat(part.score.name, pl.len()).alias(PERIOD), pl.all()) for part in parts)
    whole, most = pl.concat(dated, how="diagonal_relaxed"), snapshot.definitions.limits.max_snapshot_records
    table = page.of(whole.rename({VALUE: _VALUE}), most).rename({_VALUE: VALUE})
    count, unknown = sum(part.count for part in parts), dict.fromkeys(name for part in parts for name in part.unknown)
    differs = next((part.mismatch for part in parts if part.mismatch), None)
    return RecordList(query, score, table, count, min(count, page.top or count) > most, tuple(unknown), None, differs)


def _listed(snapshot: Snapshot, query: Query, page: RecordPage) -> RecordList:
    score = score_of(snapshot, query)
    if refusal := _refusal(snapshot, query, score):
        return RecordList(query, score, refusal=refusal)
    origin = origin_of(snapshot, query, page.fields)
    shown, most = _shown(origin, page), snapshot.definitions.limits.max_snapshot_records
    found = _valued(origin, shown)
    listed = page.of(found, most)
    table = listed.select(*_cells(snapshot, query, shown), pl.col(_VALUE).alias(VALUE))
    cut, differs = min(len(found), page.top or len(found)) > most, mismatch(snapshot, query, origin)
    return RecordList(query, score, table, len(found), cut, _unknown(listed, shown), mismatch=differs)


def _compared(
    snapshot: Snapshot, earlier: Query, later: Query, page: RecordPage, movements: Collection[Movement]
) -> Comparison:
    before, after = score_of(snapshot, earlier), score_of(snapshot, later)
    if refusal := _refusal(snapshot, earlier, before) or _refusal(snapshot, later, after):
        return Comparison(later, before, after, refusal=refusal)
    d, first, second = (
        snapshot.definitions,
        origin_of(snapshot, earlier, page.fields),
        origin_of(snapshot, later, page.fields),
    )
    both = _shown(first, page).items()  # the two periods may have been closed under other definitions
    shown = dict(pair for pair in _shown(second, page).items() if pair in both)
    old, new = _valued(first, shown).rename({_VALUE: _BEFORE}), _valued(second, shown)
    # A change belongs to one period, so two periods share none, though they may have changes of the same record.
    same = [KEY, INPUT, OFFSET, ROW] if second.snapshot.definitions.sources[second.source].changes_of else [KEY]
    groups: dict[Movement, pl.DataFrame] = {
        "moved_in": new.join(old, on=same, how="anti", maintain_order="left"),
        "moved_out": old.join(new, on=same, how="anti", maintain_order="left"),
        "shared": new.join(old.select(*same, _BEFORE), on=same, maintain_order="left"),
    }
    most = d.limits.max_snapshot_records
    pages = (
        page.of(group, most if name in movements else 0).with_columns(pl.lit(name).alias("::movement"))
        for name, group in groups.items()
    )
    listed = pl.concat(pages, how="diagonal")
    values = pl.col(_BEFORE).alias(BEFORE), pl.col(_VALUE).alias(VALUE)
    table = listed.select(pl.col("::movement").alias(MOVEMENT), *_cells(snapshot, later, shown), *values)
    counts = {name: len(group) for name, group in groups.items()}
    cut = any(min(counts[name], page.top or counts[name]) > most for name in movements)
    differs = mismatch(snapshot, earlier, first) or mismatch(snapshot, later, second)
    return Comparison(later, before, after, table, counts, cut, _unknown(listed, shown), mismatch=differs)


def _refusal(snapshot: Snapshot, query: Query, score: Row) -> str | None:
    indicator = snapshot.definitions.indicators[query.indicator]
    if not indicator.collect_records:
        return "it has `collect_records: false`"
    if query.series:
        return f"'{query.series}' spans several periods; ask for the records of one of them"
    if indicator.source is None or is_entered(snapshot, query):
        return "its score was entered, not counted from records"
    if score.is_withheld:
        return f"{score.name} is withheld: {score.reason}"
    if isinstance(snapshot, ReportedSnapshot) and score.status == "live":
        return f"{score.name} had not been reported as final by then"
    return f"the cleaner has removed the records of {score.name}" if origin_of(snapshot, query).is_cleaned else None


def _shown(origin: Origin, page: RecordPage) -> dict[str, Field]:
    return shown_fields(origin.snapshot.definitions, origin.query.indicator, origin.source, page.fields)


def _valued(origin: Origin, shown: dict[str, Field]) -> pl.DataFrame:
    snapshot, query = origin
    plan = plan_for(snapshot, origin.source, query, needed_for(shown.values()))
    found = with_values(snapshot.definitions, query.indicator, plan, members(snapshot, plan, query))
    found = with_hours(plan, shown.values(), found)
    return found.sort(pl.col(KEY).str.len_bytes(), KEY, AT, INPUT, OFFSET, ROW)  # 9 before 10


def _cells(snapshot: Snapshot, query: Query, shown: dict[str, Field]) -> list[pl.Expr]:
    zone = periods_of(snapshot.definitions, query.indicator).zone
    return [plain(pl.col(field.column), field.type, zone).alias(name) for name, field in shown.items()]


def _unknown(listed: pl.DataFrame, shown: dict[str, Field]) -> tuple[str, ...]:
    lacking = listed.select(lacks([field.name]).any().alias(name) for name, field in shown.items())
    return tuple(name for name in shown if lacking[name].item())
