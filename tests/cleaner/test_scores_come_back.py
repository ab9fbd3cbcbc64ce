"""A rule that was too short costs no score whose versions are still kept."""

import pytest

from scorestream.clock import DAY
from scorestream.model.definitions.load import DefinitionsError, loads
from scorestream.model.definitions.model import Definitions
from scorestream.runtime.operations import recollect
from scorestream.storage import generations, jobs
from tests.cleaner.test_scores import DEFINITIONS, TICKETS, clean, may
from tests.support.desk import Desk


def ruled(age, more=""):
    return DEFINITIONS + f"cleaner: {{rules: {{old: {{table: scores, age: {age}}}{more}}}}}"


def reported(desk):
    with desk.store.read() as connection:
        query = "SELECT period, value, status FROM indicator_scores WHERE period < '2024-06' ORDER BY period"
        return list(map(tuple, connection.exec_driver_sql(query)))


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, ruled("2 days")) as desk:
        desk.collect(TICKETS)
        yield desk


@pytest.mark.parametrize("age", ["90", "'90'", "1.5"])
def test_an_age_needs_its_unit(age):
    with pytest.raises(DefinitionsError, match="needs a unit"):
        loads(ruled(age))


def test_stored_definitions_hold_an_age_in_seconds():
    stored = generations.document_of(loads(ruled("90 seconds")))
    assert '"age":90' in stored
    assert Definitions.model_validate_json(stored).cleaner.rules["old"].age == 90


@pytest.mark.parametrize(
    ("definitions", "days"),
    [
        (ruled("10 days"), 10),
        (ruled("2 days").replace("source: open,", "source: open, retention: 20,"), 20),
        (ruled("90 days", ", shorter: {table: scores, age: 5 days}"), 5),
        (DEFINITIONS, 31),
    ],
)
def test_scores_come_back_as_far_as_the_rules_now_keep_them(desk, definitions, days):
    before, cells = may(desk), may(desk, by=["team"])
    clean(desk)
    assert may(desk) == before[-2:]
    desk.define(definitions)
    desk.collect()
    assert may(desk) == reported(desk) == before[-days:]
    assert may(desk, by=["team"]) == [row for row in cells if row[0] >= before[-days][0]]


def test_they_come_back_only_as_far_as_the_versions_are_kept(desk):
    before = may(desk)
    desk.define(ruled("2 days", ", versions: {table: versions, age: 12 days}"))
    desk.collect()
    clean(desk)
    desk.define(DEFINITIONS)
    desk.collect()
    assert may(desk) == before[-12:]


def test_an_unchanged_rule_rebuilds_nothing_and_a_dry_run_changes_nothing(desk):
    clean(desk)
    desk.now += DAY
    desk.collect()
    with desk.store.read() as connection:
        assert generations.served(connection).id == 1
    desk.define(DEFINITIONS)
    job = recollect.begin(desk.store, desk.definitions, desk.clock, dry_run=True)
    recollect.finish(desk.store, None, desk.clock, job)
    with desk.store.read() as connection:
        assert any("in 29 periods from 2024-05-01" in line.text for line in jobs.log_of(connection, job))
    assert len(may(desk)) == 2
