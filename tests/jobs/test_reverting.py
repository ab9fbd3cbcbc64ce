"""What each command does with definitions that the store has replaced."""

import pytest

from scorestream.errors import ScorestreamError
from scorestream.runtime.operations.load import load_files
from tests.support.cli import run_cli
from tests.support.desk import Desk

OLD = """
tables: {sale: {key: id, updated_at: at}}
sources: {all: {table: sale}}
indicators: {sales: {source: all}}
"""
NEW = OLD.replace("{sales:", "{takings: {source: all, aggregate: sum, value: price}, sales:")
NEW = NEW.replace("updated_at: at", "updated_at: at, fields: {price: decimal}")


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, OLD) as desk:
        desk.collect()
        desk.define(NEW)
        desk.collect("id,at,price\n1,2024-05-01 10:00:00,5")
        desk.define(OLD)
        yield desk


def served(desk):
    with desk.reader.snapshot() as snapshot:
        return set(snapshot.definitions.indicators)


def test_collect_reads_by_the_newer_definitions_unless_it_is_told_to_revert(desk):
    file = desk.file("id,at,price\n2,2024-05-01 11:00:00,7")
    stale = run_cli("collect", file, env=desk.env)
    assert stale.code == 0 and "newer definitions" in stale.stderr and "--revert" in stale.stderr
    assert desk.values("takings", "2024-05-01") == [12]
    assert "is older than the store's" in run_cli("scores", "sales", env=desk.env).stderr

    assert "newer definitions" not in run_cli("collect", "--revert", file, env=desk.env).stderr
    assert served(desk) == {"sales"}


def test_a_load_that_an_edit_overtakes_changes_nothing(desk):
    with pytest.raises(ScorestreamError, match="changed meanwhile"):
        load_files(desk.store, desk.definitions, [], desk.clock)
    assert served(desk) == {"sales", "takings"}


@pytest.mark.parametrize(
    ("command", "says", "left"),
    [("dead-letters retry", "they stay", {"sales", "takings"}), ("recollect", "recollection goes back", {"sales"})],
)
def test_other_commands_say_which_definitions_they_take(desk, command, says, left):
    result = run_cli(*command.split(), env=desk.env)
    assert result.code == 0 and says in result.stderr
    assert served(desk) == left
