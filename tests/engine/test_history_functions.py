"""`hours_while`, `first_time`, `last_time` and `times_changed`, where the oracle's worlds do not go."""

import pytest

from scorestream.clock import HOUR
from scorestream.engine.deltas import ALWAYS, deltas
from scorestream.engine.plan import PERIOD, precomputed_plan
from scorestream.features.cleaner import foreground
from tests.support.definitions import problem_in, with_tickets
from tests.support.desk import Desk

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: at, fields: {cost: decimal}}
calendars:
  mornings: {days: [mon, tue, wed, thu, fri, sat, sun], hours: 08:00-13:00}
  nights: {days: [mon, tue, wed, thu, fri, sat, sun], hours: 22:00-02:00}
sources:
  all: {table: ticket}
breakdowns:
  wait: {value: "hours_while(state = 'open')", buckets: {short: [0, 20], long: [20, null]}}
indicators:
  tickets: {source: all}
"""
OF_HISTORY = """\
  hours: {source: all, aggregate: sum, value: "hours_while(state = 'open')", breakdowns: [wait]}
  office: {source: all, aggregate: sum, value: "hours_while(state = 'open', desk)"}
  again: {source: all, aggregate: max, value: "day(last_time(state = 'open' AND times_changed(state) > 0))"}
  dear: {source: all, aggregate: sum, value: "hours_while(state = 'open' AND cost > 5)"}
"""
TICKET = """
id,at,state,desk,cost
1,2024-03-01 12:00,open,mornings,9
1,2024-03-02 06:00,waiting,mornings,n/a
1,2024-03-03 20:00,open,nights,9
"""
CLEANER = "cleaner: {rules: {versions: {table: versions, age: 1 day}, scores: {table: scores, age: 10 days}}}\n"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("history"), DEFINITIONS + OF_HISTORY, now="2024-03-05T06:00") as desk:
        desk.collect(TICKET)
        yield desk


def days(desk, indicator):
    return desk.values(indicator, "2024-03-01", "2024-03-05")


def test_a_running_stay_counts_up_to_now_and_stores_nothing_for_each_period(desk):
    assert days(desk, "hours") == [12, 18, 22, 46, 52]
    plan = precomputed_plan(desk.definitions, "all")
    with desk.reader.snapshot() as snapshot:
        (versions,) = snapshot.current_versions(plan.projection)
        assert not plan.by_period and deltas(plan, versions, ALWAYS, snapshot.run_script)[PERIOD].n_unique() == 3


def test_no_hours_after_now_are_counted(tmp_path):
    with Desk(tmp_path, DEFINITIONS + OF_HISTORY, now="2024-03-05T09:00") as desk:
        desk.collect(TICKET + "1,2024-03-05 10:00,waiting,mornings,9\n2,2024-03-05 11:00,open,mornings,9\n")
        assert (days(desk, "hours")[-2:], days(desk, "office")[-1]) == ([46, 55], 7)
        desk.now += 3 * HOUR
        assert days(desk, "hours")[-1] == 56 + 1


def test_the_calendar_of_the_version_in_force_measures_all_stays(desk):
    assert days(desk, "office") == [1, 1, 6, 10, 12]


def test_one_function_can_hold_another(desk):
    assert days(desk, "again") == [None, None, 3, 3, 3]


def test_an_unknown_value_that_cannot_change_the_condition_leaves_it_known(desk):
    assert desk.rows("dear", "2024-03-04") == [("2024-03-04", 46, "final")]


def test_a_stay_runs_that_begins_in_the_instant_of_an_ended_version(tickets):
    feed = tickets(indicator={"aggregate": "sum", "value": "hours_while(grp = 'a')"})
    feed.send("c", 2, 1, grp="b")
    feed.send(None, 1, 1)
    feed.send("c", 2, 1, grp="a")
    assert feed.days() == [0, 12, 36]


def test_a_record_list_shows_each_function_as_it_was_written(desk, cli):
    listed = cli("records", "hours", "--period", "2024-03-03", "--format", "csv", env=desk.env).stdout
    header, row = (line.split(",") for line in listed.splitlines())
    assert (header[-2:], row[-2:]) == (["hours_while(state = 'open')", "value"], ["22", "22"])


def test_the_cleaner_keeps_the_versions_and_an_earlier_cleaning_makes_estimates(tmp_path):
    def cleaned():
        return {run.rule: run.deleted for run in foreground.clean(desk.store, desk.definitions, desk.clock)}["versions"]

    with Desk(tmp_path, CLEANER + DEFINITIONS + OF_HISTORY) as desk:
        desk.collect(TICKET)
        assert cleaned() == 0
        desk.define(CLEANER + DEFINITIONS)
        desk.collect()
        assert cleaned() == 2
        desk.define(CLEANER + DEFINITIONS + OF_HISTORY)
        desk.collect()
        assert [desk.rows(name, "2024-05-30")[0][-1] for name in ("tickets", "hours")] == ["final", "estimated"]


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("hours_while()", "the form is hours_while(condition, [calendar])"),
        ("hours_while(state)", "the text field 'state' is used as a boolean"),
        ("hours_while(met, 'desk')", "there is no calendar 'desk'"),
        ("hours_while(resolved_at < period_end)", "cannot read period_end"),
        ("hours_while(hours_while(met) > 1)", "cannot hold hours_while()"),
        ("times_changed('state')", "reads no field"),
        ("times_changd(state)", "did you mean 'times_changed'?"),
        ("first_time(met) * 2", "the datetime first_time(met)"),
    ],
)
def test_what_cannot_be_honoured_is_refused(value, problem):
    assert problem in problem_in(with_tickets(f'indicators: {{a: {{source: all, aggregate: sum, value: "{value}"}}}}'))
