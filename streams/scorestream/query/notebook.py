"""`read_scores` gives scores as a Polars frame, for notebooks and scripts."""

import warnings
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path

import polars as pl

from scorestream.clock import system_clock
from scorestream.query.notes import notes
from scorestream.query.parsing import parse_query
from scorestream.query.ranking import Ranking, Sort
from scorestream.query.remarks import series_remarks
from scorestream.query.rows import flat_table
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Reader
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
    store: str | None = None,
    config: str | Path | None = None,
    with_notes: bool = False,
) -> pl.DataFrame:
    """What `scorestream scores` prints: `period`, `start`, a column for each of `by`, `value`, `status` and `reason`.

    Each note on the indicator's scores is a `UserWarning`, or `with_notes` a line in a last column, `notes`.
    `elements` gives breakdowns their chosen elements, with None for Unmatched. The store is found as by the command,
    unless `store` (a URL) or `config` is given. Raises `ScorestreamError`.
    """
    settings = load_settings(**{name: given for name, given in (("store", store), ("config", config)) if given})
    with Store(settings.store_url, create=False) as opened, Reader(opened, system_clock).snapshot() as served:
        snapshot = varied(served, indicator, frequency, timezone)
        query = parse_query(
            snapshot,
            indicator,
            by=_listed(by or ()),
            elements=[f"{name}={word}" for name, words in (elements or {}).items() for word in _listed(words)],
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
    if with_notes:
        return frame.with_columns(notes=pl.lit("\n".join(remarks) or None, pl.String))
    for remark in remarks:
        warnings.warn(remark, stacklevel=2)
    return frame


def _listed(words: _Words) -> list[str]:
    return [word or "" for word in ([words] if words is None or isinstance(words, str) else words)]
