"""The daily history that Scorestream, ClickHouse and DuckDB must reach, worked out by going through the days in turn.

It has the counts `new`, `open` and `resolved` of each day, in total and by each breakdown. An incident counts with the
version that it had at the day's end. A peer writes the counts that are not zero to a Parquet file with the columns of
`KEY` and `records`. A total has an empty `breakdown` and `element`.
"""

from datetime import timedelta
from functools import cache
from pathlib import Path

import polars as pl

from benchmarks.bench import FIRST_DAY, UNTIL
from benchmarks.cells import BREAKDOWNS
from scorestream.local.demo import workload

SOURCES = ("new", "open", "resolved")
KEY = ("source", "breakdown", "day", "element")
_FIELDS = ("sys_id", "sys_updated_on", "opened_at", "resolved_at", "priority", "state", "category", "location")

History = dict[tuple[str, ...], int]  # by KEY


@cache
def expected(changes: int) -> History:
    schema = pl.Struct(dict.fromkeys([*_FIELDS, "assignment_group"], pl.String))
    parsed = pl.col("value").str.json_decode(schema).struct.unnest()
    versions = pl.concat(frame.select(parsed) for frame in workload.incidents(changes, UNTIL))
    versions = versions.with_columns(pl.col("sys_updated_on", "opened_at", "resolved_at").str.head(10))
    by_day = versions.rename({"assignment_group": "group"}).partition_by("sys_updated_on", as_dict=True)
    still_open, counted = next(iter(by_day.values())).clear(), []
    for day in (str(FIRST_DAY + timedelta(number)) for number in range(365)):
        latest = pl.concat([still_open, by_day.get((day,), still_open.clear())]).unique("sys_id", keep="last")
        still_open = latest.filter(resolved_at="")
        members = latest.filter(opened_at=day), still_open, latest.filter(resolved_at=day)
        for source, records in zip(SOURCES, members, strict=True):
            counted.append(records.select(*BREAKDOWNS, source=pl.lit(source), day=pl.lit(day)))
    records = pl.concat(counted, rechunk=True)
    cuts = [("", pl.lit("")), *((name, pl.col(name)) for name in BREAKDOWNS)]
    return _keyed(
        pl.concat(
            records.with_columns(breakdown=pl.lit(name), element=element).group_by(KEY).len("records")
            for name, element in cuts
        )
    )


def written(path: Path) -> History:
    return _keyed(pl.read_parquet(path))


def _keyed(counts: pl.DataFrame) -> History:
    keyed = dict(zip(counts.select(pl.col(KEY).cast(pl.String)).rows(), counts["records"], strict=True))
    assert len(keyed) == len(counts), "a count is given twice"
    return keyed
