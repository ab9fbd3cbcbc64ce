"""Two stores under one name."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from scorestream.clock import system_clock
from scorestream.connectors.kafka.access import needed_acls
from scorestream.connectors.kafka.admin import Admin
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.load import loads
from scorestream.runtime.run import start
from scorestream.runtime.worker import Worker
from scorestream.storage import generations
from scorestream.storage.database import Store
from scorestream.storage.identity import identity_of
from tests.support.kafka import send, unique
from tests.support.tickets import definitions_of
from tests.workers.test_restoring import copy


def starts(settings, topic, store):
    """Whether a worker gets as far as running its agents."""
    worker = Worker(settings.model_copy(update={"store": f"sqlite:///{store}"}), system_clock, retries=False)
    with worker.closing:
        try:
            start(worker, loads(definitions_of({"ticket": topic})))
        except ScorestreamError as error:
            assert "SCORESTREAM_NAME" in str(error) and "\n" not in str(error)
            return False
    return True


def test_of_stores_that_start_at_once_one_gets_the_name(site):
    together = threading.Barrier(4)

    def attempt(name):
        together.wait()
        return starts(site.settings, site.topic, site.folder / name)

    with ThreadPoolExecutor(4) as threads:
        started = dict(zip("abcd", threads.map(attempt, "abcd"), strict=True))
    assert sum(started.values()) == 1
    for name, won in started.items():
        with Store(f"sqlite:///{site.folder / name}") as store, store.read() as connection:
            assert bool(generations.active(connection)) == won
    assert starts(site.settings, site.topic, site.folder / max(started, key=started.get))


def test_a_copy_is_refused_until_it_takes_over_and_then_the_original_stops(site):
    site.send()
    original = site.start()
    site.settle()
    copy(site.folder / "scorestream.db", site.folder / "copy.db")
    url = f"sqlite:///{site.folder}/copy.db"
    refused = site.start("--until-caught-up", store=url)
    assert refused.wait() == 1 and original.status is None
    (line,) = refused.said.splitlines()
    assert "SCORESTREAM_NAME" in line and "scorestream.db" in line

    assert "now belongs to this store" in site.take_over(store=url).stderr
    site.catch_up(store=url)
    assert original.wait() == 1 and "copy.db" in original.said.splitlines()[-1]


def test_scores_that_were_published_without_a_claim_stay_their_stores(site):
    assert starts(site.settings, site.topic, site.folder / "first.db")
    send(site.settings, site.settings.topic("scores"), [b"{}"], key=b"[]")
    unclaimed = site.settings.model_copy(update={"topic_names": {"owner": unique()}})
    site.admin.ensure_record_topic(unclaimed.topic("owner"), 1)
    send(unclaimed, unclaimed.topic("owner"), [b"not a claim", None])

    assert not starts(unclaimed, site.topic, site.folder / "second.db")
    assert starts(unclaimed, site.topic, site.folder / "first.db")


@pytest.mark.parametrize("has_owner_topic", [True, False])
def test_the_listed_acls_give_the_check_and_those_of_the_first_release_a_warning(
    secured, has_owner_topic, tmp_path, caplog
):
    topic, named = unique(), secured.root.model_copy(update={"name": unique()})
    with Admin(secured.root) as root:
        root.ensure_record_topic(topic, 1)
    acls = [acl for acl in needed_acls(named, [topic]) if has_owner_topic or acl.name != named.topic("owner")]
    settings = secured.user([(acl.resource, acl.name, acl.operations) for acl in acls]).settings(name=named.name)

    assert starts(settings, topic, tmp_path / "first.db")
    assert starts(settings, topic, tmp_path / "second.db") != has_owner_topic
    assert ("would go unnoticed" in caplog.text) != has_owner_topic


def test_a_postgresql_store_keeps_its_identity_by_any_address_and_a_copy_has_another(postgres_url):
    def identity(url):
        with Store(url) as store:
            return identity_of(store)

    server, _, name = postgres_url.rpartition("/")
    own = identity(postgres_url)
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
    assert identity(postgres_url.replace("127.0.0.1", "localhost")) == own != identity(f"{postgres_url}_copy")
