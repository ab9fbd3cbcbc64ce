"""An edit rebuilds a table from its archive, so that no edit loses anything."""

import json

import pytest

from tests.support.cli import run_cli

DATED = "key: id, updated_at: at, "
ROWS = "id,at,cost,Unit Price | 1,2026-03-01 10:00:00,10,3 | 2,2026-03-01 23:30:00,20,4"
LINES = " | ".join(
    json.dumps({"id": n, "at": at, "cost": 10 * n, "unit_price": n + 2})
    for n, at in ((1, "2026-03-01 10:00:00"), (2, "2026-03-01 23:30:00"))
)


@pytest.mark.parametrize(("text", "name"), [(ROWS, "a.csv"), (LINES, "a.jsonl")])
def test_a_field_that_is_first_needed_today_has_its_history(folder, text, name):
    folder.collect(text, name=name)
    folder.define(DATED + "fields: {unit_price: decimal}", value="unit_price")
    folder.run("recollect")
    assert folder.scores("cost") == ["7"]


@pytest.mark.parametrize(
    ("mistake", "value"),
    [
        (DATED + "fields: {cots: decimal}", "cots"),
        (DATED + "fields: {cost: duration}", "cost"),
        (DATED + "timezone: America/Chicago, fields: {cost: decimal}", "cost"),
        ("key: di, updated_at: at, fields: {cost: decimal}", "cost"),
        ("key: id, fields: {cost: decimal}", "cost"),
        (DATED + "envelope: debezium, fields: {cost: decimal}", "cost"),
    ],
)
def test_a_mistake_that_is_taken_back_leaves_no_trace(folder, mistake, value):
    folder.collect(ROWS)
    folder.define(mistake, value)
    refused = run_cli("recollect")
    assert ("reject most of its archive" in refused.stderr) == bool(refused.code) == ("key: di" in mistake)
    folder.define()
    folder.run("recollect")
    assert (folder.scores("n"), folder.scores("cost")) == (["2"], ["30"])
    assert json.loads(folder.run("dead-letters", "list", "--format", "json").stdout) == []


def test_rows_that_were_read_under_a_mistake_are_read_right_afterwards(folder):
    folder.define(DATED + "renamed: {Unit Price: cost}, fields: {cost: decimal}")
    folder.collect("id,at,Unit Price | 1,2026-03-01 10:00:00,3")
    folder.define(DATED + "fields: {unit_price: decimal}", value="unit_price")
    folder.run("recollect")
    assert folder.scores("cost") == ["3"]


def test_a_files_decimal_mark_is_worked_out_again(folder):
    folder.collect("id;at;cost;tax | 1;2026-03-01 10:00:00;1,5;1.000,25")
    folder.define(DATED + "fields: {tax: decimal}", value="tax")
    folder.run("recollect")
    assert folder.scores("cost") == ["1000.25"]
    folder.define(DATED + "decimal_mark: ',', fields: {cost: decimal}")
    folder.run("recollect")
    assert folder.scores("cost") == ["1.5"]


def test_an_edit_that_rejects_more_than_max_errors_is_not_served(folder):
    folder.collect(ROWS)
    folder.define("key: di, updated_at: at, fields: {cost: decimal}", more="limits: {max_errors: 1}")
    assert "max_errors" in folder.run("recollect", code=1).stderr
    folder.run("recollect", "--cancel")
    folder.define()
    assert folder.scores("cost") == ["30"]
    assert json.loads(folder.run("dead-letters", "list", "--format", "json").stdout) == []


def test_without_whole_messages_the_named_fields_still_survive_a_typo(folder):
    narrow = DATED + "archive: false, fields: {%s: decimal}"
    folder.define(narrow % "cost")
    folder.collect("id,at,cost,note | 1,2026-03-01 10:00:00,10,Zelda")
    folder.define(narrow % "cots", value="cots")
    folder.run("recollect")
    folder.define(narrow % "cost")
    folder.run("recollect")
    assert folder.scores("cost") == ["10"]
    assert "Zelda" not in folder.archived()
