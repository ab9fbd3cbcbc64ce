import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import orjson
import polars as pl
import pytest

from benchmarks import history, messages, peers
from benchmarks.bench import LAST_DAY, UNTIL
from benchmarks.cells import compare
from benchmarks.chart import chart
from benchmarks.figures import OURS, RATE, Sample, table
from benchmarks.watched import Watched
from scorestream.errors import ScorestreamError
from scorestream.local.demo import workload

ROOT = Path(__file__).parents[2]


def test_the_table_has_medians_and_their_ratios_and_the_range_of_each_turns_ratio():
    samples = [Sample("backlog, plain", OURS, rate, RATE, 1000, cpu_seconds=rate / 100) for rate in (900, 300, 200)]
    samples += [Sample("backlog, plain", "peer", rate, RATE) for rate in (100, 150, 50)]
    samples += [Sample("read", OURS, 2, "ms"), Sample("read", "x", 8, "ms")]
    assert table(samples).splitlines()[2:] == [
        "| backlog, plain | scorestream | 1,000 | 300 changes/s |  |  | 3 |  |  |  | 3 |",
        "| backlog, plain | peer |  | 100 changes/s | 3x | 2 to 9 |  |  |  |  | 3 |",
        "| read | scorestream |  | 2 ms |  |  |  |  |  |  | 1 |",
        "| read | x |  | 8 ms | 4x |  |  |  |  |  | 1 |",
    ]


def test_bars_are_to_scale():
    svg = chart([Sample("backlog, plain", OURS, 200, RATE), Sample("backlog, plain", "a & b", 100, RATE)])
    _, ours, theirs = (bar.get("width") for bar in ElementTree.fromstring(svg).findall("{*}rect"))
    assert int(ours) == 2 * int(theirs)


@pytest.mark.parametrize("found", [{}, {"a": 2.0}, {"a": 1.0, "b": 1.0}])
def test_a_missing_wrong_or_extra_result_fails(found):
    with pytest.raises(ScorestreamError, match="peer got 1 of 1 results wrong"):
        compare("peer", found, {"a": 1.0})


@pytest.mark.parametrize(
    ("script", "complaint"),
    [("print('reading from x')", "never said 'caught up'"), ("print('reading from x\\ncaught up'); 1 / 0", "end well")],
)
def test_a_contender_that_fails_gets_no_figure(tmp_path, script, complaint):
    with Watched([sys.executable, "-c", script], tmp_path) as process, pytest.raises(ScorestreamError, match=complaint):
        process.backlog("case", "peer", 10)


def test_duckdb_reaches_the_history_that_going_through_the_days_gives(tmp_path):
    file, results = tmp_path / "incident.jsonl", tmp_path / "history.parquet"
    file.write_text("\n".join(pl.concat(workload.incidents(2000, UNTIL))["value"]))
    subprocess.run([*peers.command("duckdb"), file, results, str(LAST_DAY)], check=True, cwd=ROOT)
    found = history.written(results)
    assert found == history.expected(2000)
    assert len({day for source, _, day, _ in found if source == "open"}) > 300


def test_an_event_with_its_schema_has_the_former_row_and_only_fields_that_the_schema_names():
    frames = messages.with_schema(workload.incidents(50, UNTIL, debezium=True))
    rows = {}
    for key, value in pl.concat(frames).rows():
        event = orjson.loads(value)
        payload, members = event["payload"], {member["field"]: member for member in event["schema"]["fields"]}
        assert payload["before"] == rows.get(key)
        assert payload.keys() <= members.keys()
        assert list(payload["after"]) == [field["field"] for field in members["after"]["fields"]]
        rows[key] = payload["after"]
    assert 1 < len(rows) < 50
