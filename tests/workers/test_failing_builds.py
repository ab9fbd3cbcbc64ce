"""A served build that raises blocks neither other sources, nor the edit or erasure that mends it."""

import pytest

from scorestream.pipeline import compact, scoring_tasks
from scorestream.pipeline.failures import BuildFailed
from scorestream.query import stored_deltas
from tests.support.cli import run_cli
from tests.support.desk import Desk

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at}}
sources: {good: {table: ticket, frequency: yearly}, bad: {table: ticket, frequency: yearly}}
breakdowns: {team: {value: team}}
indicators: {good: {source: good}, bad: {source: bad, breakdowns: [team]}}
"""
MENDED = DEFINITIONS.replace(", breakdowns: [team]", "")
TICKETS = [{"id": number, "at": "2024-05-01", "team": team} for number, team in enumerate(["a", "poison", "poison"])]


def poison(monkeypatch, module, name):
    real = getattr(module, name)

    def failing(*arguments):
        result = real(*arguments)
        if "by:team" in result.columns and "poison" in result["by:team"].to_list():
            raise OverflowError("too much")
        return result

    monkeypatch.setattr(module, name, failing)


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        yield desk


def collect_poison(desk):
    with pytest.raises(BuildFailed, match="OverflowError: too much"):
        desk.collect(TICKETS)
    assert desk.values("good", "2024-05-01") == [3]


@pytest.mark.parametrize("where", [[(scoring_tasks, "changes")], [(compact, "roll_up"), (stored_deltas, "roll_up")]])
def test_an_edit_mends_it(desk, monkeypatch, where):
    monkeypatch.setattr(stored_deltas, "_WORTH_TOTALLING", 0)
    for place in where:
        poison(monkeypatch, *place)
    collect_poison(desk)
    desk.define(MENDED)
    assert run_cli("recollect", env=desk.env).code == 0
    assert desk.values("bad", "2024-05-01") == [3]


def test_an_edit_of_another_source_is_served(desk, monkeypatch):
    poison(monkeypatch, scoring_tasks, "changes")
    collect_poison(desk)
    desk.define(DEFINITIONS.replace("{source: good}", "{source: good, where: id <> '0'}"))
    with pytest.raises(BuildFailed):
        desk.collect()
    assert desk.values("good", "2024-05-01") == [2]


def test_erasures_mend_it_one_by_one(desk, monkeypatch):
    poison(monkeypatch, scoring_tasks, "changes")
    collect_poison(desk)
    assert "OverflowError" in run_cli("clean", "--forget", "ticket", "1", env=desk.env).stderr
    assert desk.values("good", "2024-05-01") == [2]
    assert run_cli("clean", "--forget", "ticket", "2", env=desk.env).code == 0
    assert desk.values("bad", "2024-05-01") == [1]
