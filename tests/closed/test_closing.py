"""Closing, reopening, adjustments, and scores and records as they were reported."""

import json

import pytest

import scorestream
from scorestream.clock import DAY
from scorestream.errors import ScorestreamError
from scorestream.pipeline.materialize.audit import score_changes
from scorestream.pipeline.materialize.closing import close, reopen
from scorestream.runtime.operations import recollect
from tests.closed.books import LATE
from tests.support.cli import run_cli
from tests.support.web import bearer, client_of


def test_each_closing_holds_its_own_periods_and_reopening_is_audited(unclosed):
    books = unclosed
    close(books.reader, "2024-05-29", "ann")
    books.change(LATE)
    close(books.reader, "2024-06-01", "ann")
    books.change("id,at,state,cost\n6,2024-05-01,open,1")

    def values():
        return [value for _, value, *_ in books.read("open", "2024-05-28", "2024-06-02")]

    assert values() == [0, 1, 3, 3, 4, 5]
    assert books.read("open", series="By month SUM")[0][1] == 7
    assert reopen(books.reader, "2024-05-31", "bob", "a credit note") == ["Reopened from 2024-05-31 for 4 indicators."]
    assert values() == [0, 1, 3, 4, 5, 5]
    with books.reader.snapshot() as snapshot:
        changes = list(score_changes(snapshot, "open", cause="reopening"))
    assert [(one.period, one.before, one.after) for one in changes] == [("2024-06-01", 4, 5), ("2024-05-31", 3, 4)]
    close(books.reader, "2024-05-31", "ann")
    books.change("id,at,state,cost\n7,2024-05-01,open,1")
    assert values() == [0, 1, 3, 4, 6, 6]


def test_what_cannot_be_closed_or_reopened(books):
    books.now += 3 * DAY
    refusals = {
        "2024-05-15": "closed already",
        "2024-06": "has not ended",
        "2024-06-04": "is still live",
        "2024-06-01T10:00": "not the time",
        "May": "cannot read",
    }
    for through, words in refusals.items():
        with pytest.raises(ScorestreamError, match=words):
            close(books.reader, through, "ann")
    for first, reason, words in (("2024-06", "why not", "no period is closed"), ("2024-05", " ", "needs a reason")):
        with pytest.raises(ScorestreamError, match=words):
            reopen(books.reader, first, "ann", reason)
    recollect.begin(books.store, books.definitions, books.clock)
    with pytest.raises(ScorestreamError, match="being rebuilt"):
        close(books.reader, "2024-06-01", "ann")


def test_series_and_records_as_reported(unclosed):
    books, then = unclosed, unclosed.now
    asked = [
        {"indicator": "open", "series": "By month SUM", "by": ["caller"]},
        {"indicator": "mean", "series": "By month AVG"},
        {"indicator": "anns", "series": "7d running SUM"},
    ]
    before = books.all_of(asked)
    books.change(LATE)
    assert books.all_of([one | {"then": then} for one in asked]) == before != books.all_of(asked)
    assert books.read(**asked[1], then=then - 1)[0][1:3] == (None, "withheld")
    listed = books.listed(then=then)
    assert (listed.score.value, listed.rows["id"].to_list(), listed.mismatch) == (2, ["1", "2"], None)
    assert "not been reported as final" in books.listed(day="2024-06-03", then=then).refusal
    assert books.day("open", "2024-06-03", series="7d running SUM", then=then)[0][:2] == (None, "withheld")


def test_the_commands_and_python(books):
    books.change(LATE)

    def run(*arguments):
        code, stdout, stderr = run_cli(*arguments, env=books.env)
        assert code == 0, stderr
        return stdout.splitlines()[1:], stderr

    day = ("--from", "2024-05-31", "--to", "2024-05-31", "--format", "csv")
    lines, said = run("scores", "open", *day)
    assert lines == ["2024-05-31,2,final"] and "through 2024-05-31 are closed; --current" in said
    assert run("scores", "open", *day, "--current")[0] == ["2024-05-31,3,final"]
    assert len(run("records", "open", "--period", "2024-05-31", "--current", "--format", "csv")[0]) == 3
    assert run("adjustments", "open", "--by", "caller", *day)[0] == [
        "open,2024-05-31,ann,1,0,-1,final,final",
        "open,2024-05-31,bob,0,2,2,final,final",
    ]
    assert run("adjustments", "--format", "csv")[0][0] == "open,2024-05-20,0,1,1,final,final"
    asked = {"first": "2024-05-31", "last": "2024-05-31", "store": books.url}
    assert [scorestream.read_scores("open", current=flag, **asked)["value"][0] for flag in (False, True)] == [2, 3]
    earlier = scorestream.read_records("open", "2024-05-31", as_reported="2024-06-03T00:00", store=books.url)
    assert earlier["id"].to_list() == ["1", "2"]
    run("reopen", "--from", "2024-05-30", "--reason", "a credit note")
    run("close", "--through", "2024-05-30")
    entries = json.loads(run_cli("closings", "--format", "json", env=books.env).stdout)
    assert [(one["action"], one["day"], one["reason"]) for one in entries] == [
        ("closing", "2024-05-30", None),
        ("reopening", "2024-05-30", "a credit note"),
        ("closing", "2024-05-31", None),
    ]


def test_the_api_and_the_pages(unclosed):
    day = "from=2024-05-31&to=2024-05-31"
    with client_of(unclosed) as client:
        assert client.post("/api/close", json={"through": "2024-05", "reason": "<b>"}).status_code == 200
        unclosed.change(LATE)
        closed, current = (client.get(f"/api/indicators/open/scores?{day}{more}").json() for more in ("", "&current=1"))
        assert (closed["rows"][0]["value"], current["rows"][0]["value"], closed["closed_through"]) == (2, 3, day[-10:])
        compared = client.get("/api/indicators/open/records?period=2024-06-01&compare=2024-05-31").json()
        assert compared["lists"][0]["counts"] == {"moved_in": 3, "moved_out": 1, "shared": 1}
        page = client.get("/indicators/open?view=adjustments").text
        assert "are closed" in page and "Difference" in page
        assert "&lt;b&gt;" in client.get("/operations").text
        limited = bearer(unclosed, "viewer", domains=["oslo"])
        adjusted = client.get(f"/api/indicators/open/adjustments?{day}", headers=limited).json()["rows"]
        assert [(one["closed"], one["current"]) for one in adjusted] == [(1, 0)]
        reopening = {"from": "2024-05", "reason": "a credit note"}
        assert client.post("/api/reopen", json=reopening, headers=limited).status_code == 403
        admin = bearer(unclosed, "admin")
        assert client.post("/api/reopen", json=reopening, headers=admin).status_code == 200
        assert client.get("/api/closings", headers=admin).json()["rows"][0]["by"].startswith("token-")
