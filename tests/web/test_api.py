import csv
import io

import pytest

from tests.web.desk import MARKUP, SECRET

SCORES = "/api/indicators/new/scores?from=2024-05-29"


def table(text):
    return list(csv.reader(io.StringIO(text)))


def test_scores(client):
    rows = client.get(f"{SCORES}&by=team").json()["rows"]
    assert [(row["period"], row["labels"]["team"], row["value"]) for row in rows if row["period"] >= "2024-05-31"] == [
        ("2024-05-31", "Network", 1),
        ("2024-05-31", f"{SECRET} team", 1),
        ("2024-05-31", "Unmatched", 1),
        ("2024-06-01", "Network", 1),
    ]
    assert rows[-1] | {"status": "live", "start": "2024-06-01T00:00:00Z", "elements": {"team": "t1"}} == rows[-1]


def test_a_dashboards_time_range(client):
    asked = {"from": "2024-05-30T07:15:00.123Z", "to": "2024-05-31T07:15:00.000Z"}
    assert [row["value"] for row in client.get("/api/indicators/open/scores", params=asked).json()["rows"]] == [2, 4]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        (f"{SCORES}&by=team", "scores new --from 2024-05-29 --by team"),
        (
            f"{SCORES}&series=7d running SUM&element=team=Network",
            "scores new --from 2024-05-29 --series 7d-running-sum --element team=Network",
        ),
        ("/api/indicators/share/records?period=2024-05-31", "records share --period 2024-05-31"),
        (
            "/api/indicators/open/records?period=2024-05-31&compare=2024-05-30",
            "records open --period 2024-05-31 --compare 2024-05-30",
        ),
        ("/api/indicators/open/why?period=2024-05-31", "why open --period 2024-05-31"),
        ("/api/indicators/new/words?period=2024-05-31&by=team", "words new --period 2024-05-31 --by team"),
        ("/api/producers/statistics?domain=emea", "producers statistics --domain emea"),
    ],
)
def test_csv_is_what_the_command_prints(client, open_desk, cli, path, words):
    if words.startswith("scores"):  # the command has the real clock, by which today has ended
        path, words = f"{path}&to=2024-05-31", f"{words} --to 2024-05-31"
    printed = table(cli(*words.split(), "--format", "csv", env=open_desk.env).stdout)
    assert len(printed) > 1
    assert table(client.get(f"{path}&format=csv").text) == printed


@pytest.mark.parametrize(
    "path",
    [
        f"{SCORES}&by=team",
        "/api/indicators/share/records?period=2024-05-31",
        "/api/indicators/open/records?period=2024-05-31&compare=2024-05-30",
        "/api/scorecards?contains=",
    ],
)
def test_pages_add_up_to_the_whole(client, path):
    whole, rows, address = client.get(path).json(), [], f"{path}&limit=2"
    while address:
        page = client.get(address).json()
        assert len(page["rows"]) <= 2 and page["total"] == len(whole["rows"]) > 2
        rows, address = rows + page["rows"], page["next"]
    assert rows == whole["rows"]
    assert client.get(f"{path}&offset=99").json()["rows"] == []


def test_record_text_cannot_run_in_a_spreadsheet(client):
    path = "/api/indicators/new/records?period=2024-05-31&field=text"
    assert [row["text"] for row in client.get(path).json()["rows"]] == ["=cmd|printer", MARKUP, SECRET]
    assert table(client.get(f"{path}&format=csv").text)[1][1] == "'=cmd|printer"


def test_a_scorecard_keeps_the_live_period_apart(client):
    cards = {row["indicator"]: row for row in client.get("/api/scorecards").json()["rows"]}
    wanted = {"period": "2024-05-31", "value": 3, "change": 2, "change_fraction": 2, "trend": "worse", "live_value": 1}
    wanted |= {"target": 2, "gap": -1}
    assert cards["new"] | wanted == cards["new"]
    assert (cards["capped"]["value"], cards["capped"]["status"]) == (None, "withheld")


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/api/indicators/opn/scores", "'open'"),
        (f"{SCORES}&to=soon", "cannot read 'soon'"),
        (f"{SCORES}&limit=0", "limit"),
        (f"{SCORES}&element=team=%00", "NUL"),
        ("/api/indicators/capped/records?period=2024-05-31", "withheld"),
        ("/api/indicators/open/words", "no text index"),
        ("/api/now/pa/scorecards?sysparm_tags=x", "sysparm_tags"),
    ],
)
def test_a_wrong_question_is_told_why(client, path, words):
    answer = client.get(path)
    assert (answer.status_code, words in answer.json()["error"]) == (400, True)


