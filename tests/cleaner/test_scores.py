"""Cleaning scores and kept versions, and erasing a record."""

import json
from datetime import date, timedelta

import polars as pl
import pytest
import sqlalchemy as sa

from scorestream.clock import DAY
from scorestream.engine.plan import PERIOD
from scorestream.engine.versions import KEY
from scorestream.features.cleaner import foreground
from scorestream.features.cleaner.forgetting import forget
from scorestream.features.cleaner.renewal import renew
from scorestream.features.cleaner.spec import spec_of
from scorestream.features.producer_statistics import tables
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.runtime.operations.load import load_files
from scorestream.storage import aggregates, dead_letters, entered, generations, reports, restatements, segments
from tests.support.desk import Desk, instant

DEFINITIONS = """
tables:
  ticket: {topics: [tickets], key: id, updated_at: at, fields: {id: integer}}
sources:
  open: {table: ticket, where: state = 'open'}
breakdowns:
  team: {value: team}
indicators:
  open: {source: open, breakdowns: [team]}
"""
RULES = """
cleaner:
  rules:
    versions: {table: versions, age: 1 day}
    scores: {table: scores, age: 10 days}
"""
TICKETS = [
    {"id": n, "at": f"{date(2024, 5, 1) + timedelta(n + step)}T09:00", "state": state, "team": f"t{(n + step) % 3}"}
    for n in range(25)
    for step, state in enumerate(("open", "open", "open", "closed" if n % 2 else "open"))
]


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS + RULES) as desk:
        yield desk


def kept(desk):
    with desk.store.read() as connection:
        return pl.concat(segments.read(connection, generations.served(connection).streams["ticket"]))


def clean(desk, *names):
    return {
        run.rule: (run.state, run.deleted) for run in foreground.clean(desk.store, desk.definitions, desk.clock, names)
    }


def may(desk, indicator="open", **more):
    return desk.rows(indicator, "2024-05-01", "2024-05-31", **more)


@pytest.mark.parametrize("on_postgres", [False, True])
def test_cleaned_periods_are_absent_and_the_others_stay(tmp_path, request, on_postgres):
    url = request.getfixturevalue("postgres_url") if on_postgres else None
    with Desk(tmp_path, DEFINITIONS + RULES, url) as desk:
        desk.collect(TICKETS)
        before = may(desk, by=["team"])
        counts = foreground.count(desk.store, desk.definitions, desk.clock).counts
        assert may(desk, by=["team"]) == before

        assert clean(desk) == {name: ("complete", count) for name, count in counts.items()}
        assert min(counts.values()) > 0
        assert may(desk, by=["team"]) == [row for row in before if row[0] >= "2024-05-22"]
        assert [row[0] for row in may(desk)] == [f"2024-05-{day}" for day in range(22, 32)]
        assert len(kept(desk)) == len(TICKETS) - counts["versions"]
        assert clean(desk) == dict.fromkeys(counts, ("complete", 0))
        with desk.store.read() as connection:
            served = generations.served(connection)
            blocks = aggregates.read(connection, aggregates.contents(connection, served.builds["open"]), [PERIOD])
            reported = reports.between(connection, reports.Subject("open"), 0, instant("2024-05-22"))
        assert served.cause == "cleaning"
        assert served.plan("open").periods.name(pl.concat(blocks)[PERIOD].min()) == "2024-05-22"
        assert {report.status for report in reported.values()} <= {reports.WITHDRAWN}


def test_late_changes_and_collecting_again_give_what_an_uncleaned_store_gives(desk, tmp_path_factory):
    late = [
        {"id": 1, "at": "2024-05-02T12:00", "state": "open", "team": "before its last version"},
        {"id": 3, "at": "2024-05-10T12:00", "state": "open", "team": "after it"},
    ]
    file = desk.file(TICKETS)
    load_files(desk.store, desk.definitions, [(file, "ticket")], desk.clock)
    clean(desk)
    desk.collect(late)
    with Desk(tmp_path_factory.mktemp("whole"), DEFINITIONS) as whole:
        whole.collect(TICKETS + late)
        expected = [row for row in may(whole, by=["team"]) if row[0] >= "2024-05-22"]
    assert may(desk, by=["team"]) == expected
    load_files(desk.store, desk.definitions, [(file, "ticket")], desk.clock)
    assert may(desk, by=["team"]) == expected


def test_versions_stay_while_a_retained_score_needs_them(desk):
    desk.define(DEFINITIONS + "  all: {source: open, retention: forever}\n  few: {source: open, retention: 2}" + RULES)
    desk.collect(TICKETS)
    before = may(desk, "all")
    assert clean(desk) == {"versions": ("complete", 0), "scores": ("complete", 0)}
    assert (may(desk, "all"), may(desk), may(desk, "few")) == (before, before[-10:], before[-2:])


def test_an_indicator_added_later_is_absent_where_versions_are_gone(desk):
    desk.collect(TICKETS)
    clean(desk)
    desk.define(DEFINITIONS + "  later: {source: open}")
    desk.collect()
    assert may(desk, "later") == may(desk)


def test_entered_scores_go_with_their_periods(desk):
    desk.define(DEFINITIONS + "  staff: {manual: true}" + RULES)
    desk.collect()
    with desk.store.write() as connection:
        given = [entered.Entered(f"2024-05-{day}", "", {}, day) for day in (21, 22)]
        entered.save(connection, "staff", "daily", given, desk.now)
    assert clean(desk, "scores") == {"scores": ("complete", 1)}
    assert desk.values("staff", "2024-05-21", "2024-05-22") == [22]


