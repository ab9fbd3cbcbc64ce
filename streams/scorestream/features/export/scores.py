"""The reports as rows, with the columns of the SQL views."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl
import sqlalchemy as sa

from scorestream.pipeline.materialize import cells, sharing
from scorestream.storage import reports
from scorestream.storage.reports import WITHDRAWN, Progress, StoredReport

FOLDERS = ("indicator_scores", "breakdown_scores", "matrix_scores")  # by the number of breakdowns

_ROWS_AT_ONCE = 100_000
_PREFIXES = ("", "second_")
_HEAD = pl.Schema(
    {
        **dict.fromkeys(("indicator", "title", "unit", "frequency", "domain", "period"), pl.String()),
        **dict.fromkeys(("period_start", "period_end"), pl.Datetime("us", "UTC")),
        **dict.fromkeys(("breakdown", "second_breakdown", "status", "reason"), pl.String()),
    }
)

Labels = Mapping[tuple[str, str], str]


def frames(
    connection: sa.Connection, labels: Labels, progress: Mapping[str, Progress], after: int
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Those of the reports with a later revision, with their folders. Each folder gets at least one.

    A report that has been withdrawn since is a row with that status, so that it replaces the earlier rows.
    """
    waiting: list[list[StoredReport]] = [[] for _ in FOLDERS]
    sizes = [0] * len(FOLDERS)
    changed = (report for report in reports.since(connection, after) if after or report.status != WITHDRAWN)
    for report in sharing.filled(connection, changed):
        waiting[depth := len(report.subject.grouping)].append(report)
        sizes[depth] += report.size + 5  # a report itself takes the room of some cells
        if sizes[depth] >= _ROWS_AT_ONCE:
            yield FOLDERS[depth], _frame(waiting[depth], depth, labels, progress)
            waiting[depth], sizes[depth] = [], 0
    for depth, folder in enumerate(FOLDERS):
        yield folder, _frame(waiting[depth], depth, labels, progress)


def _frame(some: Sequence[StoredReport], depth: int, labels: Labels, progress: Mapping[str, Progress]) -> pl.DataFrame:
    heads, rows = [], list[tuple[object, ...]]()
    for number, report in enumerate(some):
        about, grouping = progress.get(report.indicator), report.subject.grouping
        described = (about.title, about.unit, about.frequency) if about else (None, None, None)
        period = (report.domain, report.period, report.period_start, report.period_end)
        heads.append((report.indicator, *described, *period, *report[1:3], report.status, report.reason))
        own = [
            (number, value, count, *elements, *map(labels.get, zip(grouping, elements, strict=True), elements))
            for elements, value, count in cells.with_counts(report.cells)
        ]
        rows += own or [(number, None, None, *[None] * (2 * depth))]
    prefixes = _PREFIXES[:depth]
    texts = [f"{prefix}{name}" for name in ("element", "label") for prefix in prefixes]
    schema = {"report": pl.UInt32, "value": pl.Float64, "value_count": pl.Int64, **dict.fromkeys(texts, pl.String)}
    scores = pl.DataFrame(rows, pl.Schema(schema), orient="row")
    frame = scores.hstack(pl.DataFrame(heads, _HEAD, orient="row")[scores["report"]])
    return frame.with_columns(pl.col(f"{prefix}element").replace("", None) for prefix in prefixes).select(
        *_HEAD.names()[:8],
        *(f"{prefix}{name}" for prefix in prefixes for name in ("breakdown", "element", "label")),
        *("value", "status", "reason"),
        (pl.col("value") * pl.col("value_count")).alias("value_sum"),
        "value_count",
    )
