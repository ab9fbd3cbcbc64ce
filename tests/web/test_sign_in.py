"""Signing in by OpenID Connect, against a provider on loopback."""

import logging
from base64 import urlsafe_b64encode
from hashlib import sha256

import httpx
import pytest

from scorestream.clock import HOUR
from scorestream.errors import UsageError
from scorestream.settings import load_settings
from scorestream.web.site import Site
from tests.support.provider import CLIENT_SECRET, provider
from tests.support.web import bearer, client_of
from tests.web.desk import filled_desk

PUBLIC = "https://scores.example"  # the app is called in this process, so the name is never looked up
SESSION = "__Host-scorestream_session"


@pytest.fixture(scope="module")
def provided():
    with provider() as (settings, asked):
        yield settings | {"public_url": PUBLIC}, asked


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with filled_desk(tmp_path_factory.mktemp("sign-in")) as desk:
        yield desk


@pytest.fixture(scope="module")
def served(desk, provided):
    with client_of(desk, **provided[0]) as client:
        client.base_url = PUBLIC
        yield client


@pytest.fixture
def client(served):
    served.cookies.clear()
    return served


def begin(client, wanted="/"):
    return httpx.URL(client.get("/sign-in/provider", params={"next": wanted}).headers["location"])


def consent(address, **form):
    """The address to which the provider sends the browser back."""
    return httpx.post(address, data=form, verify=False).headers["location"]  # it is plain HTTP


def sign_in(client, name, wanted="/"):
    return client.get(consent(begin(client, wanted), sub=name))


def test_a_person_signs_in_acts_under_their_name_and_signs_out(client, desk, provided, caplog):
    caplog.set_level(logging.DEBUG, "scorestream")
    assert client.get("http://127.0.0.1/api/indicators").status_code == 401  # though the store has no token
    there = begin(client, "/indicators/new?view=words&by=team")
    back = consent(there, sub="olga")
    answer = client.get(back)
    assert answer.headers["location"] == "/indicators/new?view=words&by=team"
    (cookie,) = (line for line in answer.headers.get_list("set-cookie") if line.startswith(SESSION))
    assert {"HttpOnly", "Secure", "SameSite=lax", "Max-Age=28800"} <= set(cookie.split("; "))
    verifier = provided[1][-1]["code_verifier"]
    assert there.params["code_challenge"] == urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().strip("=")
    assert client.get(back).status_code == 403

    assert client.post("/api/dead-letters/retry", json={"table": "incident"}).status_code == 200
    assert client.post("/api/dead-letters/retry", json={"table": "incidnet"}).status_code == 400
    assert client.post("/api/dead-letters/retry", json={"tabel": "incident"}).status_code == 400
    (action,) = client.get("/api/actions").json()["rows"]
    assert list(action.values())[1:] == ["olga@example.com", "/api/dead-letters/retry", "table=incident"]

    secret = client.cookies[SESSION]
    with desk.store.read() as connection:
        stored = str(connection.exec_driver_sql("SELECT * FROM sessions").all())
    for hidden in (secret, verifier, CLIENT_SECRET, httpx.URL(back).params["code"], "choir"):
        assert hidden not in stored + caplog.text
    client.post("/sign-out")
    assert client.get("/api/indicators", headers={"cookie": f"{SESSION}={secret}"}).status_code == 401
    assert client.get("/api/indicators", headers=bearer(desk, "viewer")).status_code == 200


@pytest.mark.parametrize(("name", "scores"), [("emil", [1, 1, 2, 1]), ("both", [1, 1, 3, 1]), ("mixed", [1, 1, 3, 1])])
def test_groups_add_up_but_one_never_widens_the_role_of_another(client, name, scores):
    assert sign_in(client, name, "//other.example").headers["location"] == "/"
    assert [row["value"] for row in client.get("/api/indicators/new/scores?from=2024-05-29").json()["rows"]] == scores
    assert client.get("/api/status").status_code == 403
    page = client.get("/").text
    assert f">{name}<" in page and "Operations" not in page  # an unverified address is not their name


