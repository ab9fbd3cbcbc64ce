"""One limit holds on every route, and large answers take turns."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from scorestream.query import query
from scorestream.web import large_answers, listing
from scorestream.web.routes import scores, servicenow
from scorestream.web.server import serving
from tests.support.waiting import wait_for
from tests.support.web import settings_of

SCORES = "/api/indicators/open/scores?from=2024-05-25&to=2024-06-01&by=team"
CARDS = "/api/now/pa/scorecards?sysparm_uuid=open&sysparm_breakdown=team&sysparm_include_scores=true"


def test_the_scorecards_of_a_page_share_the_limit(client, monkeypatch):
    monkeypatch.setattr(query, "MAX_ROWS", 200)
    asked = f"{CARDS}&sysparm_from=2024-01-01&sysparm_to=2099-01-01"
    assert len(client.get(f"{asked}&sysparm_per_page=1").json()["result"][0]["scores"]) == 152
    short = client.get(f"{asked}&sysparm_limit=2&sysparm_step=3").json()["result"]
    assert len(short) > 1 and [score["start_at"] for score in short[0]["scores"]] == ["2024-05-31", "2024-05-28"]
    monkeypatch.setattr(servicenow, "_scores", None)  # it is refused before any are made
    refused = client.get(asked)
    assert refused.status_code == 400 and "more than 200 rows" in refused.json()["error"]


@pytest.mark.parametrize(
    "address", [SCORES, "/api/targets?from=2024-01-01", "/api/indicators?format=csv", "/indicators/open"]
)
def test_every_route_has_the_limit(client, monkeypatch, address):
    assert client.get(address).status_code == 200
    monkeypatch.setattr(query, "MAX_ROWS", 5)
    refused = client.get(address)
    assert refused.status_code == 400 and "more than 5 rows" in refused.text


@pytest.mark.parametrize("address", [SCORES, f"{SCORES}&format=csv", f"{SCORES}&offset=2&limit=5", CARDS, "/"])
def test_an_answer_is_the_same_in_turn_and_in_parts(client, monkeypatch, address):
    whole = client.get(address)
    monkeypatch.setattr(query, "SMALL", 1)
    monkeypatch.setattr(scores, "_ROWS_AT_ONCE", 2)
    monkeypatch.setattr(listing, "_ROWS_A_PART", 3)
    monkeypatch.setattr(large_answers, "_IN_MEMORY", 16)
    streamed = client.get(address)
    assert (streamed.status_code, streamed.text, streamed.headers) == (200, whole.text, whole.headers)


def test_large_answers_wait_their_turn_while_others_are_answered(open_desk, monkeypatch):
    making, go_on = [], threading.Event()

    def held_up(*arguments, rows=scores.rows):
        making.append(None)
        go_on.wait(60)
        return rows(*arguments)

    monkeypatch.setattr(query, "SMALL", 7)
    monkeypatch.setattr(large_answers, "MOST_WAITING", 3)
    monkeypatch.setattr(scores, "rows", held_up)
    with (
        serving(settings_of(open_desk), open_desk.clock, awaits_worker=False) as site,
        httpx.Client(base_url=site.address, timeout=60) as client,
        ThreadPoolExecutor(6) as threads,
    ):
        answers = [threads.submit(client.get, f"{SCORES}&format=csv") for _ in range(6)]
        try:
            wait_for(lambda: len(making) == 2 and any(answer.done() for answer in answers))
            others = [client.get(path).status_code for path in ("/healthz", "/metrics", "/api/indicators")]
            assert (others, len(making)) == ([200] * 3, 2)
        finally:
            go_on.set()
        assert sorted(answer.result().status_code for answer in answers) == [200] * 5 + [503]
