"""Deleting half of a PostgreSQL table's rows beside a writer, against a single DELETE."""

import multiprocessing
import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import quantiles

import psycopg

from benchmarks.bench import Bench
from benchmarks.figures import OURS, Sample
from scorestream.clock import system_clock
from scorestream.errors import ScorestreamError
from scorestream.features.cleaner.foreground import clean
from scorestream.model.definitions.cleaner import Cleaner
from scorestream.model.definitions.load import loads
from scorestream.storage.database import Store
from tests.support.postgres import PostgresServer

_DEFINITIONS = """
tables: {unused: {key: id}}
cleaner:
  max_consumers: %d
  databases: {bench: {url_env: SCORESTREAM_BENCH_URL}}
  rules: {old: {database: bench, table: events, match: made, age: 30 days}}
"""
# Random keys, and due rows on every page.
_FILL = """
DROP TABLE IF EXISTS events;
CREATE TABLE events AS SELECT md5(n::text)::uuid AS id, now() - (n % 2 * 60) * interval '1 day' AS made,
    repeat(md5(n::text), 3) AS body FROM generate_series(1, {rows}) n;
ALTER TABLE events ADD PRIMARY KEY (id)
"""
_OLDEST = """
SELECT coalesce(extract(epoch FROM max(clock_timestamp() - xact_start)), 0) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND application_name <> 'watching'
"""
_QUIET_SECONDS = 3
_WRITES_A_SECOND = 200


def run(bench: Bench) -> Iterator[Sample]:
    rows = 2 * bench.changes
    server = bench.cleanup.enter_context(PostgresServer(fsync=True))
    url = os.environ["SCORESTREAM_BENCH_URL"] = server.database()
    store = bench.cleanup.enter_context(Store(f"sqlite:///{bench.folder('cleaner')}/store.db"))
    # The writer has a process of its own, so that it never waits for the cleaner's interpreter.
    beside = bench.cleanup.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))

    def single() -> int:
        with psycopg.connect(url) as connection:
            return connection.execute("DELETE FROM events WHERE made < now() - interval '30 days'").rowcount

    def ours(consumers: int) -> Callable[[], int]:
        cleaning = partial(clean, store, loads(_DEFINITIONS % consumers), system_clock)
        return lambda: cleaning()[0].deleted

    contenders = {OURS: ours(Cleaner().max_consumers), f"{OURS}, three consumers": ours(3), "single DELETE": single}
    for _ in range(bench.runs):
        for name, delete in contenders.items():
            with psycopg.connect(url, autocommit=True) as connection:
                for statement in (_FILL.format(rows=rows), "VACUUM ANALYZE events", "CHECKPOINT"):
                    connection.execute(statement.encode())
            flag = bench.folder("writer") / "writing"
            writing = beside.submit(_write, url, flag)
            while not flag.exists() and not writing.done():
                time.sleep(0.05)
            time.sleep(_QUIET_SECONDS)
            began = time.time()
            try:
                deleted, ended = delete(), time.time()
            finally:
                flag.unlink(missing_ok=True)
            if deleted != rows // 2:
                raise ScorestreamError(f"{name} deleted {deleted:,} rows, not {rows // 2:,}")
            writes, oldest = writing.result()
            normal = _p99([took for at, took in writes if at + took < began])
            meanwhile = _p99([took for at, took in writes if at + took >= began and at < ended])
            yield Sample("cleaner: time", name, ended - began, "s", rows)
            yield Sample("cleaner: longest transaction", name, oldest, "s", rows)
            yield Sample("cleaner: writer's p99", name, meanwhile * 1000, "ms", rows)
            yield Sample("cleaner: writer's p99 over its normal one", name, meanwhile / normal, "times", rows)


def _write(url: str, flag: Path) -> tuple[list[tuple[float, float]], float]:
    """Inserts rows while the flag exists. Gives the start and length of each, and the oldest transaction seen."""
    writes: list[tuple[float, float]] = []
    oldest = 0.0
    with psycopg.connect(url, autocommit=True, application_name="watching") as connection:
        flag.touch()
        while flag.exists():
            began = time.time()
            connection.execute("INSERT INTO events VALUES (gen_random_uuid(), now(), 'new')")
            writes.append((began, time.time() - began))
            oldest = max(oldest, *(float(age) for (age,) in connection.execute(_OLDEST)))
            time.sleep(random.expovariate(_WRITES_A_SECOND))
    return writes, oldest


def _p99(seconds: list[float]) -> float:
    return quantiles(seconds, n=100, method="inclusive")[-1] if len(seconds) > 1 else max(seconds, default=0.0)