@pytest.mark.parametrize("name", ["guest", "loner"])
def test_nobody_gets_in_without_a_mapped_group(client, name):
    answer = sign_in(client, name)
    assert (answer.status_code, "is in no group that has access" in answer.text) == (403, True)
    assert not client.cookies


def test_an_answer_to_another_attempt_is_refused(client):
    mine, other = begin(client), begin(client)
    for back, reason in [
        (consent(mine.copy_set_param("state", "another"), sub="olga"), "began in another browser"),
        (consent(mine.copy_set_param("nonce", "another"), sub="olga"), "answer was refused"),
        (httpx.URL(consent(other, sub="olga")).copy_set_param("code", "another"), "answer was refused"),
        (f"/sign-in/callback?error=access_denied&state={begin(client).params['state']}", "did not let you in"),
    ]:
        answer = client.get(str(back))
        assert (answer.status_code, reason in answer.text) == (403, True), answer.text
    assert not client.cookies


def test_a_session_holds_at_every_server_until_it_ends(client, desk, provided, cli, monkeypatch):
    settings = provided[0] | {"oidc_groups_claim": "realm.roles", "oidc_groups": '{"ops": {"roles": ["viewer"]}}'}
    with client_of(desk, **settings) as other:
        other.base_url, other.cookies = PUBLIC, client.cookies.jar
        other.get(consent(begin(client), sub="emil"))
        assert [one.get("/api/status").status_code for one in (client, other)] == [200, 403]  # each by its own groups
    monkeypatch.setattr("scorestream.cli.commands.sessions.system_clock", desk.clock)
    assert "emil,ops," in cli("sessions", "list", "--format", "csv", env=desk.env).stdout
    assert "did you mean 'emil'" in cli("sessions", "end", "emill", env=desk.env).stderr
    assert cli("sessions", "end", "emil", env=desk.env).code == 0
    assert client.get("/api/indicators").status_code == 401

    sign_in(client, "olga")
    for hours, status in [(7, 200), (1, 401)]:
        monkeypatch.setattr(desk, "now", desk.now + hours * HOUR)
        assert client.get("/api/indicators").status_code == status


def test_a_provider_that_is_away_or_is_another_lets_nobody_in(desk, provided, closed_address):
    for issuer, status in [(f"http://{closed_address}", 503), (provided[0]["oidc_issuer"] + "/", 403)]:
        with client_of(desk, **provided[0] | {"oidc_issuer": issuer}) as client:
            answer = client.get("/sign-in/provider")
        assert (answer.status_code, "Use a token instead" in answer.text) == (status, True)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"oidc_groups": "", "public_url": ""}, "also needs SCORESTREAM_OIDC_GROUPS, SCORESTREAM_PUBLIC_URL"),
        ({"oidc_groups": '{"a": {"roles": ["root"]}}'}, "a: there is no role 'root'"),
        ({"oidc_groups": '{"a": {"roles": ["viewer"], "domain": ["emea"]}}'}, "a.domain: Extra"),
        ({"oidc_groups": "{}"}, "at least 1 item"),
        ({"oidc_groups": "ops=admin"}, "Invalid JSON"),
        ({"oidc_issuer": "http://id.example"}, "starts with https://"),
        ({"public_url": "https://example.com/scores"}, "under a path"),
    ],
)
def test_wrong_settings_are_refused_at_the_start(provided, change, complaint):
    with pytest.raises(UsageError, match=complaint):
        Site(load_settings(**provided[0] | change), lambda: 0)


def test_a_token_for_a_misspelt_domain_is_refused(desk, cli):
    refused = cli("tokens", "create", "a", "--domain", "berlin", "--domain", "apca", env=desk.env)
    assert (refused.code, refused.stdout) == (2, "")
    assert "there is no domain 'apca'; did you mean 'apac'?" in refused.stderr
    assert cli("tokens", "create", "a", "--domain", "apac", env=desk.env).code == 0
    assert cli("tokens", "create", "b", "--domain", "latam", "--new-domain", env=desk.env).code == 0
