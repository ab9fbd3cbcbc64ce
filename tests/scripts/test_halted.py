"""A source that a script holds up says so."""

import pytest

from scorestream.query.scripts import ScriptHalted
from scorestream.runtime.operations.status import status
from tests.support.cli import run_cli
from tests.support.desk import Desk
from tests.support.web import bearer, client_of

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at}}
scripts: {f: {function: "rules.py:f", fields: [id], returns: integer}}
sources: {all: {table: ticket, frequency: yearly}}
indicators: {total: {source: all, aggregate: sum, value: script('f')}}
"""
WORKING = "def f(record): return 1"
TICKETS = [{"id": 1, "at": "2024-05-01"}]


def warnings(desk):
    with desk.reader.snapshot() as snapshot:
        return status(snapshot).warnings


def test_the_reason_is_shown_until_the_source_is_scored(tmp_path):
    (tmp_path / "rules.py").write_text(f"import helper\n{WORKING}")
    with Desk(tmp_path, DEFINITIONS) as desk, client_of(desk) as client:
        with pytest.raises(ScriptHalted):
            desk.collect(TICKETS)
        [warning] = warnings(desk)
        assert warning.startswith("source 'all' is not being scored: cannot load rules.py:f")
        assert warning in run_cli("scores", "total", env=desk.env).stderr
        admin, viewer = (
            client.get("/indicators/total", headers=bearer(desk, role)).text for role in ("admin", "viewer")
        )
        assert "cannot load" in admin and "cannot load" not in viewer and "is not being scored" in viewer

        (tmp_path / "helper.py").touch()
        desk.collect()
        assert (warnings(desk), desk.values("total", "2024-05-01")) == ([], [1])


def test_recollect_ends_with_the_reason_and_goes_on_later(tmp_path):
    (tmp_path / "rules.py").write_text(WORKING)
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect(TICKETS)
        (tmp_path / "rules.py").write_text("import helper\ndef f(record): return 2")
        code, _, stderr = run_cli("recollect", env=desk.env)
        assert code == 1 and "the recollection cannot go on: cannot load rules.py:f" in stderr
        assert [text[:35] for text in warnings(desk)] == ["the recollection waits: cannot load"]
        (tmp_path / "helper.py").touch()
        assert run_cli("recollect", env=desk.env).code == 0
        assert desk.values("total", "2024-05-01") == [2]
