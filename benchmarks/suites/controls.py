"""Basic control indicators through all three stages, against two ways of evaluating them one by one."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa

from benchmarks.bench import Bench
from benchmarks.figures import OURS, Sample
from scorestream.clock import system_clock
from scorestream.engine.versions import KEY
from scorestream.errors import ScorestreamError
from scorestream.features.controls.context import Context
from scorestream.features.controls.planning import begin_run
from scorestream.features.controls.queues import work_through
from scorestream.features.controls.tables import runs
from scorestream.features.controls.tables.results import results
from scorestream.local.demo.lifecycle import sys_ids
from scorestream.model.definitions.load import loads
from scorestream.query.snapshot import Reader
from scorestream.runtime.operations.load import load_files
from scorestream.storage.database import Store
from scorestream.storage.frames import pack, unpack

DEFINITIONS = """
tables:
  incident: {key: id, updated_at: at, fields: {priority: integer, made_sla: boolean}}
  asset: {key: id, updated_at: at}
controls:
  templates:
    critical: {table: incident, entity: asset, where: priority = 1, target: 2, at_target: fail}
    in_sla: {table: incident, entity: asset, percentage: {where: made_sla}, target: 80, at_target: pass}
  items:
    assets: {records: {table: asset}, templates: [critical, in_sla]}
"""
CASE, UNIT = "control indicators", "indicators/s"
ONE_BY_ONE = 500  # assets for the bare queries, and a tenth of that for the stages: each takes the same time


def run(bench: Bench) -> Iterator[Sample]:
    assets = max(1, bench.changes // 20)
    files = _files(bench.folder("controls"), bench.changes, assets)
    for _ in range(bench.runs):
        with Store(f"sqlite:///{bench.folder('controls')}/store.db") as store:
            load_files(store, loads(DEFINITIONS), files, system_clock)
            reader = Reader(store, system_clock)
            began, cpu_before = time.perf_counter(), time.process_time()
            context = begin_run(reader, queued=False)
            work_through(reader, context.run.id, context)
            seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_before
            with store.read() as connection:
                rows = connection.execute(sa.select(results.c.item, results.c.template, results.c.value))
                ours = {(item, template): value for item, template, value in rows}
            theirs, rate = _bare_queries(context)
            singly = _one_by_one(reader, context)
        if len(ours) != 2 * assets or not theirs.items() <= ours.items():
            raise ScorestreamError("The two ways of evaluating disagree")
        yield Sample(CASE, OURS, len(ours) / seconds, UNIT, len(ours), cpu_seconds)
        yield singly
        yield Sample(CASE, "one by one, queries only", rate, UNIT, len(theirs))


def _one_by_one(reader: Reader, context: Context) -> Sample:
    """The same three stages, with one indicator in each batch and the records in memory already."""
    assets = [f"assets/{key}" for key in context.records("asset").frame[KEY].head(ONE_BY_ONE // 10)]
    begun = begin_run(reader, items=assets, queued=False)
    with reader.store.write() as connection:
        batches = {batch.id: runs.work_of(connection, batch.id, batch.stage) for batch in runs.pending(connection)}
        work = [pack(row) for found in batches.values() if found for row in unpack(found[1]).iter_slices(1)]
        for batch in batches:
            runs.finish(connection, batch, "indicators", begun.run.id, begun.run.at)
        context.run = replace(begun.run, id=runs.begin(connection, begun.run, work, "indicators"))
    began = time.perf_counter()
    work_through(reader, context.run.id, context)
    return Sample(CASE, "one by one", len(work) / (time.perf_counter() - began), UNIT, len(work))


def _bare_queries(context: Context) -> tuple[dict[tuple[str, str], float | None], float]:
    """A Polars query for each indicator, over records that are in memory already. It stores nothing."""
    incidents, assets = context.records("incident").frame, context.records("asset").frame[KEY].head(ONE_BY_ONE)
    measures = {
        "critical": (pl.col("priority") == 1).sum(),
        "in_sla": pl.when(pl.len() > 0).then(pl.col("made_sla").sum() * 100 / pl.len()),
    }
    began = time.perf_counter()
    values = {
        (f"assets/{asset}", name): incidents.lazy().filter(pl.col("asset") == asset).select(measure).collect().item()
        for asset in assets
        for name, measure in measures.items()
    }
    return values, len(values) / (time.perf_counter() - began)


def _files(folder: Path, records: int, assets: int) -> list[tuple[Path, str]]:
    rng, at = np.random.default_rng(0), pl.lit("2024-01-01 00:00:00")
    names = sys_ids(rng, assets)
    incidents = {
        "id": sys_ids(rng, records),
        "asset": names[rng.integers(assets, size=records)],
        "priority": rng.choice([1, 2, 3, 4], records, p=[0.02, 0.08, 0.7, 0.2]),
        "made_sla": rng.random(records) < 0.9,
    }
    pl.DataFrame(incidents).with_columns(at=at).write_parquet(folder / "incident.parquet")
    names.to_frame("id").with_columns(at=at).write_parquet(folder / "asset.parquet")
    return [(folder / f"{table}.parquet", table) for table in ("incident", "asset")]
