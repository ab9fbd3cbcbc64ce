"""One command under a clock that is far out leaves no lasting harm, and an idle store goes on."""

import pytest

from scorestream.clock import DAY, HOUR, MINUTE, system_clock
from scorestream.pipeline.clock_check import trusted_time
from scorestream.pipeline.materialize.materializer import materialize
from scorestream.pipeline.steps import Steps
from scorestream.runtime.jobs.running import fires
from scorestream.storage import jobs
from tests.cleaner.test_scores import DEFINITIONS, TICKETS, clean, kept, may
from tests.support.desk import Desk

RULES = "cleaner: {rules: {scores: {table: scores, age: 60 days}, versions: {table: versions, age: 1 day}}}"
YEARS = 730 * DAY
TODAY = [{"id": 90, "at": "2024-06-01T09:00", "state": "open"}]


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS + RULES, now="2024-06-01T12:00") as desk:
        yield desk


def select(desk, query):
    with desk.store.read() as connection:
        return list(map(tuple, connection.exec_driver_sql(query)))


def reported(desk):
    return select(desk, "SELECT period, value, status FROM indicator_scores ORDER BY period")


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.parametrize("step", [YEARS, 20 * DAY])
def test_nothing_stays_final_or_is_deleted_by_a_clock_that_was_ahead(tmp_path, request, database, step):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    with Desk(tmp_path, DEFINITIONS + RULES, url, now="2024-06-01T12:00") as desk:
        desk.collect(TICKETS)
        before, right = reported(desk), desk.now + MINUTE
        desk.now += step
        desk.collect(TICKETS[:1])
        fires(desk.store, "job nightly", "0 2 * * *", "UTC", desk.now)
        assert {deleted for _, deleted in clean(desk).values()} == {0}

        desk.now = right
        assert desk.rows("open", "2024-05-31", "2024-06-01") == before[-2:]
        desk.collect(TODAY)
        assert reported(desk) == [*before[:-1], ("2024-06-01", before[-1][1] + 1, "live")]
        assert select(desk, "SELECT * FROM restatements") == []
        desk.now += DAY
        assert desk.rows("open", "2024-06-01")[0][-1] == "live"
        assert fires(desk.store, "job nightly", "0 2 * * *", "UTC", desk.now)
        desk.collect(TICKETS[1:2])
        with desk.store.read() as connection:
            logged = jobs.latest(connection, desk.now, 1, "period")[0]
        assert (logged.name, logged.began_at, reported(desk)[-2][-1]) == ("open 2024-06-01", desk.now, "final")


def test_a_store_that_began_under_a_wrong_clock_gets_its_scores_back(desk):
    desk.now += YEARS
    desk.collect(TICKETS)
    clean(desk, "scores")
    assert may(desk) == []
    desk.now -= YEARS
    desk.collect(TODAY)
    assert (len(may(desk)), len(reported(desk)), reported(desk)[-1][-1]) == (31, 32, "live")


def test_versions_that_it_cleaned_cost_only_the_periods_that_needed_them(desk):
    desk.now += YEARS
    desk.collect(TICKETS)
    clean(desk)
    desk.now -= YEARS
    desk.collect(TODAY)
    assert [(day[5:], value) for day, value, _ in reported(desk)] == [
        ("05-29", 13),
        ("05-30", 13),
        ("05-31", 13),
        ("06-01", 14),
    ]


def test_a_running_worker_takes_back_what_another_host_stored(desk):
    desk.collect(TICKETS)
    before = reported(desk)
    desk.now += YEARS
    desk.collect(TICKETS[:1])
    desk.now -= YEARS
    steps = Steps(desk.store, desk.clock)
    steps.rebuild()
    assert select(desk, "SELECT max(read_until) FROM cursors") == [(desk.now,)]
    materialize(desk.reader)
    assert reported(desk) == before


@pytest.mark.parametrize("step", [YEARS, 2 * DAY])
def test_a_clock_that_is_behind_takes_nothing_back(desk, step):
    desk.now -= 2 * HOUR
    desk.collect(TICKETS)
    desk.now += 2 * HOUR
    desk.collect(TODAY)
    before = select(desk, "SELECT * FROM reports")
    desk.now -= step
    clean(desk)
    desk.now += step
    with desk.store.write() as connection:
        assert trusted_time(connection, desk.now) == desk.now
    assert select(desk, "SELECT * FROM reports") == before


@pytest.mark.parametrize("proof", ["a day", "new changes"])
def test_an_idle_store_is_scored_at_once_and_cleaned_once_the_time_is_borne_out(desk, proof):
    desk.collect(TICKETS)
    desk.now += YEARS
    desk.collect(TICKETS[:1])
    clean(desk)
    assert desk.rows("open", "2026-05-31") == [("2026-05-31", 13, "final")]
    assert len(may(desk)) == 31
    if proof == "a day":
        desk.now += DAY
    else:
        desk.collect([{"id": 91, "at": "2026-05-31", "state": "open"}])
    clean(desk)
    assert may(desk) == [] and len(kept(desk)) < len(TICKETS) / 2


def test_the_command_says_what_it_doubts_and_can_be_told(desk, cli):
    desk.collect(TICKETS)
    assert "--trust-clock" in cli("clean", env=desk.env).stderr
    assert len(kept(desk)) == len(TICKETS)
    assert "doubt" not in cli("clean", "--trust-clock", env=desk.env).stderr
    assert len(kept(desk)) == 25


def test_postgresql_s_clock_bounds_what_is_trusted(tmp_path, postgres_url):
    with Desk(tmp_path, DEFINITIONS, postgres_url) as desk, desk.store.write() as connection:
        assert trusted_time(connection, system_clock() + YEARS) == pytest.approx(system_clock(), abs=MINUTE)


@pytest.mark.parametrize("archive", ["true", "false"])
def test_rows_that_a_load_dated_in_the_future_come_before_those_of_later_loads(tmp_path, archive):
    undated = DEFINITIONS.replace("updated_at: at", f"archive: {archive}")
    with Desk(tmp_path, undated, now="2024-06-01T12:00") as desk:
        desk.collect([{"id": 1, "state": "open", "team": "a"}])
        desk.now += YEARS
        desk.collect([{"id": number, "state": "open", "team": "b"} for number in (1, 2)])
        desk.now += DAY - YEARS
        desk.collect([{"id": 2, "state": "open", "team": "c"}])
        for day in ("2024-06-02", "2026-07-01"):
            assert [row[1:3] for row in desk.rows("open", day, by=["team"])] == [("b", 1), ("c", 1)]
