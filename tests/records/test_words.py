import pytest

from scorestream.query.parsing import one_period, parse_period_query
from scorestream.query.records.words import index_size, words
from tests.support.desk import Desk

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at, archive: false}}
sources:
  all:
    table: ticket
    max_rows_per_source: 5
    text_index: {fields: [title, note], stop_words: [Please], phrases: [Password reset, out of office]}
  raw: {table: ticket, text_index: {fields: [title], system_stop_words: false}}
  plain: {table: ticket}
breakdowns: {team: {value: team}}
indicators:
  all: {source: all, breakdowns: [team]}
  raw: {source: raw}
  plain: {source: plain}
"""
TICKETS = """
id,at,team,title,note,later
1,2024-05-01,a,Please: password reset password RESET!,,x
2,2024-05-01,a,Please: password reset password RESET!,,x
3,2024-05-01,b,The password,reset isn\u2019t Ärger,x
4,2024-05-01,,Out of office e-mail,,x
5,2024-05-01,b,,,x
1,2024-05-02,a,Printer,,x
6,2024-05-03,a,Printer,,x
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("words"), DEFINITIONS) as desk:
        desk.collect(TICKETS)
        yield desk


def counted(desk, indicator, period, elements=(), **more):
    with desk.reader.snapshot() as snapshot:
        found = words(snapshot, parse_period_query(snapshot, indicator, period, elements=elements), **more)
    return found.refusal or {term.text: (term.occurrences, term.records) for term in found.terms}


def test_words_and_phrases(desk):
    assert counted(desk, "all", "2024-05-01") == {
        "password": (5, 3),
        "reset": (5, 3),
        "password reset": (4, 2),
        **dict.fromkeys(("ärger", "e-mail", "office", "out", "out of office"), (1, 1)),
    }


def test_text_is_that_of_the_period_and_the_element(desk):
    found = counted(desk, "all", "2024-05-02", ["team=a"], phrases=["reset, password", "word res", "?"])
    assert (found["printer"], found["password"], found["reset password"], len(found)) == ((1, 1), (2, 1), (1, 1), 5)
    assert counted(desk, "all", "2024-04-01") == {}


def test_system_stop_words_can_be_turned_off(desk):
    assert {"the", "of", "please"} < counted(desk, "raw", "2024-05-01").keys()


def test_a_withheld_period_has_no_words(desk):
    assert "max_rows_per_source" in counted(desk, "all", "2024-05-03")


def test_text_that_was_not_kept_is_not_taken_for_empty(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect(TICKETS)
        desk.define(DEFINITIONS.replace("[title]", "[later]"))
        desk.collect()
        assert "'later' was not kept" in counted(desk, "raw", "2024-05-01")


def test_the_size_of_an_index(desk):
    with desk.reader.snapshot() as snapshot:
        period = one_period(snapshot, "all", "2024-05-01")
        assert index_size(snapshot, "all", period)[:3] == (5, 8, 19)
        assert index_size(snapshot, "plain", period) is None


def test_the_command(desk, cli):
    result = cli("words", "all", "--period", "2024-05-01", "--by", "team", "--top", 1, "--format", "csv", env=desk.env)
    assert result.stdout.splitlines() == [
        "team,term,kind,occurrences,records",
        "a,password,word,4,2",
        "a,password reset,phrase,4,2",
        "b,password,word,1,1",
        ",e-mail,word,1,1",
        ",out of office,phrase,1,1",
    ]
    assert cli("words", "plain", env=desk.env).code == 2
