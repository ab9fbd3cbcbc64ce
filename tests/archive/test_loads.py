"""Repeated exports, snapshots, and loads that are taken back."""

import json
import random

import pytest

from tests.support.cli import run_cli

RIGHT, WRONG = (
    "id,at,cost | 1,2026-03-01 10:00:00,10",
    "id,at,cost | 1,2026-03-01 10:00:00,99 | 2,2026-03-01 10:00:00,1",
)
UNDATED = "key: id, fields: {cost: decimal}"


def days(folder, indicator):
    return folder.scores(indicator, "2026-03-01", "2026-03-04")


def test_a_load_is_undone_and_restored_without_its_file(folder):
    folder.collect(RIGHT)
    folder.collect(WRONG + " | 3,never,5")
    (folder.path / "rows.csv").unlink()
    assert "cost" in folder.run("loads", "undo", 2).stdout, "it reports the scores that changed"
    assert folder.scores("cost") == ["10"]
    assert json.loads(folder.run("dead-letters", "list", "--format", "json").stdout) == []
    listed = json.loads(folder.run("loads", "--format", "json").stdout)
    assert [(load["rows"], load["state"]) for load in listed] == [(1, "complete"), (3, "undone")]
    assert "undone already" in folder.run("loads", "undo", 2, code=2).stderr
    folder.run("loads", "redo", 2)
    assert folder.scores("cost") == ["100"]
    assert len(json.loads(folder.run("dead-letters", "list", "--format", "json").stdout)) == 1


def test_once_its_only_load_is_undone_no_score_of_a_table_is_final(folder):
    folder.collect(RIGHT, "--snapshot", "now")
    folder.run("loads", "undo", 1)
    assert "final" not in folder.run("scores", "n", "--from", "2026-03-01", "--to", "2026-03-01").stdout


def test_a_table_that_ignores_deletions_takes_no_snapshot(folder):
    folder.define("key: id, updated_at: at, deletes: ignore, fields: {cost: decimal}")
    assert "deletes: ignore" in folder.collect(RIGHT, "--snapshot", "now", code=2).stderr


def test_a_file_that_is_refused_is_no_load(folder):
    folder.collect(RIGHT)
    folder.collect("number,when | 1,2026-03-01", code=1)
    assert len(json.loads(folder.run("loads", "--format", "json").stdout)) == 1


def test_a_file_collected_again_wins_its_ties_also_after_a_rebuild(folder):
    for text in (RIGHT, WRONG, RIGHT):
        folder.collect(text)
    assert folder.scores("cost") == ["11"]
    folder.run("recollect")
    assert folder.scores("cost") == ["11"]


def test_the_same_files_in_the_same_order_are_no_new_loads(folder):
    folder.collect(RIGHT, name="1.csv")
    folder.collect(WRONG, name="2.csv")
    folder.run("collect", "1.csv", "2.csv")
    assert len(json.loads(folder.run("loads", "--format", "json").stdout)) == 2
    assert folder.scores("cost") == ["100"]


def test_an_unchanged_row_outlives_the_load_that_first_had_it(folder):
    folder.collect(RIGHT)
    folder.collect(RIGHT + " | 2,2026-03-01 11:00:00,5")
    assert folder.versions() == 2
    folder.run("loads", "undo", 1)
    assert folder.scores("cost") == ["15"]


def test_unchanged_rows_cost_the_archive_little(folder):
    draw = random.Random(1)
    rows = [f"{n},2026-03-01 10:00:00,1,{draw.getrandbits(400):x}" for n in range(2000)]
    for count in (1990, 2000):
        folder.collect(" | ".join(["id,at,cost,note", *rows[:count]]))
    first, second = map(len, folder.blocks())
    assert second < first / 8


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("dated", [True, False])
def test_snapshots_delete_and_bring_back_in_whatever_order_they_come(folder, order, dated):
    if not dated:
        folder.define(UNDATED)
    one, two = "1,2026-03-01 09:00:00,10", "2,2026-03-01 09:00:00,5"
    snapshots = [("2026-03-01T12:00", [one, two]), ("2026-03-02T12:00", [one]), ("2026-03-04T12:00", [two, one])]
    for at, rows in map(snapshots.__getitem__, order):
        folder.collect(" | ".join(["id,at,cost", *rows]), "--snapshot", at)
    assert days(folder, "cost") == ["15", "10", "10", "15"]
    assert folder.versions() == 4
    folder.run("loads", "undo", order.index(1) + 1)
    assert days(folder, "cost") == ["15"] * 4


def test_a_snapshot_may_be_several_files(folder):
    folder.collect(WRONG + " | 3,2026-03-01 10:00:00,1000")
    (folder.path / "b.csv").write_text("id,at,cost\n2,2026-03-01 10:00:00,1\n")
    folder.collect("id,at,cost | 1,2026-03-01 10:00:00,99", "--snapshot", "2026-03-02")
    assert days(folder, "cost")[:2] == ["1100", "99"]
    folder.run("collect", "rows.csv", "b.csv", "--snapshot", "2026-03-02")
    assert days(folder, "cost")[:2] == ["1100", "100"]


def test_a_record_whose_row_is_rejected_is_not_deleted(folder):
    folder.collect(WRONG + " | 3,2026-03-01 10:00:00,1000")
    folder.collect("id,at,cost | 1,2026-03-01 10:00:00,99 | 2,never,1", "--snapshot", "2026-03-02")
    assert days(folder, "n")[:2] == ["3", "2"]


@pytest.mark.parametrize(
    ("text", "at", "why"),
    [
        ("id,at,cost", "2026-03-02", "no rows"),
        (RIGHT + " | ,2026-03-01 10:00:00,1", "2026-03-02", "without a key"),
        (RIGHT, "2999-01-01", "future"),
    ],
)
def test_a_snapshot_that_cannot_be_trusted_deletes_nothing(folder, text, at, why):
    folder.collect(WRONG)
    (folder.path / "s.csv").write_text(text.replace(" | ", "\n") + "\n")
    result = run_cli("collect", "s.csv", "--snapshot", at)
    assert result.code and why in result.stderr
    assert days(folder, "n") == ["2"] * 4


def test_an_unchanged_row_still_wins_its_tie_within_its_file(folder):
    folder.define(UNDATED + ", sequence: edit")
    folder.collect("id,edit,cost | 1,2,10")
    folder.collect("id,edit,cost | 1,2,10 | 1,1,99")
    assert folder.scores("cost", "today", "today") == ["10"]