def test_the_preset_keeps_as_many_periods_as_servicenow(desk):
    manual = "".join(f"  {name}: {{manual: true, frequency: {name}}}\n" for name in ("monthly", "yearly"))
    desk.define(DEFINITIONS + manual + "cleaner: {rules: {r: {table: scores, preset: servicenow}}}")
    assert spec_of(desk.definitions, "r", desk.now).floors == {
        "open": desk.now - 732 * DAY,
        "monthly": instant("2019-06-01"),
        "yearly": instant("2014-01-01"),
    }


def test_own_rows_are_cleaned_by_age_and_condition(desk):
    rules = {name: {"table": name, "age": "2 days"} for name in ("job_logs", "statistics", "audit", "evidence")}
    rules["letters"] = {"table": "dead_letters", "age": "2 days", "where": "reason LIKE '%never%'"}
    desk.define(DEFINITIONS + f"cleaner: {json.dumps({'rules': rules})}")
    desk.collect([*TICKETS, {"id": 1, "at": "never"}, {"id": 2, "at": "soon"}])
    desk.collect([{"id": 99, "at": "2024-05-30T12:00", "state": "open"}])
    assert set(clean(desk).values()) == {("complete", 0)}
    desk.now += 3 * DAY
    desk.collect([{"id": 3, "at": "never"}])
    outcome = clean(desk)
    assert {state for state, _ in outcome.values()} == {"complete"}
    assert outcome["letters"][1] == 1
    assert outcome["audit"][1] > 0
    with desk.store.read() as connection:
        assert dead_letters.count(connection, "ticket") == 2


def test_an_hour_of_statistics_goes_with_its_reports_once_it_is_published(desk):
    desk.define(DEFINITIONS + "cleaner: {rules: {r: {table: statistics, age: 1 day}}}")
    figures = dict.fromkeys(("messages", "bytes", "failed", "aborted", "revision"), 1)
    with desk.store.write() as connection:
        names = dict.fromkeys(("role", "type", "table_name", "id", "topic", "domain"), "")
        connection.execute(tables.producers.insert(), {"number": 1, **names})
        for hour, published in ((0, True), (DAY, False), (desk.now, True)):
            key = {"producer": 1, "hour": hour}
            connection.execute(tables.statistics.insert(), {**key, **figures, "published": published})
            connection.execute(tables.reports.insert(), {**key, "process": "p", "report": b""})
    assert clean(desk) == {"r": ("complete", 2)}
    with desk.store.read() as connection:
        assert {row.hour for row in connection.execute(tables.reports.select())} == {DAY, desk.now}


def test_a_forgotten_record_leaves_the_scores_and_does_not_come_back(desk, cli):
    desk.now = instant("2024-06-01")
    file = desk.file([*TICKETS, {"id": 2, "at": "never"}, {"id": 22, "at": "never"}])
    load_files(desk.store, desk.definitions, [(file, "ticket")], desk.clock)
    before = desk.values("open", "2024-05-31")

    asked = ("clean", "--forget", "ticket", "002", "--format", "json")
    assert json.loads(cli(*asked, "--dry-run", env=desk.env).stdout) == [
        {"table": "ticket", "versions": 4, "dead_letters": 1}
    ]
    assert desk.values("open", "2024-05-31") == before
    assert forget(desk.store, desk.clock, "ticket", ["2"]).versions == 4
    assert foreground.restate(desk.store, desk.clock)
    with desk.store.read() as connection:
        assert {one.cause for one in restatements.latest(connection, {}, None, 0, 100)} == {"erasure"}

    for again in (file, desk.file([*TICKETS, {"id": 2, "at": "never"}])):
        load_files(desk.store, desk.definitions, [(again, "ticket")], desk.clock)
        assert desk.values("open", "2024-05-31") == [before[0] - 1]
        assert "2" not in kept(desk)[KEY]
    with desk.store.read() as connection:
        assert dead_letters.count(connection, "ticket") == 1
    assert [cli("clean", "--forget", *key, env=desk.env).code for key in (["ticket"], ["ticket", "x"], ["t", "1"])] == [
        2
    ] * 3


def test_an_erasure_waits_for_a_rebuild_and_survives_being_replaced(desk):
    desk.collect(TICKETS)
    replay = adopt(desk.store, desk.definitions, desk.clock, replay=True, again=["ticket"])
    forget(desk.store, desk.clock, "ticket", ["2"])
    assert not foreground.restate(desk.store, desk.clock)
    with desk.store.write() as connection:
        assert generations.active(connection)[-1].id == replay.id
        generations.abandon(connection)
    assert renew(desk.store, desk.clock)
    desk.define(DEFINITIONS + "  more: {source: open}")
    desk.collect()
    assert foreground.restate(desk.store, desk.clock)
    assert "2" not in kept(desk)[KEY]


def test_an_erasure_rewrites_only_the_segments_that_hold_the_record(desk):
    def stored():
        with desk.store.read() as connection:
            served = generations.served(connection)
            return served.id, dict(connection.execute(sa.select(*segments.segments.c["number", "data"])).all())

    for key in (76, 77):
        desk.collect([{"id": key, "at": "2024-05-30T12:00", "state": "open", "team": "alone"}])
    generation, before = stored()
    forget(desk.store, desk.clock, "ticket", ["77"])
    assert foreground.restate(desk.store, desk.clock)
    later, after = stored()
    assert later == generation and [number for number in before if after[number] != before[number]] == [max(before)]
    assert kept(desk)[KEY].to_list() == ["76"]
