"""Edits of a dashboard, and new changes, under a server that keeps running."""

import random

import pytest

from scorestream.pipeline.materialize.closing import close
from scorestream.query import shared_deltas
from scorestream.query.query import Query
from scorestream.query.rows import rows
from scorestream.query.scores import periods_of
from scorestream.query.variants import varied
from scorestream.storage import generations
from tests.dashboards.review import DEFINITIONS, board_of, filled, ticket, values
from tests.support.web import bearer, client_of

SHORT = DEFINITIONS.partition("    tiles:")[0] + "    tiles:\n      - {indicator: open}\n"


def test_an_edit_shows_at_once_and_begins_no_generation(tmp_path):
    with filled(tmp_path, SHORT) as desk, client_of(desk) as client:
        assert "Weekly review" in client.get("/dashboards").text
        desk.define(SHORT.replace("Weekly review", "Monday meeting"))
        assert "Monday meeting" in client.get("/dashboards/desk").text

        desk.collect()
        with desk.store.read() as connection:
            assert len(generations.every(connection)) == 1
        with client_of(desk, config=tmp_path / "absent.yaml") as without_file:
            assert "Monday meeting" in without_file.get("/dashboards/desk").text

        desk.define(SHORT.replace("indicators:", "indicators:\n  more: {source: new}") + "      - {indicator: more}\n")
        page = client.get("/dashboards/desk").text
        assert "The store does not have &#39;more&#39; yet" in page and "Off target" in page

        desk.config.write_text(SHORT + "      - {indicator: mroe}\n")
        page = client.get("/dashboards/desk").text
        assert "unknown indicator &#39;mroe&#39;" in page and "Off target" in page
        assert "mroe" not in client.get("/dashboards/desk", headers=bearer(desk, "viewer")).text


def test_a_closed_week_keeps_its_scores(tmp_path):
    with filled(tmp_path, SHORT) as desk:
        close(desk.reader, "2026-03-08", "ann")
        desk.collect([ticket("late", "2026-03-04T09:00", "Desk", 2, "ann")])
        with desk.reader.snapshot() as snapshot:
            board = board_of(desk, snapshot, "group=Desk", "priority=Low")
            assert values(board, "Open") == {"Open": [0, 1, 3]}
            assert board.reasons == ["Open: scores up to 2026-03-08 are closed, and do not follow later changes"]


@pytest.mark.parametrize("most_changed", [0, 100])
def test_shared_deltas_follow_late_changes(tmp_path, monkeypatch, most_changed):
    """They must give what a pass over the versions gives for each query alone."""
    monkeypatch.setattr(shared_deltas, "_MOST_CHANGED", most_changed)
    chance = random.Random(most_changed)

    def change():
        day = f"2026-03-{chance.randint(1, 16):02}"
        more = {"at": f"{day}T10:{chance.randint(10, 59)}", "resolved": chance.choice([None, day, "unreadable"])}
        choices = (["Desk", "New team", None], [1, 2], ["ann", "eve"], ["acme", "zenith"])
        return ticket(str(chance.randint(1, 12)), "2026-03-01", *map(chance.choice, choices), **more)

    def read(shares):
        with desk.reader.snapshot() as served:
            served.shares_deltas = shares
            found = []
            for name, by, domain in (("open", ("group", "priority"), None), ("callers", ("group",), ("acme",))):
                snapshot = varied(served, name, "weekly")
                now = periods_of(snapshot.definitions, name).holding(desk.now)
                found += rows(snapshot, Query(name, range(now - 2, now + 1), by, domain=domain))
            return found

    with filled(tmp_path, SHORT) as desk:
        seen = [read(True)]
        for _ in range(2):
            desk.collect([change() for _ in range(6)])
            found = read(True)
            assert found == read(False) and found not in seen
            seen.append(found)
