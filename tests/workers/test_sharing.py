"""Several worker processes on one PostgreSQL store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from scorestream.clock import system_clock
from scorestream.engine.totals import VALUE
from scorestream.query.query import Query
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Reader
from scorestream.runtime.worker import Worker
from scorestream.storage import generations, jobs
from tests.support.pgbouncer import pgbouncer
from tests.support.tickets import DAYS
from tests.support.waiting import wait_for
from tests.workers.site import readiness


@pytest.fixture
def pooled_url(postgres_url):
    with pgbouncer(postgres_url) as url:
        yield url


def test_roles_split_over_processes_that_share_a_pooler(pooled_url, site_of, kafka_settings):
    site = site_of(kafka_settings, pooled_url)
    site.send()
    workers = [site.start("--roles", role) for role in ("intake", "upkeep")]
    wait_for(lambda: site.offsets_read() == 100)
    assert not any(_open(site)[0])
    workers.append(site.start("--roles", "scoring"))
    site.settle()
    assert ["Intake is reading" in worker.said for worker in workers] == [True, False, False]
    assert [worker.stop() for worker in workers] == [0, 0, 0]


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
