"""Exports, as DuckDB reads them with the manual's own queries."""

import re
from contextlib import chdir
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from filelock import FileLock

import scorestream
from scorestream.clock import system_clock
from scorestream.errors import ScorestreamError
from scorestream.features.export import folder
from scorestream.features.export.exporting import export
from scorestream.runtime.operations.undo import set_undone
from scorestream.storage import state
from tests.support.desk import Desk

AS_OF, LATEST = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/guides/export.md").read_text(), re.S)
DEFINITIONS = """
timezone: Europe/Berlin
tables:
  ticket:
    key: id
    updated_at: at
    created_at: opened
    fields: {cost: decimal, due: date, took: duration, tags: list, version: integer}
  unused: {key: id}
sources:
  open: {table: ticket, where: state = 'open'}
breakdowns:
  team: {value: team, labels: {a: Team A}}
  id: {value: id}
indicators:
  open: {source: open, breakdowns: [team]}
  cost: {source: open, aggregate: average, value: cost, breakdowns: [team, id], matrix: true}
  each: {formula: "[[cost]] / [[open]]"}
"""
VIEWS = {"indicator_scores": "", "breakdown_scores": "breakdown,", "matrix_scores": "breakdown, second_breakdown,"}


def ticket(id, day, state="open", **fields):
    return {"id": id, "at": f"2024-05-{day} 10:00:00", "state": state, "team": "a", "cost": 1, "opened": None, **fields}


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS, now="2024-06-01T12:00") as desk, chdir(tmp_path):
        first = {"opened": "2024-05-27", "due": "2024-06-03", "took": "PT90S", "tags": ["x"], "version": 7, "cost": 1.5}
        desk.collect([ticket("ann", 28, **first), ticket("ann", 30, "closed", cost="?"), ticket("bob", 29, team=None)])
        yield desk


def exported(desk, path="lake", new=True):
    with desk.reader.snapshot() as snapshot:
        return "\n".join(export(snapshot, Path(path), new=new, scores=False, tables=()))


def select(query):
    with duckdb.connect() as connection:
        return connection.execute(f"SET TimeZone = 'UTC'; {query}").fetchall()


def agrees(desk):
    """The latest batches are what a whole export and the SQL views have."""
    exported(desk, "whole", new=False)
    whole = select("SELECT * EXCLUDE export_batch FROM 'whole/tables/ticket/*.parquet' ORDER BY id, version")
    assert select(f"{LATEST} SELECT * EXCLUDE export_batch FROM ticket ORDER BY id, version") == whole
    for view, breakdowns in VIEWS.items():
        latest = LATEST.replace("breakdown_scores", view).replace("breakdown,", breakdowns)
        with desk.store.read() as connection:
            found = connection.exec_driver_sql(f"SELECT * FROM {view}")
            names = ", ".join(name for name in found.keys() if name not in ("notes", "period_start", "period_end"))  # noqa: SIM118
            found.close()
            wanted = sorted(map(tuple, connection.exec_driver_sql(f"SELECT {names} FROM {view}")), key=repr)
        assert wanted and sorted(select(f"{latest} SELECT {names} FROM {view}"), key=repr) == wanted


def test_a_tables_history(desk, cli, monkeypatch):
    monkeypatch.setattr(state, "_RECORDS_AT_ONCE", 1)
    desk.collect([{"id": "bob", "__deleted": "true", "__source_ts_ms": 1717149600000}])
    assert "tables/ticket: 3 rows" in cli("export", "lake", "--table", "ticket", env=desk.env).stderr
    assert sorted(select(AS_OF)) == [("ann", "a"), ("bob", None)]
    names = "version, valid_from, valid_to, cost, unknown_fields, due, took, tags, record_version"
    may = {day: datetime(2024, 5, day, 10, tzinfo=UTC) for day in (29, 30, 31)}
    assert select(f"SELECT {names} FROM 'lake/tables/ticket/*.parquet' ORDER BY id, version") == [
        (1, datetime(2024, 5, 27, tzinfo=UTC), may[30], Decimal("1.5"), None, date(2024, 6, 3), 90, ["x"], 7),
        (2, may[30], None, Decimal("1.5"), ["cost"], None, None, None, None),
        (1, may[29], may[31], 1, None, None, None, None, None),
    ]
    assert not Path("lake/indicator_scores").exists()


def test_what_is_new_follows_late_changes_and_undone_loads(desk):
    desk.collect([ticket(f"n{number}", 30) for number in range(120)])  # enough for reports that share cells
    exported(desk)
    assert select("FROM 'lake/tables/unused/*.parquet'") == []
    assert "breakdown_scores: 0 new rows" in exported(desk)

    desk.collect([ticket("ann", 27, "draft"), ticket("ann", 28, "draft"), ticket("n1", 31, team="b")])
    assert "tables/ticket: 6 new rows" in exported(desk)
    assert select("FROM 'lake/breakdown_scores/*.parquet' WHERE status = 'withdrawn'")
    agrees(desk)

    set_undone(desk.store, desk.clock, 3, True)
    assert "table ticket is written whole again" in exported(desk)
    agrees(desk)


def test_an_erased_record_leaves_every_file(desk, cli):
    exported(desk)
    desk.now = system_clock()
    assert cli("clean", "--forget", "ticket", "bob", env=desk.env).code == 0
    exported(desk)
    assert "bob" not in str(select("FROM read_parquet('lake/**/*.parquet', union_by_name = true)"))


def test_an_export_that_fails_leaves_the_earlier_one_and_is_made_up_for(desk, monkeypatch):
    exported(desk)
    desk.collect([ticket("cy", 31)])

    def disk_full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ScorestreamError, match="No space left"):
        patch.setattr(folder.pq.ParquetWriter, "write_table", disk_full)
        exported(desk, new=False)
    assert [file.name for file in Path("lake/tables/ticket").iterdir()] == ["whole.parquet"]
    exported(desk)
    agrees(desk)


def test_it_writes_only_to_a_folder_of_its_own(desk, cli):
    assert "holds other files" in cli("export", ".", env=desk.env).stderr
    assert "did you mean 'ticket'" in cli("export", "lake", "--table", "tiket", env=desk.env).stderr
    with FileLock("lake/.export.lock"), pytest.raises(ScorestreamError, match="another export"):
        exported(desk)


def test_records_and_scores_in_python(desk):
    records = scorestream.read_records("cost", date(2024, 5, 29), top=1, fields=["at", "due", "cost"], store=desk.url)
    assert records.rows() == [("ann", datetime(2024, 5, 28, 10, tzinfo=UTC), date(2024, 6, 3), Decimal("1.5"), 1.5)]
    assert records.to_pandas()["at"][0].hour == 12
    moved = scorestream.read_records("each", "2024-05-30", compare="2024-05-29", elements={"team": "a"}, store=desk.url)
    assert moved["indicator", "movement", "id"].rows() == [("cost", "moved_out", "ann"), ("open", "moved_out", "ann")]
    assert scorestream.read_records("open", "2024-05", frequency="monthly", store=desk.url)["id"].to_list() == ["bob"]
    assert scorestream.read_records("open", "2024-01-01", store=desk.url).is_empty()
    scores = scorestream.read_scores("open", first="2024-05-29", last="2024-05-29", store=desk.url)
    assert scores.to_pandas()["value"].tolist() == [2]

    desk.define("limits: {max_snapshot_records: 1}" + DEFINITIONS)
    desk.collect()
    with pytest.warns(UserWarning, match="from 2 records; the list is cut at 1"):
        assert len(scorestream.read_records("open", "2024-05-29", store=desk.url)) == 1
