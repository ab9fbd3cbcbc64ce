"""What an admin reads and does."""

import pytest

from scorestream.pipeline.rebuild.adoption import adopt
from tests.support.desk import instant
from tests.support.web import bearer, client_of
from tests.web.desk import DEFINITIONS, SECRET, filled_desk, incident


@pytest.fixture
def desk(tmp_path):
    with filled_desk(tmp_path) as desk:
        yield desk


@pytest.fixture
def admin(desk, closed_address):
    with client_of(desk, brokers=closed_address) as client:
        client.headers.update(bearer(desk, "admin"))
        yield client


def test_status_jobs_and_dead_letters(client):
    table = client.get("/api/status").json()["tables"][0]
    assert table | {"name": "incident", "versions": 7, "dead_letters": 1, "read_until": "2024-06-01T12:00:00Z"} == table

    jobs = client.get("/api/jobs?kind=collection&limit=1").json()
    assert (jobs["total"], jobs["rows"][0]["errors"]) == (2, 1)
    assert client.get(f"/api/jobs/{jobs['rows'][0]['id']}").json()["rows"]

    (letter,) = client.get("/api/dead-letters").json()["rows"]
    assert f"{SECRET} o'clock" in client.get(f"/api/dead-letters/{letter['id']}").json()["value"]
    assert ",1,2024-06-01T12:00:00Z," in client.get("/api/dead-letters/groups?format=csv").text


def test_entering_retrying_and_resuming(admin):
    path = "/api/indicators/survey/scores"
    assert admin.post(path, json=[{"period": "2024-05-20", "value": 4.5}]).json() == {"entered": 1}
    assert admin.post(path, json=[{"period": "2024-05-21", "value": 1}, {"period": "soon", "value": 1}]).is_client_error
    (card,) = admin.get("/api/scorecards?contains=survey").json()["rows"]
    assert (card["period"], card["value"]) == ("2024-05-20", 4.5)

    assert admin.post("/api/dead-letters/retry", json={}).json()["left"] == 1
    assert "not stopped" in admin.post("/api/resume", json={"table": "incident"}).json()["error"]


def test_a_recollection_is_begun_and_cancelled_and_undoes_no_edit(admin, desk):
    assert admin.post("/api/recollection", json={"tabel": "team"}).status_code == 400
    job = admin.post("/api/recollection", json={"table": "team"}).json()["job"]
    assert admin.get("/api/status").json()["rebuild"]["job"] == job
    assert "Cancel it" in admin.get("/operations").text
    assert admin.post("/api/recollection/cancel", json={}).is_success
    assert admin.get("/api/status").json()["rebuild"] is None

    desk.define(DEFINITIONS.replace("teams: {table: team}", "teams: {table: team, where: name <> 'Network'}"))
    adopt(desk.store, desk.definitions, desk.clock, replay=None)
    admin.post("/api/recollection", json={"table": "incident"})
    with desk.reader.snapshot(building=True) as snapshot:
        assert snapshot.definitions == desk.definitions


def test_the_audit_and_scores_as_reported_keep_to_a_domain(admin, desk):
    desk.now = instant("2024-06-01T13:00")
    desk.collect([incident(name, "2024-05-30T10:00", name, "t1", name) for name in ("emea", "apac")])

    def changes(**request):
        rows = admin.get("/api/indicators/new/audit", **request).json()["rows"]
        return [(row["period"], row["before"], row["after"]) for row in rows]

    limited = bearer(desk, "viewer", domains=["emea"])
    assert changes() == [("2024-05-30", 1, 3)]
    assert changes(headers=limited) == [("2024-05-30", 1, 2)]
    assert "apac" in admin.get("/api/indicators/new/audit?by=priority").text
    assert "apac" not in admin.get("/api/indicators/new/audit?by=priority", headers=limited).text
    then = admin.get("/api/indicators/new/scores?from=2024-05-30&as_reported=2024-06-01T12:30", headers=limited)
    assert [row["value"] for row in then.json()["rows"]] == [1, 2, None]


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        ({}, "the request needs a JSON body"),
        ({"content": "{}", "headers": {"content-type": "application/x-www-form-urlencoded"}}, "the request needs"),
        ({"content": "{", "headers": {"content-type": "application/json"}}, "the body is not valid JSON"),
        ({"json": []}, "the body: Input should be"),
        ({"json": {"tabel": 1}}, "tabel: Extra inputs"),
    ],
)
def test_a_wrong_body_is_told_what_is_needed(admin, sent, said):
    answer = admin.post("/api/recollection/cancel", **sent)
    assert answer.status_code == 400 and answer.json()["error"].startswith(said)
