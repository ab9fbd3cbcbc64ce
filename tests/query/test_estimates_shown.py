"""An estimate has a reason and still a value, in each interface."""

import json

import pytest

import scorestream
from scorestream.pipeline.materialize import audit
from scorestream.runtime.operations.letters import list_letters
from scorestream.storage import reports
from tests.support.desk import Desk
from tests.support.web import client_of

DEFINITIONS = """
tables: {t: {key: id, updated_at: at, fields: {cost: decimal}}}
sources: {all: {table: t, text_index: {fields: [team]}}}
breakdowns: {team: {value: team}}
indicators: {cost: {source: all, aggregate: sum, value: cost, breakdowns: [team], direction: minimize}}
targets: {cheap: {indicator: cost, value: 9}}
"""
TICKETS = "id,at,team,cost\n1,2024-05-29,red,2\n2,2024-05-29,blue,3\n1,2024-05-30,red,n/a\n"
REASON = "'cost' is unknown for 1 record"
DAYS = ("--from", "2024-05-29", "--to", "2024-05-31")


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS, now="2024-06-01T12:00") as desk:
        desk.collect(TICKETS)
        yield desk


def test_commands_and_python(desk, cli):
    def run(*words):
        code, out, err = cli(*words, env=desk.env)
        assert code == 0, err
        return out, err

    out, err = run("scores", "cost", *DAYS, "--by", "team", "--format", "csv")
    assert out.endswith("2024-05-31,blue,3,estimated\n2024-05-31,red,2,estimated\n")
    assert err == f"2024-05-30 to 2024-05-31 are estimated: {REASON}\n"
    last = json.loads(run("scores", "cost", *DAYS, "--by", "team", "--format", "json")[0])[-1]
    assert (last["elements"], last["value"], last["reason"]) == ({"team": "red"}, 2, REASON)
    assert REASON in run("scores", "cost", *DAYS)[0]
    assert REASON in run("records", "cost", "--period", "2024-05-31")[1]
    assert "blue" in run("words", "cost", "--period", "2024-05-31")[0]
    why = json.loads(run("why", "cost", "--period", "2024-05-30", "--format", "json")[0])
    assert (why["after"]["reason"], why["skipped"]) == (REASON, {})
    standing = json.loads(run("targets", *DAYS, "--format", "json")[0])[-1]
    assert (standing["met"], standing["status"], standing["reason"]) == (True, "estimated", REASON)
    frame = scorestream.read_scores("cost", by="team", first="2024-05-31", last="2024-05-31", store=desk.url)
    assert frame.select("team", "value", "reason").rows() == [("blue", 3, REASON), ("red", 2, REASON)]


def test_the_api_and_the_pages(desk):
    with client_of(desk) as client:
        live = client.get("/api/indicators/cost/scores?by=team").json()["rows"][-1]
        assert (live["elements"], live["value"], live["status"], live["reason"]) == ({"team": "red"}, 2, "live", REASON)
        cards = client.get("/api/now/pa/scorecards?sysparm_uuid=cost&sysparm_breakdown=team").json()["result"]
        assert [(card["value"], card["reason"]) for card in cards] == [(3, REASON), (2, REASON)]
        for page in ("/", "/indicators/cost", "/indicators/cost?view=comparison", "/indicators/cost?view=words"):
            text = client.get(page).text
            assert "is unknown for 1 record" in text
            assert "withheld" not in text.lower()


def test_reports_hold_the_value_and_a_new_reason_is_no_restatement(desk, cli):
    def reported():
        with desk.store.read() as connection:
            query = "SELECT value, status, reason FROM {} WHERE period = '2024-05-31' ORDER BY value"
            views = ("indicator_scores", "breakdown_scores")
            assert not reports.summary(connection, ["cost"], range(2**62), ()).withheld
            assert [one.period for one in reports.since(connection, 0) if one.final_at is None] == ["2024-06-01"] * 2
            return [tuple(row) for view in views for row in connection.exec_driver_sql(query.format(view))]

    assert reported() == [(value, "estimated", REASON) for value in (5, 2, 3)]
    desk.collect("id,at,team,cost\n2,2024-05-30,blue,n/a\n")
    assert reported() == [(value, "estimated", "'cost' is unknown for 2 records") for value in (5, 2, 3)]
    with desk.reader.snapshot() as snapshot:
        assert list(audit.score_changes(snapshot, grouping=None)) == []
    then = cli("scores", "cost", *DAYS, "--by", "team", "--as-reported", "2024-06-02", "--format", "csv", env=desk.env)
    assert then.stdout.endswith("2024-05-31,red,2,estimated\n")


def test_a_bad_value_is_no_note_and_its_dismissal_outlasts_reading_the_file_again(desk, cli):
    assert "note on" not in cli("scores", "cost", env=desk.env).stderr
    assert cli("dead-letters", "dismiss", "--all", env=desk.env).stderr.startswith("1 dismissed")
    for order in ("dmy", "mdy"):
        desk.define(DEFINITIONS.replace("key: id,", f"key: id, date_order: {order},"))
        desk.collect(TICKETS)
        with desk.reader.snapshot() as snapshot:
            assert [len(list_letters(snapshot, dismissed=dismissed)) for dismissed in (False, True)] == [0, 1]
    assert desk.rows("cost", "2024-05-31") == [("2024-05-31", 5, "estimated")]
