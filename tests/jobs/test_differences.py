"""The scores that a recollection changed."""

from scorestream.features.cleaner.foreground import restate
from scorestream.features.cleaner.forgetting import forget
from scorestream.runtime.jobs.history import job_differences, list_jobs
from tests.support.desk import Desk

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at}}
sources: {all: {table: ticket, where: state = 'open'}}
breakdowns: {team: {value: team}, state: {value: state}}
indicators: {tickets: {source: all, breakdowns: [team, state], matrix: true}}
"""
TICKETS = "id,at,team,state\n1,2024-06-01,a,open\n2,2024-06-01,,held\n"


def test_they_are_paged_say_when_they_are_cut_and_go_with_an_erasure(tmp_path, monkeypatch):
    def listed(*paging):
        with desk.reader.snapshot() as snapshot:
            return job_differences(snapshot, job, *paging)

    def edit(definitions):
        desk.define(definitions)
        desk.collect()
        with desk.reader.snapshot() as snapshot:
            return list_jobs(snapshot, 1, "recollection")[0].id

    with Desk(tmp_path, DEFINITIONS, now="2024-06-01T12:00") as desk:
        desk.collect(TICKETS)
        job = edit(DEFINITIONS.replace("= 'open'", "!= 'shut'"))
        rows, total, notes = listed()
        assert (total, notes) == (4, [])
        assert rows[0] == ("tickets", "2024-06-01", None, None, None, None, None, "changed", 1, 2)
        assert {*zip(rows[-1][2:6:2], rows[-1][3:6:2], strict=True)} == {("team", None), ("state", "held")}
        assert rows[-1][7:] == ("added", None, 1)
        assert listed(2, 1).rows == rows[1:3]

        monkeypatch.setattr("scorestream.storage.differences.MOST_ROWS", 3)
        job = edit(DEFINITIONS)
        assert listed()[1:] == (3, ["only the first 3 of 4 differences are kept"])

        forget(desk.store, desk.clock, "ticket", ["2"])
        restate(desk.store, desk.clock)
        assert listed().rows == [] and "until an erasure" in listed().notes[0]
