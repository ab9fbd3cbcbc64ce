"""Shapes unlike the workload's. Each is collected from files by the command, and then asked over HTTP."""

import http.client
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import yaml

from benchmarks.bench import UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.suites.reads import milliseconds
from benchmarks.watched import Watched
from scorestream.clock import DAY, to_datetime
from scorestream.local.broker import free_port

TABLE = {"key": "id", "updated_at": "at", "fields": {"opened": "datetime", "closed": "datetime", "cost": "integer"}}
OPEN = "opened < period_end AND (closed IS NULL OR closed >= period_end)"
AGE = "days_between(opened, period_end)"
AGE_AT_CLOSE = "hours_between(opened, coalesce(closed, period_end))"
BREAKDOWNS = {name: {"value": name} for name in ("team", "caller")} | {
    "age": {"value": AGE, "buckets": {"new": [0, 2], "week": [2, 7], "month": [7, 30], "old": [30, None]}}
}
SCRIPT = "def weight(record):\n    return record['cost'] % 7\n"


@dataclass(frozen=True)
class Shape:
    """Every table has a source of its name, which has each of the `indicators`, with the table's name before it."""

    source: dict[str, Any]
    indicators: dict[str, dict[str, Any]]
    question: str  # below /api/; {start} is the first day
    days: int = 365
    tables: int = 1
    versions: int = 2  # of a record
    table: dict[str, Any] = field(default_factory=dict)  # beside TABLE


def _aggregates(value: str, *names: str) -> dict[str, dict[str, Any]]:
    return {name: {"aggregate": name, "value": value, "breakdowns": ["team"]} for name in names}


def _counted(*breakdowns: str) -> dict[str, dict[str, Any]]:
    return {"count": {"breakdowns": list(breakdowns)}}


def _scores(indicator: str, more: str = "&from={start}") -> str:
    return f"indicators/t0_{indicator}/scores?{more}"


SHAPES = {
    "300 indicators on 20 tables": Shape(
        {"where": OPEN},
        {f"over_{n}": {"where": f"cost > {n * 1000}", "breakdowns": ["team"]} for n in range(15)},
        "scorecards",
        days=90,
        tables=20,
    ),
    "ten years of days": Shape({"where": OPEN}, _counted("team"), _scores("count", "from={start}&by=team"), 3650),
    "three years of hours": Shape({"where": OPEN, "frequency": "hourly"}, _counted("team"), _scores("count"), 1095),
    "100,000 elements": Shape({"where": OPEN}, _counted("caller"), _scores("count", "by=caller")),
    "versions of one record": Shape(
        {}, _counted("team"), "indicators/t0_count/records?period=yesterday", versions=10**9
    ),
    "percentiles of a growing table": Shape({}, _aggregates("cost", "max", "p90"), _scores("p90"), 3650),
    "distinct count": Shape({}, _aggregates("caller", "count_distinct"), _scores("count_distinct")),
    "ages": Shape({"where": OPEN}, _counted("age") | _aggregates(AGE, "median"), _scores("median"), 3650),
    "ages that stop": Shape({}, _aggregates(AGE_AT_CLOSE, "median"), _scores("median")),
    "period by period": Shape(
        {"where": f"{OPEN} AND hour(opened) < day(period_end)"}, _counted("team"), _scores("count"), 3650
    ),
    "as_of": Shape({"where": f"{OPEN} AND opened < as_of"}, _counted("team"), _scores("count")),
    "transitions": Shape({"changes_of": "team"}, _counted("team"), _scores("count")),
    "references": Shape(
        {"where": f"{OPEN} AND parent.cost > 500000"},
        _counted("team"),
        _scores("count"),
        table={"references": {"parent": {"table": "t0", "field": "parent_id"}}},
    ),
    "domains": Shape({"where": OPEN}, _counted("age"), _scores("count", "domain=team+1"), table={"domain": "team"}),
    "script": Shape({"where": OPEN}, _aggregates("script('weight')", "sum"), _scores("sum")),
    "text index": Shape({"text_index": {"fields": ["text"]}}, _counted(), "indicators/t0_count/words?period=yesterday"),
}


def run(bench: Bench) -> Iterator[Sample]:
    changes = bench.changes // 5
    for name, shape in SHAPES.items():
        for _ in range(bench.runs):
            folder, port = bench.folder("wide"), free_port()
            files = [path.name for path in write(folder, shape, changes)]
            with Watched([sys.executable, "-m", "scorestream", "collect", *files], folder) as process:
                end = process.ended()
            yield Sample(f"wide: {name}, collect", OURS, end.seconds, "s", changes, end.cpu_seconds, process.peak_mb)
            command = [sys.executable, "-m", "scorestream", "serve", "--http", f"127.0.0.1:{port}"]
            with Watched(command, folder) as server, closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                server.said("Pages and API")
                milliseconds(client, "/api/indicators")
                for turn in ("first read", "read again"):
                    taken = milliseconds(client, address(shape))
                    yield Sample(f"wide: {name}, {turn}", OURS, taken, "ms", changes, peak_mb=server.peak_mb)


def address(shape: Shape) -> str:
    return "/api/" + shape.question.format(start=to_datetime(UNTIL - shape.days * DAY).date())


def write(folder: Path, shape: Shape, changes: int) -> list[Path]:
    """The definitions, and a file for each table."""
    tables = [f"t{number}" for number in range(shape.tables)]
    definitions = {
        "tables": dict.fromkeys(tables, TABLE | shape.table),
        "sources": {table: {"table": table, **shape.source} for table in tables},
        "breakdowns": BREAKDOWNS,
        "scripts": {"weight": {"function": "rules.py:weight", "fields": ["cost"], "returns": "integer"}},
        "indicators": {f"{t}_{name}": {"source": t, **one} for t in tables for name, one in shape.indicators.items()},
    }
    (folder / "scorestream.yaml").write_text(yaml.safe_dump(definitions))
    (folder / "rules.py").write_text(SCRIPT)
    paths = [folder / f"{table}.parquet" for table in tables]
    for seed, path in enumerate(paths):
        _tickets(shape, changes // shape.tables, seed).write_parquet(path)
    return paths


def _tickets(shape: Shape, changes: int, seed: int) -> pl.DataFrame:
    """A ticket's later versions are closed. It stays open for ten days on average."""
    random = np.random.default_rng(seed)
    record, version = np.divmod(np.arange(changes), shape.versions)
    opened = UNTIL - random.integers(shape.days * DAY, size=changes)[record]
    at = opened + (random.exponential(10 * DAY, changes) * (version > 0)).astype(np.int64)
    words = [pl.Series(random.zipf(1.3, changes)[record] % 20_000) for _ in range(8)]
    return (
        pl.DataFrame({"id": record, "at": at, "opened": opened, "closed": np.where(version > 0, at, np.nan)})
        .with_columns(
            pl.col("at", "opened", "closed").cast(pl.Int64, strict=False).cast(pl.Datetime("us")),
            team=pl.format("team {}", pl.Series(random.integers(20, size=changes))),
            caller=pl.format("caller {}", "id"),
            parent_id=pl.col("id") // 100,
            cost=pl.Series(random.integers(1_000_000, size=changes)[record]),
            text=pl.concat_str([pl.format("w{}", word) for word in words], separator=" "),
        )
        .filter(at < UNTIL)
    )
