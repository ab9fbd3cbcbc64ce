"""The workload by each way in: every file format, `produce`, and PostgreSQL as the store."""

import gzip
import sys
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

import polars as pl
import yaml

from benchmarks.bench import LAST_DAY, UNTIL, Bench
from benchmarks.cells import compare
from benchmarks.figures import OURS, Sample
from benchmarks.watched import Watched
from scorestream import read_scores
from scorestream.local.broker import free_port
from scorestream.local.demo import workload
from tests.support.postgres import PostgresServer


def _kcat(rows: pl.DataFrame, path: Path) -> None:
    payload = pl.struct(pl.all()).struct.json_encode()
    place = {"topic": pl.lit("incident"), "partition": 0, "offset": pl.row_index()}
    rows.select(**place, ts=UNTIL // 1000, key="sys_id", payload=payload).write_ndjson(path)


def _unload(rows: pl.DataFrame, path: Path) -> None:
    fields = (pl.format(f"<{name}>{{}}</{name}>", pl.col(name).str.replace_all("&", "&amp;")) for name in rows.columns)
    records = rows.select(pl.format('<incident action="INSERT_OR_UPDATE">{}</incident>\n', pl.concat_str(fields)))
    path.write_text(f"<unload>\n{records.to_series().str.join().item()}</unload>\n")


WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "jsonl": pl.DataFrame.write_ndjson,
    "jsonl.gz": lambda rows, path: path.write_bytes(gzip.compress(rows.write_ndjson().encode(), 3)),
    "json": pl.DataFrame.write_json,
    "kcat": _kcat,
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "xml": _unload,
    "xlsx": pl.DataFrame.write_excel,
}


class Trial:
    """An empty store with the workload's definitions."""

    def __init__(self, bench: Bench, rows: pl.DataFrame, topic: str = "incident", **variables: str) -> None:
        self._rows, self._folder = rows, bench.folder("formats")
        self._variables = {
            "SCORESTREAM_STORE": f"sqlite:///{self._folder}/scorestream.db",
            "SCORESTREAM_NAME": self._folder.name,
            "SCORESTREAM_HTTP": f"127.0.0.1:{free_port()}",
            **variables,
        }
        definitions = yaml.safe_load(workload.DEFINITIONS.read_text())
        definitions["tables"]["incident"]["topics"] = [topic]
        (self._folder / "scorestream.yaml").write_text(yaml.safe_dump(definitions))

    def timed(self, case: str, *words: object) -> Sample:
        command = [sys.executable, "-m", "scorestream", *map(str, words)]
        with Watched(command, self._folder, self._variables) as process:
            return process.whole(f"formats: {case}", OURS, len(self._rows))

    def scored(self, case: str, *words: object) -> Sample:
        """Times a command, after which each day's new incidents must be in the store."""
        sample = self.timed(case, *words)
        days = self._rows.unique("sys_id").group_by(pl.col("opened_at").str.head(10)).len()
        store = self._variables["SCORESTREAM_STORE"]
        found = read_scores("new", first=LAST_DAY - timedelta(365), last=LAST_DAY, store=store)
        compare(case, dict(found.filter(pl.col("value") > 0).select("period", "value").rows()), dict(days.rows()))
        return sample


def run(bench: Bench) -> Iterator[Sample]:
    rows, folder = incidents(bench.changes // 10), bench.folder("files")
    # A workbook is slow to write.
    inputs = {kind: rows.head(len(rows) // 5) if kind == "xlsx" else rows for kind in WRITERS}
    files = {kind: folder / f"incident.{kind}" for kind in WRITERS}
    for kind, write in WRITERS.items():
        write(inputs[kind], files[kind])
    brokers, catch_up = {"SCORESTREAM_BROKERS": bench.brokers}, ("run", "--until-caught-up")
    with PostgresServer(fsync=True) as server:
        for _ in range(bench.runs):
            for kind, file in files.items():
                yield Trial(bench, inputs[kind]).scored(f"collect {kind}", "collect", file)
            shared = Trial(bench, rows, SCORESTREAM_STORE=server.database())
            yield shared.scored("collect jsonl into PostgreSQL", "collect", files["jsonl"])
            plain = Trial(bench, rows, bench.topic("produced"), **brokers)
            yield plain.timed("produce csv", "produce", files["csv"])
            yield plain.scored("run on JSON", *catch_up)


def incidents(changes: int) -> pl.DataFrame:
    values = pl.concat(workload.incidents(changes, UNTIL))["value"]
    return pl.read_ndjson(values.str.join("\n").item().encode())
