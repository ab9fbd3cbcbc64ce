"""Who gets in. The routes are taken from the app, so a new one is tried too."""

import re

import pytest

from tests.support.desk import Desk
from tests.support.web import bearer, client_of, token
from tests.web.desk import DEFINITIONS, SECRET, filled_desk

PUBLIC = {
    "/healthz",
    "/readyz",
    "/sign-in",
    "/sign-in/provider",
    "/sign-in/callback",
    "/sign-out",
    "/static/plotly.min.js",
}
FOR_ADMINS = ("/operations", "/api/status", "/api/jobs", "/api/dead-letters", "/api/actions", "/api/definitions")
PAGE = {"accept": "text/html"}
PERIOD = {"period": "2024-05-31", "from": "2024-05-28", "to": "2024-06-01"}


@pytest.fixture(scope="module")
def locked(locked_desk):
    token(locked_desk, "viewer")
    with client_of(locked_desk) as client:
        yield client


def calls(client, indicator="new"):
    for route, rule in client.app.state.rules:
        path = re.sub(r"\{(indicator|name)(:path)?\}", indicator, route.path)
        for method in route.methods:
            yield method, re.sub(r"\{.*?\}", "1", path), rule


def test_only_probes_and_signing_in_are_public(locked):
    assert {path for _, path, rule in calls(locked) if rule is None} == PUBLIC
    for method, path, rule in calls(locked):
        if rule:
            for headers in ({}, {"Authorization": "Bearer sst_guess"}):
                assert locked.request(method, path, headers=headers).status_code == 401, path


@pytest.mark.parametrize("role", ["viewer", "admin", "kafka_admin"])
def test_every_route_with_each_role(locked, locked_desk, role):
    headers = bearer(locked_desk, role)
    for method, path, rule in calls(locked):
        if rule is None:
            continue
        assert (rule.role == "kafka_admin") == bool(re.search("producers|consumers", path)), path
        assert rule.role == "admin" or (method == "GET" and not path.startswith(FOR_ADMINS)), path
        # An admin's POST has a body that is refused, so that nothing changes.
        answer = locked.request(method, path, params=PERIOD, headers=headers, json=None if method == "GET" else [])
        allowed = role == rule.role or (role, rule.role) == ("admin", "viewer")
        assert answer.status_code in ((200, 400, 404, 409) if allowed else (403,)), (path, answer.text)


QUESTIONS = [
    {"by": "team", "sysparm_breakdown": "team", "compare": "2024-05-30"},
    {"by": "priority", "view": "matrix", "sysparm_breakdown": "priority"},
    {"element": "team=t3", "sysparm_uuid": "new:team:t3", "view": "records"},
    {"element": "team=zzsecre team", "view": "words", "table": "incident"},
    {"view": "records", "format": "csv"},
    {"view": "words", "domain": "berlin"},
    {"view": "comparison"},
    {"format": "html", "element": "team=t3"},
]


def test_no_route_shows_a_foreign_domain(locked, locked_desk):
    limited = bearer(locked_desk, "admin", "kafka_admin", domains=["emea"])
    unlimited = bearer(locked_desk, "admin", "kafka_admin")
    telling = set()
    for method, path, rule in calls(locked):
        if rule and not rule.by_domain:
            assert locked.request(method, path, headers=limited).status_code == 403, path
        elif rule and method == "GET":
            for question in QUESTIONS:
                answer = locked.get(path, params=PERIOD | question, headers=limited)
                assert answer.status_code < 500 and SECRET not in answer.text, (path, question)
                if path not in telling and SECRET in locked.get(path, params=PERIOD | question, headers=unlimited).text:
                    telling.add(path)
    # The same questions do show it to a token without a limit.
    assert telling >= {f"/api/indicators/new/{part}" for part in ("scores", "records", "why", "words")}
    assert telling >= {"/indicators/new", "/dashboards/new", "/producers", "/api/producers", "/api/now/pa/scorecards"}


def test_asking_for_a_foreign_domain_is_refused(locked, locked_desk):
    headers = bearer(locked_desk, "admin", "kafka_admin", domains=["emea"])
    taking = [
        path
        for (route, _) in locked.app.state.rules
        for path in [re.sub(r"\{.*?\}", "new", route.path)]
        if {"domain", "chosen"} & set(route.endpoint.__annotations__)
    ]
    assert len(taking) >= 9
    for path in taking:
        assert locked.get(path, params=PERIOD | {"domain": "apac"}, headers=headers).status_code == 403, path
    assert locked.get("/api/now/pa/scorecards?sysparm_uuid=new;apac", headers=headers).status_code == 403


