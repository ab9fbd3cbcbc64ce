"""The command, the API and the page."""

import json

from scorestream.features.controls.queues import work_through
from tests.controls.office import CRITICAL, definitions
from tests.support.web import bearer, client_of

TEMPLATES = {"critical": CRITICAL, "review": {"type": "manual"}}


def test_the_command_works_with_no_broker(office, cli):
    desk = office(TEMPLATES)

    def controls(*words):
        code, out, err = cli("controls", *words, env=desk.env)
        assert code == 0, err
        return json.loads(out)

    def rows(*words):
        return controls(*words, "--format", "json")

    (run,) = rows("run", "--seed", "s")
    assert (run["pass"], run["fail"], run["tasks"], run["batches_left"]) == (2, 1, 3, 0)
    assert [row["item"] for row in rows("results", "--outcome", "fail")] == ["teams/a"]
    assert controls("evidence", "teams/a", "critical", "--verify")["records"][0]["id"] == "1"
    (task,) = rows("tasks", "--owner", "cy@example.com")
    assert rows("complete", str(task["id"]), "--outcome", "fail", "--by", "cy")[0]["outcome"] == "fail"
    assert [row["item"] for row in rows("issues")] == ["teams/c", "teams/a"]
    assert rows("close", "2", "--by", "cy")[0]["state"] == "closed"
    assert [row["item"] for row in rows("list", "--status", "non-compliant")] == ["teams/a", "teams/c"]
    code, _, err = cli("controls", "run", "--template", "critcal", env=desk.env)
    assert (code, "did you mean 'critical'" in err) == (2, True)
    desk.define(definitions({"critical": CRITICAL}))
    assert "uses the store's controls" in cli("controls", "run", env=desk.env)[2]


def test_viewers_read_and_admins_act(office):
    desk = office(TEMPLATES)
    viewer, admin, limited = bearer(desk, "viewer"), bearer(desk, "admin"), bearer(desk, "admin", domains=["emea"])
    evidence = "/api/controls/evidence?item=teams/a&template=critical"
    with client_of(desk) as client:
        for path, body in [
            ("/api/controls/runs", {}),
            ("/api/controls/tasks/2/complete", {"outcome": "fail"}),
            ("/api/controls/issues/1/close", {}),
        ]:
            assert [client.post(path, json=body, headers=who).status_code for who in (viewer, limited)] == [403, 403]
            answer = client.post(path, json=body, headers=admin)
            assert answer.is_success, answer.text
            work_through(desk.reader, answer.json().get("run", 0))
        assert client.get(evidence, headers=limited).status_code == 403
        assert client.get(evidence, headers=viewer).json()["population"] == 1
        issues = client.get("/api/controls/issues?state=open", headers=viewer).json()["rows"]
        assert [issue["item"] for issue in issues] == ["teams/b"]
        results = client.get("/api/controls/results?limit=1", headers=viewer).json()
        assert (len(results["rows"]), results["total"]) == (1, 4)


def test_the_page_shows_text_as_text_and_buttons_to_admins(office):
    desk = office(TEMPLATES)
    desk.collect([{"id": "<i>&", "at": "2024-02-01", "name": "<script>x</script>"}], "team")
    desk.run()
    with client_of(desk) as client:
        page = client.get("/controls", headers=bearer(desk, "admin")).text
        one = client.get("/controls?item=teams/a", headers=bearer(desk, "viewer")).text
        viewer = bearer(desk, "viewer")
        found = client.get("/api/controls?contains=SCRIPT>x teams/", headers=viewer).json()["rows"]
        assert [row["item"] for row in found] == ["teams/<i>&"]
        assert "No control or risk matches" in client.get("/controls?contains=%25", headers=viewer).text
    assert "&lt;script&gt;x" in page and "<i>" not in page
    assert "Non-compliant" in page and "/api/controls/tasks/1/complete" in page
    assert "/controls/evidence?" in one and "data-post" not in one
