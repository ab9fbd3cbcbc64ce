"""What is erased, excluded or cleaned leaves the archive too."""

import json

import pytest

TABLE = "key: id, updated_at: at, fields: {cost: decimal}"
ROWS = "id,at,cost,name | 1,2026-03-01 10:00:00,10,Zelda | 2,2026-03-01 10:00:00,5,Bob"


def test_an_erased_record_leaves_every_load_and_stays_out(folder):
    folder.collect(ROWS)
    folder.collect(ROWS + " | 1,never,1,Zelda | 1,2026-03-01,1,Zelda,extra | 3,2026-03-01 10:00:00,1,Cy")
    folder.run("loads", "undo", 1)
    folder.run("clean", "--forget", "t", "1")
    assert "Zelda" not in folder.archived()
    folder.collect(ROWS + " | 1,2026-03-01 11:00:00,7,Zelda")
    assert "Zelda" not in folder.archived()
    folder.run("recollect")
    assert folder.scores("cost") == ["6"]


def test_the_other_records_of_an_erased_records_message_stay(folder):
    folder.define(TABLE + ", envelope: canal")
    rows = [
        {"id": n, "at": "2026-03-01 10:00:00", "cost": n, "name": name} for n, name in (("1", "Zelda"), ("2", "Bob"))
    ]
    folder.collect(json.dumps({"type": "INSERT", "es": 1772359200000, "isDdl": False, "data": rows}), name="a.jsonl")
    folder.run("clean", "--forget", "t", "1")
    folder.run("recollect")
    assert "Zelda" not in folder.archived()
    assert folder.scores("cost") == ["2"]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_field_leaves_the_archive_once_it_is_excluded(folder, name):
    line = json.dumps({"id": 1, "at": "2026-03-01 10:00:00", "cost": 15, "name": "Zelda"})
    folder.collect(ROWS if name == "a.csv" else line, name=name)
    folder.define(TABLE + ", exclude: [name]")
    folder.run("recollect", "--dry-run")
    assert "Zelda" in folder.archived()
    folder.run("recollect")
    assert "Zelda" not in folder.archived()
    folder.run("recollect")
    assert folder.scores("cost") == ["15"]


def test_a_field_that_was_excluded_is_not_taken_for_empty(folder):
    folder.define("key: id, updated_at: at, exclude: [cost], fields: {tax: decimal}", value="tax")
    folder.collect("id,at,cost,tax | 1,2026-03-01 10:00:00,10,1")
    folder.define()
    folder.run("recollect")
    assert folder.scores("cost") == [""]


def test_cleaned_versions_leave_the_archive(folder):
    rules = "cleaner: {rules: {a: {table: scores, age: 30 days}, b: {table: versions, age: 30 days}}}"
    folder.define(more=rules)
    folder.collect("id,at,cost,name | 1,2026-03-01 10:00:00,10,Old | 1,2026-03-02 10:00:00,5,New")
    folder.run("clean")
    assert ("Old" in folder.archived(), "New" in folder.archived()) == (False, True)
    folder.run("recollect")
    assert folder.scores("cost", "today", "today") == ["5"]


@pytest.mark.parametrize("key", ["key: name", "key: number, renamed: {id: number}"])
def test_an_erased_record_stays_out_under_another_key(folder, key):
    folder.collect(ROWS)
    folder.run("clean", "--forget", "t", "1")
    folder.define(TABLE.replace("key: id", key))
    folder.collect(ROWS + " | 1,2026-03-01 11:00:00,7,Zelda")
    assert "Zelda" not in folder.archived()
    assert folder.scores("cost") == ["5"]