def test_a_limited_token_reads_its_domains_and_those_below(locked, locked_desk):
    def values(indicator, *domains):
        headers = bearer(locked_desk, "viewer", domains=domains)
        answer = locked.get(f"/api/indicators/{indicator}/scores?from=2024-05-29", headers=headers)
        return [row["value"] for row in answer.json()["rows"]] if answer.is_success else answer.status_code

    assert values("new") == [1, 1, 3, 1]
    assert values("new", "emea") == [1, 1, 2, 1]
    assert values("new", "berlin", "apac") == [0, 1, 1, 0]
    assert values("teams", "emea") == 403  # its table has no domains
    listed = locked.get("/api/indicators", headers=bearer(locked_desk, "viewer", domains=["emea"])).json()["rows"]
    assert "teams" not in [row["name"] for row in listed]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_life_of_a_token(tmp_path, cli, request, database):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    with Desk(tmp_path, DEFINITIONS, url) as desk, client_of(desk) as client:
        desk.collect()
        assert client.get("/api/indicators").status_code == 200

        made = cli("tokens", "create", "grafana", "--domain", "emea", env=desk.env)
        secret = made.stdout.strip()
        assert "first token" in made.stderr
        assert client.get("/api/indicators").status_code == 401
        assert client.get("/api/indicators", headers={"Authorization": f"Bearer {secret}"}).status_code == 200
        assert client.get("/api/indicators", auth=("anyone", secret)).status_code == 200
        assert "grafana,viewer,emea," in cli("tokens", "list", "--format", "csv", env=desk.env).stdout
        with desk.store.read() as connection:
            assert secret[4:] not in str(connection.exec_driver_sql("SELECT * FROM tokens").all())
        assert cli("tokens", "create", "grafana", env=desk.env).code == 2
        assert "no role 'root'" in cli("tokens", "create", "other", "--role", "root", env=desk.env).stderr

        assert cli("tokens", "revoke", "grafana", env=desk.env).code == 0
        assert client.get("/api/indicators", auth=("anyone", secret)).status_code == 401
        assert client.get("/api/indicators").status_code == 401  # revoking the last one opens nothing
        assert cli("tokens", "revoke", "grafana", env=desk.env).code == 2


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8420"}, 200),
        ({"host": "[::1]:8420"}, 200),
        ({"host": "scores.example"}, 400),
        ({"host": "localhost.example"}, 400),
        ({"host": "scores.example@localhost"}, 400),
        ({"host": "[oops"}, 400),
        ({"origin": "http://127.0.0.1"}, 200),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"x-forwarded-for": "192.0.2.1"}, 401),
        ({"content-length": "2000000"}, 413),
    ],
)
def test_host_and_origin(client, headers, status):
    answer = client.get("/api/indicators", headers=headers)
    assert answer.status_code == status
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "unsafe" not in answer.headers["content-security-policy"]


def test_an_outside_address_or_name_needs_a_token(tmp_path, cli):
    """The app is called in this process: nothing listens on the outside address."""
    with filled_desk(tmp_path) as desk:
        with client_of(desk, http="0.0.0.0:8420") as outside, client_of(desk, http_hosts="scores.example") as proxied:
            assert outside.get("/api/indicators").status_code == 401
            assert outside.get("/readyz", headers={"host": "pod.example"}).status_code == 200
            assert proxied.get("/api/indicators", headers={"host": "scores.example"}).status_code == 401
            assert proxied.get("/metrics", headers={"host": "foreign.example"}).status_code == 401
            refused = cli("serve", "--http", "0.0.0.0:0", env=desk.env)
            assert (refused.code, "needs a token" in refused.stderr) == (2, True)

            headers = bearer(desk, "viewer") | {"host": "scores.example"}
            assert outside.get("/api/indicators", headers=headers).status_code == 200
            assert proxied.get("/api/indicators", headers=headers).status_code == 200
        with client_of(desk, http="0.0.0.0:8420", http_hosts="other.example") as listed:
            assert listed.get("/api/indicators", headers=headers).status_code == 400
            for pod in ("192.0.2.7:8420", "[2001:db8::7]:8420", "worker-0.example:8420"):
                assert listed.get("/metrics", headers=headers | {"host": pod}).status_code == 200


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/indicators/new?view=words", None), ("//other.example", "/"), ("/\\other.example", "/"), ("https://x", "/")],
)
def test_signing_in_leads_only_to_our_own_pages(locked, locked_desk, wanted, reached):
    answer = locked.post("/sign-in", params={"next": wanted}, data={"token": token(locked_desk, "viewer")})
    locked.cookies.clear()
    assert answer.headers["location"] == (reached or wanted)
    assert "HttpOnly" in answer.headers["set-cookie"]
