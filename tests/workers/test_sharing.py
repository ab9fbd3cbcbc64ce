"""Several worker processes on one PostgreSQL store."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from fastapi.testclient import TestClient

from scorestream.clock import MINUTE, system_clock
from scorestream.engine.totals import VALUE
from scorestream.query.query import Query
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Reader
from scorestream.runtime.worker import Worker
from scorestream.settings import Settings
from scorestream.storage import generations, jobs
from scorestream.web.app import make_app
from scorestream.web.site import Site as WebSite
from tests.support.pgbouncer import pgbouncer
from tests.support.tickets import DAYS
from tests.support.waiting import wait_for
from tests.workers.site import address_of, readiness


@pytest.fixture
def pooled_url(postgres_url):
    with pgbouncer(postgres_url) as url:
        yield url


def test_roles_split_over_processes_that_share_a_pooler_and_serve_the_same_pages(pooled_url, site_of, kafka_settings):
    site = site_of(kafka_settings, pooled_url)
    site.send()
    workers = [site.start("--roles", role) for role in ("intake", "upkeep")]
    wait_for(lambda: site.offsets_read() == 100)
    assert not any(_open(site)[0])
    workers.append(site.start("--roles", "scoring"))
    site.settle()
    assert ["Intake is reading" in worker.said for worker in workers] == [True, False, False]

    with closing(WebSite(Settings(config=site.config, store=site.url), lambda: system_clock() + ahead)) as web:
        ahead, alone = 0, TestClient(make_app(web), base_url="http://127.0.0.1")
        _check_pages(site, alone, *(httpx.Client(base_url=address_of(one), timeout=60) for one in workers[:2]))
        assert [worker.stop() for worker in workers] == [0, 0, 0]
        ahead = 2 * MINUTE
        assert "Scores are stale" in alone.get("/").text
        assert [table["state"] for table in alone.get("/api/status").json()["tables"]] == ["stale"]


def _check_pages(site, alone, intake, upkeep):
    """Each server shows the same, and an edit that is applied at one of them is carried out by the other workers."""
    page = "/indicators/ticket_open?view=scores"
    with closing(intake), closing(upkeep):
        tables = [re.findall(r"(?s)<tbody>.*?</tbody>", one.get(page).text) for one in (alone, intake, upkeep)]
        assert tables[0] and tables[0] == tables[1] == tables[2]
        assert "Scores are stale" not in upkeep.get("/operations").raise_for_status().text

        before = _open(site)
        site.config.write_text(site.config.read_text().replace("state = 'open'", "state = 'closed'"))
        edit = re.search(r'name="edit" value="(.*?)"', intake.get("/operations").text)[1]
        job = upkeep.post("/api/definitions/apply", json={"edit": edit}).json()["job"]
        wait_for(lambda: _open(site)[1] != before[1])
        shown = intake.get("/operations").text
        assert "Its differences and log" in shown and "/api/definitions/apply</td>" in shown
        rows = intake.get(f"/api/jobs/{job}/differences", params={"limit": 100_000}).json()["rows"]
    totals = [row for row in rows if (row["indicator"], row["breakdown"], row["domain"]) == ("ticket_open", None, None)]
    changed = {(old, new) for old, new in zip(before[0], _open(site)[0], strict=True) if old != new}
    assert changed and changed <= {(row["before"], row["after"]) for row in totals}


def test_workers_with_differing_definitions_never_mix_and_close_each_period_once(shared_site):
    site, newer = shared_site, shared_site.folder / "newer.yaml"
    newer.write_text(site.config.read_text())
    site.config.write_text(newer.read_text().replace("state = 'open'", "state = 'closed'"))
    site.send(300)
    site.catch_up()
    before, seen = _open(site), set()

    def is_swapped():
        seen.add(found := _open(site))
        return found[1] != before[1]

    workers = [site.start(), site.start(config=newer)]
    wait_for(is_swapped, interval=0.01)
    workers.append(site.start())  # as when an old worker is restarted in the middle of a rolling deploy
    wait_for(lambda: not readiness(workers[-1]))
    site.settle()
    assert seen == {before, _open(site)}
    site.send()
    site.settle()

    assert "The store has newer definitions" in workers[-1].said
    assert sum(worker.said.count("Serving generation") for worker in workers) == 1
    with site.store.read() as connection:
        assert [generation.id for generation in generations.active(connection)] == [2]
        closed = [job.name for job in connection.execute(jobs.jobs.select()) if job.kind == "period"]
    assert len(closed) == len(set(closed)) >= 2 * DAYS


def test_agents_that_ask_at_once_make_their_worker_one_member(shared_site):
    site = shared_site
    site.admin.ensure_own_topics(["shards"])
    worker, group = Worker(site.settings, system_clock), site.settings.group("upkeep")
    worker.use(site.store)
    with worker.closing, ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: worker.leads(), range(8)))
        wait_for(lambda: len(worker.shards("upkeep")) == 16)
        assert len(site.admin.client.describe_consumer_groups([group])[group].result().members) == 1


def test_a_read_only_worker_scores_with_read_access_alone(site_of, secured, postgres_url):
    site = site_of(secured.root, postgres_url)
    site.send()
    topics = set(site.admin.client.list_topics(timeout=30).topics)
    worker = site.start("--read-only", env=secured.user([("topic", site.topic, ["read"])]).env)
    site.settle(on_topic=False)
    assert readiness(worker) == ""
    assert worker.stop() == 0
    assert "denied" not in worker.said
    assert not any(name.startswith("scorestream.") for name in {*site.admin.client.list_topics().topics} - topics)


def _open(site, indicator="ticket_open"):
    """The past days' scores, and the generation that gave them."""
    with Reader(site.store, system_clock).snapshot() as snapshot:
        live = periods_of(snapshot.definitions, indicator).holding(snapshot.now)
        query = Query(indicator, range(live - DAYS, live))
        return tuple(scores(snapshot, query).sort(query.cell)[VALUE]), snapshot.generation.id


@pytest.mark.slow
def test_a_table_is_renamed_under_a_running_worker(shared_site):
    site = shared_site
    site.send()
    first = site.start()
    site.settle()
    written = site.config.read_text()
    renamed = written.replace("table: ticket", "table: issue")
    renamed = renamed.replace("  ticket:\n", "  issue:\n    renamed_from: ticket\n")
    for definitions, flags, name in ((renamed, [], "issue"), (written, ["--revert"], "ticket")):
        site.config.write_text(definitions)
        site.send()
        site.catch_up(*flags)
        with site.store.read() as connection:
            assert list(generations.served(connection).streams) == [name]
    site.send()
    site.settle()
    assert first.status is None, first.said
