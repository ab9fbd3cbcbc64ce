"""Jobs, recollection, dead letters and status for tables that come from files."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from scorestream.clock import DAY, HOUR, MINUTE
from scorestream.errors import ScorestreamError
from scorestream.pipeline.job_log import running
from scorestream.runtime.jobs.history import list_jobs, show_job
from scorestream.runtime.jobs.running import fires
from scorestream.runtime.operations import recollect
from scorestream.runtime.operations.letters import group_letters, list_letters, retry
from scorestream.runtime.operations.load import load_files
from scorestream.storage import generations, segments
from scorestream.storage.dead_letters import dead_letters
from tests.jobs.conftest import DEFINITIONS, ticket
from tests.support.workers import process

ON = "2024-05-30"
ONLY_TEAM_A = DEFINITIONS.replace("state = 'open'", "state = 'open' AND team = 'a'")


def jobs(desk, kind):
    with desk.reader.snapshot() as snapshot:
        found = list_jobs(snapshot, 100, kind)
        return [(job, "\n".join(line.text for line in show_job(snapshot, job.id)[1])) for job in found]


def letters(desk):
    with desk.reader.snapshot() as snapshot:
        return list_letters(snapshot)


def apply(desk, definitions):
    desk.define(definitions)
    recollect.finish(desk.store, None, desk.clock, recollect.begin(desk.store, desk.definitions, desk.clock))


def test_each_closed_period_is_one_job_with_its_figures(desk):
    desk.define(DEFINITIONS + "limits: {flush_snapshot_count: 9, max_rows_per_source: 2}")
    records = [ticket("1"), ticket("2", ON, team="b"), *(ticket(key, "2024-05-31", state="done") for key in "12")]
    desk.collect(records)
    desk.collect(records)
    found = {job.name: (job, log) for job, log in jobs(desk, "period")}
    assert list(found) == ["open 2024-05-31", "open 2024-05-30", "open 2024-05-29"] and len(jobs(desk, "period")) == 3
    job, log = found["open 2024-05-30"]
    assert (job.state, job.inserts, job.warnings) == ("collected", 4, 1)
    assert "Fetched 2 rows from ticket" in log and "flush_snapshot_count is not needed" in log and "nil" not in log
    assert "Stored 'Value when nil': 7" in found["open 2024-05-31"][1]


def test_a_silent_job_reads_as_stopped_and_a_long_one_warns(small_desk):
    desk = small_desk
    desk.collect([ticket("1")])
    with running(desk.store, desk.definitions, desk.clock, "on demand", "slow"):
        assert jobs(desk, "on demand")[0][0].state == "collecting"
        desk.now += 61 * MINUTE
        assert jobs(desk, "on demand")[0][0].state == "stopped"
    job, log = jobs(desk, "on demand")[0]
    assert (job.state, job.warnings) == ("collected", 1) and "query_time_limit is 60" in log


def test_a_schedule_fires_once_among_many(desk):
    def firings():
        with ThreadPoolExecutor(4) as threads:
            return sum(threads.map(lambda _: fires(desk.store, "j", "0 3 * * *", "Europe/Berlin", desk.now), range(4)))

    assert firings() == 0
    desk.now += HOUR - 1
    assert firings() == 0
    desk.now += 1
    assert (firings(), firings()) == (1, 0)
    desk.now += 3 * DAY
    assert (firings(), firings()) == (1, 0)


def test_a_job_on_demand(small_desk, cli):
    job = "jobs: {may: {start: 2024-05-29, end: 2024-05-30, indicators: open, exclude_breakdowns: team}}"
    small_desk.define(DEFINITIONS + job)
    small_desk.collect([ticket("1")])
    code, log, _ = cli("jobs", "run", "may", env=small_desk.env)
    assert code == 0 and log.count("Collecting for") == log.count("with excluded breakdown team") == 2
    assert "Indicator size" not in log
    assert "on demand" in cli("jobs", env=small_desk.env).stdout
    assert cli("jobs", "run", "june", env=small_desk.env).code == cli("jobs", "show", 999, env=small_desk.env).code == 2


@pytest.mark.parametrize("errors", [1, 2, 3])
def test_max_errors_stops_one_table_of_a_collection(small_desk, errors):
    desk = small_desk
    desk.define(DEFINITIONS + "limits: {max_errors: 2}")
    tickets = desk.file(
        [ticket("1"), *(ticket(f"b{n}", size="big", state="done") for n in range(errors)), *[ticket("2")] * 2]
    )
    files = [(tickets, "ticket"), (desk.file([ticket("u")]), "user")]
    if errors > 2:
        with pytest.raises(ScorestreamError, match="max_errors"):
            load_files(desk.store, desk.definitions, files, desk.clock)
        assert desk.rows("open", ON) == [(ON, 1, "live")] and desk.rows("users", ON) == [(ON, 1, "final")]
        assert jobs(desk, "collection")[0][0].state == "stopped"
        desk.now += 1
    load_files(desk.store, desk.definitions, files, desk.clock)
    assert desk.rows("open", ON) == [(ON, 2, "final")] and len(letters(desk)) == errors
    assert jobs(desk, "collection")[0][0].state == "collected with errors"


def test_a_dry_run_reports_and_a_recollection_applies(small_desk, cli):
    desk = small_desk
    desk.collect([ticket("1"), ticket("2", team="b")])
    desk.define(ONLY_TEAM_A)
    diff = cli("check", "--diff", env=desk.env).stdout
    assert "Source 'open' is scored anew" in diff and "users" not in diff and "Table" not in diff
    for flags, expected in ((["--dry-run"], 2), ([], 1)):
        code, report, _ = cli("recollect", *flags, env=desk.env)
        assert code == 0 and "2024-05-29: 2 -> 1" in report
        assert desk.rows("open", ON) == [(ON, expected, "final")]
    assert "No score changed" in cli("recollect", "--table", "ticket", env=desk.env).stdout
    assert cli("recollect", "--cancel", env=desk.env).code == cli("recollect", "--since", "x", env=desk.env).code == 2


@pytest.mark.parametrize("between", [None, "keep: all, "])
def test_a_field_that_was_not_kept_gives_no_score_until_the_file_is_collected_again(small_desk, between):
    desk, keep = small_desk, between or ""
    narrow = DEFINITIONS.replace("ticket: {", "ticket: {archive: false, ")
    desk.define(narrow)
    desk.collect([ticket("1")])
    wider = narrow.replace("ticket: {", f"ticket: {{{keep}")
    apply(desk, wider)
    apply(desk, wider + "  here: {source: open, aggregate: count, where: \"site = 'x'\"}")
    assert desk.rows("here", ON) == [(ON, None, "withheld")] and desk.rows("open", ON) == [(ON, 1, "final")]
    desk.collect([ticket("1")])
    assert desk.rows("here", ON) == [(ON, 1, "final")]


def test_superseded_definitions_count_as_replaced_and_cancelled_ones_change_nothing(desk):
    desk.collect([ticket("1"), ticket("2", team="b")])
    edits = []
    for text in (DEFINITIONS + "limits: {max_errors: 9}", ONLY_TEAM_A):
        desk.define(text)
        edits.append(desk.definitions)
        job = recollect.begin(desk.store, desk.definitions, desk.clock)
    assert recollect.begin(desk.store, desk.definitions, desk.clock) == job
    with pytest.raises(ScorestreamError, match="under way"):
        recollect.begin(desk.store, desk.definitions, desk.clock, dry_run=True)
    with desk.store.read() as connection:
        assert [generations.was_replaced(connection, one) for one in edits] == [True, False]
    recollect.cancel(desk.store, desk.clock)
    assert [job.state for job, _ in jobs(desk, "recollection")] == ["stopped", "stopped"]
    assert desk.values("open", ON) == [2]


def test_letters_are_read_once_under_new_definitions(desk):
    nameless = ticket(None, number="2", size=1.5)
    desk.collect([ticket("1", number="1"), nameless, ticket("3", number="3", size="big")])
    assert vars(retry(desk.store, desk.clock)) == {"taken": 0, "left": 2}
    with desk.store.read() as connection:
        assert sum(segments.sizes(connection, 1).values()) == 2, "a counted letter's change is there already"
    apply(desk, DEFINITIONS.replace("integer", "decimal").replace("ticket: {", "ticket: {renamed: {number: id}, "))
    with ThreadPoolExecutor(2) as threads:
        assert sum(threads.map(lambda _: retry(desk.store, desk.clock).taken, range(2))) == 0
    assert desk.values("size", ON) == [1.25]
    with desk.reader.snapshot() as snapshot:
        assert [group.count for group in group_letters(snapshot)] == [1]


def test_letters_that_fail_again_get_their_new_reasons_in_one_statement(desk):
    desk.collect([ticket(str(n), size=f"big{n}") for n in range(20)])
    with desk.store.write() as connection:
        connection.execute(dead_letters.update(), {"cause": "old", "reason": "old"})
    statements = []
    sa.event.listen(desk.store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    assert retry(desk.store, desk.clock).left == 20
    assert sum(statement.startswith("UPDATE dead_letters") for statement in statements) == 1
    assert [f"big{n}'" in letter.reason for n, letter in enumerate(letters(desk))] == [True] * 20


def test_some_letters_are_found_without_reading_the_others(small_desk):
    small_desk.collect([ticket("1", size="big")])
    calls = []
    sa.event.listen(small_desk.store.engine, "before_cursor_execute", lambda *call: calls.append(call[2:4]))
    retry(small_desk.store, small_desk.clock)
    statement, parameters = next(call for call in calls if "dead_letters.value" in call[0])
    with small_desk.store.read() as connection:
        assert "log=? AND offset>?" in str(
            connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters).all()
        )


def test_a_table_that_had_only_files_is_not_said_to_be_replayed(small_desk, cli):
    small_desk.collect([ticket("1")])
    code, _, said = cli("recollect", env=small_desk.env)
    assert code == 0 and "Renewing ticket" in said and "Replaying" not in said


def test_letters_and_status_through_the_commands(small_desk, cli):
    desk = small_desk
    desk.define(DEFINITIONS + "limits: {max_rows_per_source: 1}")
    desk.collect("id,at,state,team,size\n1,2024-05-29,open,a,1\n2,2024-05-30,open,a,1.5")
    (letter,) = json.loads(cli("dead-letters", "--format", "json", env=desk.env).stdout)
    assert json.loads(cli("dead-letters", "show", letter["id"], env=desk.env).stdout)["size"] == "1.5"
    assert "does not fit" in cli("dead-letters", "group", env=desk.env).stdout
    status = json.loads(cli("status", "--format", "json", env=desk.env).stdout)
    assert status["tables"][0]["dead_letters"] == 1 and "has 2 rows" in status["warnings"][0]
    desk.define(DEFINITIONS.replace("integer", "decimal") + "limits: {max_rows_per_source: 1}")
    assert "1 read and scored" in cli("dead-letters", "retry", env=desk.env).stderr
    assert "withheld" in cli("status", env=desk.env).stdout


def test_errors_name_standard_input(small_desk, cli):
    code, _, error = cli("collect", "-", "--table", "ticket", stdin=b"a,b\n1,2\n", env=small_desk.env)
    assert code == 1 and error.startswith("scorestream: standard input")


def test_a_worker_waits_for_its_store_and_exits_0_when_told_to_stop(small_desk, closed_address):
    env = small_desk.env | {"SCORESTREAM_STORE": f"postgresql://nobody@{closed_address}/scores"}
    with process("run", env=env, log=subprocess.PIPE) as worker:
        assert any(b"trying again" in line for line in worker.stderr)
        worker.terminate()
        assert worker.wait() == 0