def servicenow(client, **asked):
    answer = client.get(
        "/api/now/pa/scorecards", params={f"sysparm_{name.strip('_')}": word for name, word in asked.items()}
    )
    return answer.json()["result"]


def test_servicenows_scorecard(client):
    (card,) = servicenow(
        client,
        uuid="open",
        include_scores=True,
        from_="2024-05-29",
        include_realtime=True,
        include_trendline_scores=True,
    )
    wanted = {"uuid": "open", "name": "Open incidents", "value": 4, "change": 2, "changeperc": 1.0, "frequency": 10}
    wanted |= {"changeperc_formatted": "100.0%", "gap": None, "gap_formatted": "", "realtime_value": 5}
    assert card | wanted == card
    assert [(score["start_at"], score["end_at"], score["value"]) for score in card["scores"]] == [
        (day, day, value) for day, value in (("2024-05-31", 4), ("2024-05-30", 2), ("2024-05-29", 1))
    ]
    assert [score["value"] for score in card["trendline_scores"]] == pytest.approx([23 / 6, 14 / 6, 5 / 6])
    (card,) = servicenow(
        client, uuid="open", include_scores=True, step=2, limit=2, display_value="false", exclude_reference_link=True
    )
    assert ([score["value"] for score in card["scores"]], card["indicator"]) == ([4, 1], "open")


def test_servicenows_breakdowns_lead_back_to_themselves(client):
    cards = servicenow(client, uuid="open", breakdown="team")
    assert [(card["element"]["display_value"], card["value"], card["change"], card["changeperc"]) for card in cards][
        ::3
    ] == [
        ("Network", 2, 1, 1.0),
        ("=Desk", 0, -1, -1.0),
    ]
    for card in cards + servicenow(client, uuid="open:team:unmatched;emea", breakdown="priority"):
        assert servicenow(client, uuid=card["uuid"]) == [card]


def test_servicenows_several_elements_or_domains_are_scored_together(client):
    (card,) = servicenow(client, uuid="open:team:t1,unmatched")
    assert (card["value"], card["name"]) == (3, "Open incidents > Team = Network, Unmatched")
    assert (card["element"]["value"], "element_level2" in card) == ("t1,unmatched", False)
    assert servicenow(client, uuid="open:team:t1:team:unmatched") == [card]
    values = {"open:priority:high,low": 2, "open:priority:high,low:team:t1,t2": 2, "open;emea,apac": 4}
    values |= {"open:priority:high%2Clow": 0, "open:priority:high, low": 0}  # each is one name
    assert {uuid: servicenow(client, uuid=uuid)[0]["value"] for uuid in values} == values
    narrowed = servicenow(client, uuid="open:priority:high,low", breakdown="priority")
    assert [one["value"] for one in narrowed] == [1, 1]
    for one in (card, *narrowed):
        assert servicenow(client, uuid=one["uuid"]) == [one]


def test_servicenows_target_and_forecast(client):
    (card,) = servicenow(client, target=True, include_scores=True, include_forecast_scores=True)
    assert [card[key] for key in ("uuid", "target", "gap", "gapperc_formatted")] == ["new", 2, -1, "-50.0%"]
    assert [score["start_at"] for score in card["forecast_scores"]] == [f"2024-06-0{day}" for day in range(7, 0, -1)]


def test_servicenows_list_is_filtered_sorted_and_paged(client):
    assert [card["uuid"] for card in servicenow(client, per_page=3)] == ["share", "open", "new"]
    assert [card["uuid"] for card in servicenow(client, contains="incid,ent", sortby="name", sortdir="asc")] == [
        "new",
        "open",
    ]
    assert [card["uuid"] for card in servicenow(client, per_page=1, page=2)] == ["open"]
    (card,) = servicenow(client, uuid="new:7d running SUM")
    assert card["value"] == 5
