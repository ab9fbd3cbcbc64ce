"""`read_scores` and `read_records` give Polars frames, for notebooks and scripts."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import polars as pl

from scorestream.clock import system_clock
from scorestream.errors import ScorestreamError
from scorestream.pipeline.materialize.reported import reported_at
from scorestream.query.notes import notes
from scorestream.query.parsing import one_period, parse_period_query, parse_query
from scorestream.query.ranking import Ranking, Sort
from scorestream.query.records.display import frame_of, has_caveat, summary
from scorestream.query.records.lists import RecordPage, comparisons, record_lists
from scorestream.query.remarks import series_remarks
from scorestream.query.rows import flat_table
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.query.variants import varied
from scorestream.settings import load_settings
from scorestream.storage.database import Store

_Words = str | Iterable[str | None] | None
_OWN_COLUMNS = ("period", "start", "value", "status", "reason")


def read_scores(
    indicator: str,
    *,
    by: _Words = (),
    elements: Mapping[str, _Words] | None = None,
    first: str | date | None = None,
    last: str | date | None = None,
    frequency: str | None = None,
    timezone: str | None = None,
    series: str | None = None,
    top: int | None = None,
    sort: Sort | None = None,
    domain: _Words = (),
    children: bool = False,
    current: bool = False,
    as_reported: str | date | None = None,
    store: str | None = None,
    config: str | Path | None = None,
    with_notes: bool = False,
) -> pl.DataFrame:
    """What `scorestream scores` prints: `period`, `start`, a column for each of `by`, `value`, `status` and `reason`.

    Each note on the indicator's scores is a `UserWarning`, or `with_notes` a line in a last column, `notes`.
    `elements` gives breakdowns their chosen elements, with None for Unmatched. The store is found as by the command,
    unless `store` (a URL) or `config` is given. Raises `ScorestreamError`.
    """
    with _served(store, config) as served:
        snapshot = reported_at(varied(served, indicator, frequency, timezone, current), str(as_reported or "") or None)
        query = parse_query(
            snapshot,
            indicator,
            by=_listed(by or ()),
            elements=_element_words(elements),
            first=str(first or ""),
            last=str(last or ""),
            series=series,
            domain=_listed(domain),
            children=children,
        )
        d, found = snapshot.definitions, Ranking(top, sort).rows(snapshot, query, scores(snapshot, query))
        periods = periods_of(d, indicator, query.series)
        remarks = [*notes(snapshot, indicator, in_full=True), *series_remarks(d, query, "frequency='{}'")]
    starts = periods.starts.gather([row.period for row in found]).cast(pl.Datetime("us", "UTC"))
    names = [f"by_{name}" if name in _OWN_COLUMNS + ("notes",) * with_notes else name for name in query.by]
    schema = {"period": pl.String, **dict.fromkeys(names, pl.String), "value": pl.Float64, "status": pl.String}
    frame = pl.DataFrame(flat_table(names, found)[1], schema, orient="row")
    frame = frame.with_columns(pl.Series("reason", [row.reason for row in found], pl.String))
    frame.insert_column(1, starts.dt.convert_time_zone(periods.zone).alias("start"))
    return _noted(frame, remarks, with_notes)


def read_records(
    indicator: str,
    period: str | date,
    *,
    elements: Mapping[str, _Words] | None = None,
    compare: str | date | None = None,
    fields: _Words = (),
    frequency: str | None = None,
    timezone: str | None = None,
    current: bool = False,
    as_reported: str | date | None = None,
    top: int | None = None,
    offset: int = 0,
    limit: int | None = None,
    domain: _Words = (),
    children: bool = False,
    store: str | None = None,
    config: str | Path | None = None,
) -> pl.DataFrame:
    """What `scorestream records` prints, with times, dates and decimals in their own types.

    It gives a `UserWarning` for each note, and if the list is cut or its score is an estimate. The arguments that it
    shares with `read_scores` are as there. Raises `ScorestreamError`, also if the score has no record list.
    """
    page = RecordPage(offset, limit, _listed(fields or ()), top)
    with _served(store, config) as served:
        snapshot = reported_at(varied(served, indicator, frequency, timezone, current), str(as_reported or "") or None)
        d, chosen = snapshot.definitions, {"elements": _element_words(elements), "domain": _listed(domain or ())}
        query = parse_period_query(snapshot, indicator, str(period), children=children, **chosen)
        lists = (
            record_lists(snapshot, query, page)
            if compare is None
            else comparisons(snapshot, query, one_period(snapshot, indicator, str(compare)), page)
        )
        remarks = notes(snapshot, indicator, in_full=True)
    doubts = [summary(found, d.limits.max_snapshot_records) for found in lists if has_caveat(found)]
    if all(found.refusal for found in lists):
        raise ScorestreamError("; ".join(doubts))
    return _noted(frame_of(d, indicator, lists), [*doubts, *remarks])


@contextmanager
def _served(store: str | None, config: str | Path | None) -> Iterator[Snapshot]:
    settings = load_settings(**{name: given for name, given in (("store", store), ("config", config)) if given})
    with Store(settings.store_url, create=False) as opened, Reader(opened, system_clock).snapshot() as snapshot:
        yield snapshot


def _noted(frame: pl.DataFrame, remarks: list[str], as_column: bool = False) -> pl.DataFrame:
    if as_column:
        return frame.with_columns(notes=pl.lit("\n".join(remarks) or None, pl.String))
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
    return frame


def _element_words(elements: Mapping[str, _Words] | None) -> list[str]:
    return [f"{name}={word}" for name, words in (elements or {}).items() for word in _listed(words)]


def _listed(words: _Words) -> list[str]:
    return [word or "" for word in ([words] if words is None or isinstance(words, str) else words)]
