"""Notes beside scores in each interface, and dismissing the dead letters behind them."""

import json

import pytest

import scorestream
from scorestream.runtime.operations.letters import retry
from scorestream.storage import reports, streams
from tests.support.desk import Desk
from tests.support.web import bearer, client_of

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: at, domain: domain, references: {team: {table: team, field: team_id}}}
  team: {key: id, updated_at: at}
  other: {key: id, updated_at: at}
sources:
  all: {table: ticket, text_index: {fields: [text]}}
  staffed: {table: ticket, where: team.name IS NOT NULL}
  others: {table: other}
indicators:
  n: {source: all}
  staffed: {source: staffed}
  share: {formula: "[[staffed]] / [[n]]"}
  others: {source: others}
targets: {calm: {indicator: n, value: 2}}
"""
GOOD = [{"id": number, "at": "2024-05-30", "domain": "emea", "team_id": "1", "text": "jam"} for number in (1, 2, 3)]
BAD = [{"id": 4, "at": "secret o'clock", "domain": "apac"}, {"at": "2024-05-30"}]
NOTE = "note on table 'ticket': 2 changes were rejected (see 'scorestream dead-letters')"
OUTLINE = "note on table 'ticket': some changes were rejected"
DAY = ("--from", "2024-05-31", "--to", "2024-05-31")


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect([{"id": 1, "at": "2024-05-29", "name": "Network"}], "team")
        desk.collect(GOOD + BAD)
        yield desk


def in_view(desk):
    with desk.store.read() as connection:
        return dict(connection.exec_driver_sql("SELECT DISTINCT indicator, notes FROM indicator_scores").all())


def test_commands_and_python_give_the_note(desk, cli):
    assert cli("scores", "n", *DAY, "--format", "csv", env=desk.env) == (
        0,
        "period,value,status\n2024-05-31,3,final\n",
        f"{NOTE}\n",
    )
    for words in (("scores", "share", *DAY), ("targets", *DAY)):
        assert json.loads(cli(*words, "--format", "json", env=desk.env).stdout)[0]["notes"] == [NOTE]
        assert NOTE in cli(*words, env=desk.env).stderr
    for command in ("records", "why", "words"):
        assert NOTE in cli(command, "n", "--period", "2024-05-31", env=desk.env).stderr
    assert cli("scores", "others", env=desk.env).stderr == ""
    for name, notes in (("n", NOTE), ("others", None)):
        assert set(scorestream.read_scores(name, store=desk.url, with_notes=True)["notes"]) == {notes}
    with pytest.warns(UserWarning, match="2 changes were rejected"):
        scorestream.read_scores("n", store=desk.url)


def test_a_note_follows_references_and_formulas(desk):
    with desk.reader.snapshot() as snapshot:
        team = snapshot.streams["team"].id
    with desk.store.write() as connection:
        streams.add_notes(connection, team, ["it is short"])
    desk.collect()
    both = f"note on table 'team': it is short\n{OUTLINE}"
    assert in_view(desk) == {"n": OUTLINE, "staffed": both, "share": both, "others": None}


def test_only_an_admin_of_all_domains_is_told_of_records(desk):
    with desk.reader.snapshot() as snapshot:
        ticket = snapshot.streams["ticket"].id
    with desk.store.write() as connection:
        streams.update(connection, ticket, stopped="secret o'clock is no time")
    admin, limited = bearer(desk, "admin"), bearer(desk, "admin", domains=["emea"])
    outlines = ["table 'ticket' is stopped", OUTLINE]
    with client_of(desk) as client:
        stop, rejects = client.get("/api/indicators/n/scores", headers=admin).json()["notes"]
        assert "secret" in stop
        assert rejects == NOTE
        for what in ("scores", "records", "why", "words"):
            address = f"/api/indicators/n/{what}?period=2024-05-31"
            assert client.get(address, headers=limited).json()["notes"] == outlines
            assert json.loads(client.get(f"{address}&format=csv", headers=limited).headers["X-Notes"]) == outlines
        assert client.get("/api/scorecards", headers=limited).json()["rows"][0]["notes"] == outlines
        assert client.get("/api/targets", headers=bearer(desk, "viewer")).json()["rows"][0]["notes"] == outlines
        (card,) = client.get("/api/now/pa/scorecards?sysparm_uuid=n", headers=limited).json()["result"]
        assert card["notes"] == outlines
        for page in ("/", "/indicators/n"):
            text = client.get(page, headers=limited).text
            assert "some changes were rejected" in text
            assert "secret" not in text


def test_dismissing_ends_the_note_and_rewrites_no_closed_report(desk, cli):
    def letters(*words):
        return json.loads(cli("dead-letters", "list", "--format", "json", *words, env=desk.env).stdout)

    with desk.store.read() as connection:
        revision = reports.revision(connection)
    first, second = letters()
    for words in ((), ("9:9",), ("--table", "tickets")):
        assert cli("dead-letters", "dismiss", *words, env=desk.env).code == 2
    assert cli("dead-letters", "dismiss", "--table", "team", env=desk.env).stderr.startswith("0 dismissed")
    assert cli("dead-letters", "dismiss", first["id"], env=desk.env).stderr.startswith("1 dismissed")
    assert (letters(), letters("--dismissed")) == ([second], [first])
    assert "1 change was rejected" in cli("scores", "n", env=desk.env).stderr
    assert in_view(desk)["n"] == OUTLINE

    cli("dead-letters", "dismiss", "--cause", second["cause"], env=desk.env)
    assert (cli("scores", "n", env=desk.env).stderr, in_view(desk)["n"]) == ("", None)
    with desk.store.read() as connection:
        assert {report.period for report in reports.since(connection, revision) if report.indicator == "n"} == {
            "2024-06-01"
        }
    assert "secret o'clock" in cli("dead-letters", "show", first["id"], env=desk.env).stdout


def test_a_dismissed_letter_stays_so_until_it_is_asked_for(desk):
    with client_of(desk) as client:
        assert client.post("/api/dead-letters/dismiss", json={}).status_code == 400
        assert client.post("/api/dead-letters/dismiss", json={"all": True}).json()["dismissed"] == 2
        desk.define(DEFINITIONS.replace("domain: domain,", "domain: domain, date_order: dmy,"))
        desk.collect(GOOD + BAD)  # the same file, which the edit has read again
        assert client.get("/api/dead-letters").json()["total"] == 0
        assert client.get("/api/status").json()["tables"][0]["dead_letters"] == 0
        dismissed = client.get("/api/dead-letters?dismissed=true").json()["rows"]
        assert dismissed[0]["id"] in client.get("/operations/dead-letters?dismissed=true").text
    assert len(dismissed) == 2
    assert retry(desk.store, desk.clock).left == 0
    assert retry(desk.store, desk.clock, dismissed=True).left == 2
    assert retry(desk.store, desk.clock, ids=[dismissed[0]["id"]]).left == 1
    assert in_view(desk)["n"] is None


def test_a_note_follows_the_table_that_gives_a_breakdown_its_elements(tmp_path, cli):
    split = DEFINITIONS.replace("n: {source: all}", "n: {source: all, breakdowns: [kind]}")
    with Desk(tmp_path, split + "breakdowns: {kind: {value: kind, elements_from: {table: other}}}") as desk:
        desk.collect(GOOD + BAD, "other")
        assert NOTE.replace("ticket", "other") in cli("scores", "n", "--by", "kind", *DAY, env=desk.env).stderr
        assert cli("scores", "staffed", *DAY, env=desk.env).stderr == ""


def test_the_list_of_letters_says_which_of_them_count(desk, cli):
    desk.collect([{"id": 1, "at": "2024-05-31", "domain": {"a": 1}}])
    listed = json.loads(cli("dead-letters", "list", "--format", "json", env=desk.env).stdout)
    assert sorted((letter["counted"], letter["reason"].startswith("domain")) for letter in listed) == [
        (False, False),
        (False, False),
        (True, True),
    ]
