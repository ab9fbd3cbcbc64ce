"""Rules and erasures on what control indicators and jobs have stored."""

import pytest
import sqlalchemy as sa

from scorestream.clock import DAY
from scorestream.features.cleaner import foreground
from scorestream.features.cleaner.forgetting import forget
from scorestream.features.controls.evidence import evidence_of
from scorestream.features.controls.tables.results import evidence
from scorestream.storage import jobs
from scorestream.storage.schema import metadata
from tests.controls.office import CRITICAL, IN_SLA, Office, on_both


@pytest.fixture
def url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else None


def stored(desk, column):
    with desk.store.read() as connection:
        return set(connection.scalars(sa.select(column)))


def erase(desk, table, key):
    forget(desk.store, desk.clock, table, [key])
    assert foreground.restate(desk.store, desk.clock)


@on_both
def test_an_erased_record_leaves_samples_and_takes_its_item_along(tmp_path, url):
    with Office(tmp_path, url, {"critical": CRITICAL, "sla": IN_SLA, "review": {"type": "manual"}}) as desk:
        desk.run()
        erase(desk, "incident", "4")
        sample = evidence_of(desk.reader, "teams/a", "sla")
        assert ([record["id"] for record in sample["records"]], sample["population"]) == (["1", "2", "3", "5"], 5)

        tables = [table for name, table in metadata.tables.items() if name.startswith("control_") and "item" in table.c]
        before = {table.name: stored(desk, table.c.item) for table in tables}
        assert all("teams/a" in items for items in before.values())
        erase(desk, "team", "a")
        assert all(stored(desk, table.c.item) == before[table.name] - {"teams/a"} for table in tables)


@on_both
def test_old_evidence_and_jobs_go_and_recent_ones_stay(tmp_path, url):
    rules = {table: {"table": table, "age": "2 days"} for table in ("evidence", "job_logs")}
    with Office(tmp_path, url, {"sla": IN_SLA}, more={"cleaner": {"rules": rules}}) as desk:
        first, old_jobs = desk.run(), stored(desk, jobs.jobs.c.id)
        desk.now += 3 * DAY
        desk.collect([{"id": "8", "at": "2024-06-02"}])
        second, new_jobs = desk.run(), stored(desk, jobs.jobs.c.id) - old_jobs
        assert old_jobs and new_jobs and stored(desk, evidence.c.run) == {first, second}

        runs = foreground.clean(desk.store, desk.definitions, desk.clock, [])
        assert [run.state for run in runs] == ["complete"] * 2
        assert (stored(desk, evidence.c.run), stored(desk, jobs.jobs.c.id)) == ({second}, new_jobs)
        assert set(desk.list("results", "run")) == {first, second}
