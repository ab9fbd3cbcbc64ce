"""The cleaner's routes and page, and its part in the demo."""

import json

import pytest

from scorestream.features.cleaner import foreground
from scorestream.local.demo.tour import cleaner_section
from tests.support.desk import Desk
from tests.support.web import bearer, client_of


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
def test_admins_act_and_viewers_look(shop):
    desk = shop.desk
    shop.orders(15)
    shop.rule()
    desk.collect([{"id": "a"}])
    viewer, admin = bearer(desk, "viewer"), bearer(desk, "admin")
    with client_of(desk) as client:

        def post(path, headers=admin, **body):
            return client.post(f"/api/cleaner/{path}", json=body, headers=headers)

        def rows(path):
            return client.get(f"/api/cleaner/{path}", headers=viewer).json()["rows"]

        assert {post(path, viewer).status_code for path in ("runs", "dry-run", "switch", "forget")} == {403}
        assert post("dry-run").json() == {"would_delete": {"old": 4}}
        post("switch", rule="old", active=False)
        assert (rows("rules")[0]["active"], post("runs", rule="old").status_code) == (False, 400)
        post("switch", rule="old", active=True)
        assert post("runs").json() == post("runs", rule="old").json() == {"runs": [1]}
        shop.clean()
        assert [(run["state"], run["deleted"]) for run in rows("runs")] == [("complete", 0), ("complete", 4)]
        assert [chunk["deleted"] for chunk in rows("runs/1/chunks")] == [4]
        assert post("forget", table="ticket", key=["a"]).json() == {"versions": 1, "dead_letters": 0}

        assert 'cleaner_deleted_rows_total{rule="old"} 4' in client.get("/metrics", headers=admin).text

        page = client.get("/cleaner?run=1", headers=viewer).text
        assert "Run 1, of" in page
        assert "erasure is under way" in page
        assert "Run now" not in page
        assert "Run now" in client.get("/cleaner", headers=admin).text


def test_the_demos_rules_have_something_to_delete(tmp_path):
    with Desk(tmp_path, "tables: {t: {key: id}}") as desk:
        desk.define(json.dumps({"tables": {"t": {"key": "id"}}, "cleaner": cleaner_section(tmp_path, desk.now)}))
        mail, logs = foreground.clean(desk.store, desk.definitions, desk.clock)
    assert (mail.state, logs.state) == ("complete", "complete")
    assert mail.chunks > 10
    assert mail.deleted > 40_000
