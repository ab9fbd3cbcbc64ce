"""The indicator page without a browser: every kind of indicator in every view, and wrong addresses."""

import pytest

from scorestream.web.charts import sparkline
from scorestream.web.views import VIEWS
from tests.support.desk import Desk
from tests.support.web import client_of

PAGE = {"accept": "text/html"}


@pytest.mark.parametrize("indicator", ["new", "share", "capped", "teams", "survey"])
def test_every_view(client, indicator):
    for view in VIEWS:
        for more in ("", "&series=By month SUM", "&period=1970-01-01&page=9"):
            assert client.get(f"/indicators/{indicator}?view={view}{more}").status_code == 200, (view, more)


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/indicators/opn", 400, "did you mean"),
        ("/indicators/new?from=1980", 200, "up to 5,000 periods"),
        ("/indicators/new?element=team", 400, "BREAKDOWN=VALUE"),
        ("/indicators/new?by=<script>", 200, "has no breakdown &#39;&lt;script&gt;&#39;"),
        ("/indicators/new?view=matrix&by=team&across=team", 200, 'class="matrix"'),
        ("/indicators/new?view=comparison&compare=never", 200, "Cannot read"),
        ("/indicators/new?period=2099-12-31", 200, "2099-12-31 is in the future"),
        ("/indicators/new?view=comparison&compare=2099-12-31", 200, "2099-12-31 is in the future"),
        ("/indicators/new?timezone=Mars&series=By hour", 200, "Unknown series"),
        ("/indicators/new?seen=never", 200, "Cannot read"),
        ("/indicators/new?seen=1900-01-01", 200, "31 May 2024"),
        ("/?to=2099-01-01&frequency=weekly", 200, "2099-01-01 is in the future"),
        ("/?find=nothing", 200, "No indicator matches"),
        ("/nowhere", 404, "No such page"),
    ],
)
def test_an_odd_address_is_explained(client, address, status, words):
    answer = client.get(address, headers=PAGE)
    assert (answer.status_code, words in answer.text) == (status, True)


@pytest.mark.parametrize(
    ("source", "title", "start", "end"),
    [
        ("frequency: hourly", "1 Jun 2024, 13:00", "2024-06-01T13:00+02:00", "2024-06-01T13:00+02:00"),
        ("frequency: shift, shifts: plant", "1 Jun 2024, early", "2024-06-01 early", "2024-06-01 early"),
        ("frequency: weekly", "Week of 20 May 2024", "2024-05-20", "2024-05-26"),
        ("frequency: quarterly", "Q1 2024", "2024-01-01", "2024-03-31"),
    ],
)
def test_other_frequencies(tmp_path, source, title, start, end):
    definitions = f"""
        timezone: Europe/Berlin
        shifts: {{plant: {{early: "06:00", late: "14:00"}}}}
        tables: {{unit: {{key: id, updated_at: at}}}}
        sources: {{units: {{table: unit, {source}}}}}
        indicators: {{"units / day": {{source: units}}}}
    """
    with Desk(tmp_path, definitions, now="2024-06-01T12:30") as desk, client_of(desk) as client:
        desk.collect([{"id": "a", "at": "2023-01-01"}, {"id": "b", "at": "2024-06-01T12:10"}])
        assert 'href="/indicators/units%20%2F%20day"' in client.get("/").text
        assert f"<h2>{title}</h2>" in client.get("/indicators/units%20%2F%20day").text
        (card,) = client.get("/api/now/pa/scorecards?sysparm_include_scores=true").json()["result"]
        assert card["scores"][0] | {"start_at": start, "end_at": end, "value": 1} == card["scores"][0]


def test_a_percentage_changes_by_points(client):
    assert "</span> 25.0 pts<" in client.get("/?find=share&compare=previous").text


def test_a_sparkline_breaks_where_there_is_no_value():
    assert sparkline([0, 2, None, 1, None]) == "M0.0,24.0 25.0,0.0h0M75.0,12.0h0"
