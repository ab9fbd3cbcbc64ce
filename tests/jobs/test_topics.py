"""Finality, lost messages, stopped tables and recollection, on a real broker."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import orjson
import pytest
from confluent_kafka import Producer, TopicPartition

from scorestream.clock import DAY, system_clock
from scorestream.connectors.kafka.admin import Admin, TopicMissing
from scorestream.connectors.kafka.config import client_config
from scorestream.errors import ScorestreamError, UsageError
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.steps import catch_up
from scorestream.pipeline.watermarks import Watermarks
from scorestream.runtime.jobs.history import list_jobs
from scorestream.runtime.operations.resume import resume
from scorestream.runtime.operations.status import status
from scorestream.runtime.run import run
from scorestream.storage import claims, generations
from tests.jobs.conftest import DEFINITIONS, ticket
from tests.support.desk import Desk
from tests.support.kafka import send, unique
from tests.support.waiting import wait_for
from tests.support.workers import process, running

ON = "2024-05-30"


class Site:
    """A desk whose tickets come from a topic of one partition."""

    def __init__(self, desk, settings, admin):
        self.desk, self.admin, self.topic = desk, admin, unique()
        self.settings = settings.model_copy(update={"store": desk.url})
        self.env = desk.env | {"SCORESTREAM_BROKERS": settings.brokers, "SCORESTREAM_NAME": settings.name}
        admin.ensure_record_topic(self.topic, 1)
        self.define(DEFINITIONS)

    def define(self, text):
        self.desk.define(text.replace("ticket: {", f"ticket: {{topics: [{self.topic}], "))

    def send(self, *records, **fields):
        send(self.settings, self.topic, map(orjson.dumps, records), **fields)

    def run(self):
        run(self.settings, self.desk.definitions, system_clock, until_caught_up=True)

    def expire(self, before):
        for answer in self.admin.client.delete_records([TopicPartition(self.topic, 0, before)]).values():
            answer.result()

    def delete_topic(self):
        self.admin.client.delete_topics([self.topic])[self.topic].result()
        wait_for(lambda: self.topic not in self.admin.client.list_topics(timeout=30).topics)

    def status(self):
        with self.desk.reader.snapshot() as snapshot:
            return status(snapshot, limits=False)


@pytest.fixture
def site(small_desk, kafka_settings):
    with Admin(kafka_settings) as admin:
        yield Site(small_desk, kafka_settings, admin)


def tickets(numbers, **fields):
    return [ticket(str(number), **fields) for number in numbers]


def test_a_period_is_final_on_an_idle_stream_and_never_while_behind(site):
    desk, watermarks = site.desk, Watermarks(site.desk.store, {"default": site.admin}, site.desk.clock)
    adopt(desk.store, desk.definitions, desk.clock, replay=True)

    def look():
        watermarks.step()
        catch_up(desk.store, desk.clock)

    look()
    assert [row[-1] for row in desk.rows("open", "2024-05-31", "2024-06-01")] == ["final", "live"]
    site.send(*tickets(range(5), day="2024-06-01"))
    desk.now += 90 * DAY
    look()
    assert desk.rows("open", "2024-06-01") == [("2024-06-01", 0, "live")] and site.status().tables[0].lag == 5
    site.run()
    assert desk.rows("open", "2024-06-01") == [("2024-06-01", 5, "final")]


def test_a_run_ends_past_transaction_markers_and_mentions_compaction(site):
    site.topic = unique()
    topic = site.admin.new_topic(site.topic, 1, {"cleanup.policy": "compact"})
    site.admin.client.create_topics([topic])[site.topic].result()
    wait_for(lambda: site.topic in site.admin.client.list_topics(timeout=30).topics)
    site.define(DEFINITIONS)
    producer = Producer(client_config(site.settings, transactional_id=unique()))
    producer.init_transactions(60)
    # Aborted messages leave the same gaps in the offsets as compaction does.
    for keys, kept in (("a", True), ("xyz", False), ("bc", True), ("w", False)):
        producer.begin_transaction()
        for key in keys:
            producer.produce(site.topic, orjson.dumps(ticket(key)), key)
        producer.flush(60)
        (producer.commit_transaction if kept else producer.abort_transaction)(60)
    wait_for(lambda: site.admin.end_offsets([(site.topic, 0)])[site.topic, 0] == 11)
    site.run()
    assert site.desk.rows("open", ON) == [(ON, 3, "final")]
    assert "is compacted" in site.status().tables[0].notes[0]


def test_expired_offsets_stop_the_table_until_it_is_resumed(site, cli):
    site.send(*tickets(range(3)))
    site.run()
    site.send(*tickets(range(3, 10)))
    site.expire(7)
    with pytest.raises(ScorestreamError, match=r"offsets 3 to 6 .* expired .* 'scorestream resume ticket'"):
        site.run()
    assert "offsets 3 to 6" in cli("recollect", "--dry-run", env=site.env).stderr
    assert site.desk.values("open", ON) == [3]
    assert [cli("resume", "ticket", env=site.env).code for _ in range(2)] == [0, 2]
    site.run()
    assert site.desk.values("open", ON) == [6]
    assert "may be incomplete: offsets 3 to 6" in cli("status", env=site.env).stdout
    assert "may be incomplete: offsets 3 to 6" in cli("scores", "open", "--format", "csv", env=site.env).stderr


def test_a_topic_that_is_created_again_stops_the_table_until_it_is_resumed(site, cli):
    site.send(*tickets(range(100)))
    site.run()
    site.delete_topic()
    with pytest.raises(TopicMissing):
        site.run()
    site.admin.ensure_record_topic(site.topic, 1)
    site.send(*tickets("abc"))
    with pytest.raises(ScorestreamError, match="deleted and created again"):
        site.run()
    assert cli("resume", "ticket", env=site.env).code == 0
    site.run()
    assert site.desk.values("open", ON) == [103]


def test_max_errors_stops_a_table_only_past_it_and_a_replay_clears_what_it_reads(site, cli):
    site.define(DEFINITIONS + "limits: {max_errors: 2}")
    clock = lambda: site.desk.now + system_clock() - began  # noqa: E731 - well within one hour
    began = system_clock()
    with running(site.settings, site.desk.definitions, clock):
        for number in (1, 2):
            site.send(ticket(f"b{number}", size="1.5"), ticket(str(number)))
            wait_for(lambda n=number: _has_generation(site) and site.desk.values("open", ON) == [2 * n])
        site.send(ticket("b3", size="1.5"), ticket("3"))
        wait_for(lambda: site.status().tables[0].state == "stopped")
        assert site.desk.values("open", ON) == [4]
        assert cli("resume", "ticket", env=site.env).code == 0
        wait_for(lambda: site.desk.values("open", ON) == [6])
        assert site.desk.rows("size", ON)[0][1:] == (1, "estimated")
    site.define(DEFINITIONS.replace("integer", "decimal"))
    site.run()
    assert site.desk.rows("size", ON) == [(ON, 1.25, "final")] and site.status().tables[0].dead_letters == 0


def test_each_stop_of_a_table_is_logged(site, caplog):
    site.define(DEFINITIONS + "limits: {max_errors: 1}")
    with running(site.settings, site.desk.definitions, site.desk.clock) as worker:
        for stops, unreadable in ((1, [b"{", b"{"]), (2, [b"{"])):
            send(site.settings, site.topic, unreadable)
            wait_for(lambda n=stops: caplog.text.count("table 'ticket' is stopped") == n)
            site.desk.now += 1
            resume(site.desk.store, site.settings, "ticket", site.desk.clock)
            worker.wake("intake")


def test_expired_history_survives_a_replay_and_old_definitions_do_not_come_back(site, cli):
    old = site.desk.definitions
    site.send(ticket("1", "2024-05-28"), ticket("1", ON, state="done"), ticket("2", ON))
    site.run()
    site.expire(1)
    site.define(DEFINITIONS + "  here: {source: open, aggregate: count, where: \"site = 'x'\"}")
    assert "rebuilt from its archive: it has not kept site" in cli("check", "--diff", env=site.env).stdout
    assert cli("recollect", env=site.env).code == 0
    assert "No score changed" in cli("recollect", "--since", "2099-01-01", env=site.env).stdout
    run(site.settings, old, system_clock, until_caught_up=True)
    assert site.desk.rows("open", "2024-05-29", ON) == [("2024-05-29", 1, "final"), (ON, 1, "final")]
    assert site.desk.rows("here", "2024-05-29", ON) == [("2024-05-29", 1, "final"), (ON, 1, "final")]


def test_other_tables_go_on_beside_one_that_is_stopped(site):
    users = site.admin.ensure_record_topic(unique(), 1).name
    site.define(DEFINITIONS.replace("user: {", f"user: {{topics: [{users}], ") + "limits: {max_errors: 0}")
    site.send(ticket("1"), ticket("2", size="big"))
    send(site.settings, users, map(orjson.dumps, tickets("uv")))
    with pytest.raises(ScorestreamError, match="table 'ticket' is stopped"):
        site.run()
    assert site.desk.rows("open", ON) == [(ON, 1, "live")] and site.desk.rows("users", ON) == [(ON, 2, "final")]


def test_a_worker_runs_a_schedule_and_reports_a_topic_that_goes_missing(site):
    site.define(DEFINITIONS + "jobs: {nightly: {schedule: '0 3 * * *'}}")
    site.send(ticket("1"))

    def claimed():
        with site.desk.store.read() as connection:
            return claims.claimed_until(connection, "job nightly")

    def states():
        with site.desk.reader.snapshot() as snapshot:
            return [job.state for job in list_jobs(snapshot, kind="scheduled")]

    with running(site.settings, site.desk.definitions, site.desk.clock) as worker:
        wait_for(claimed)
        site.delete_topic()
        site.desk.now += DAY
        worker.wake("jobs", "watch")
        wait_for(lambda: states() == ["collected"])
        wait_for(lambda: any("is not being read" in warning for warning in site.status().warnings))


def test_catching_up_needs_every_role(site):
    site.settings = site.settings.model_copy(update={"roles": frozenset({"intake", "scoring"})})
    with pytest.raises(UsageError, match="lacks upkeep"):
        site.run()


@pytest.mark.slow
def test_a_reader_sees_only_whole_results_through_a_recollection_that_is_killed(site, tmp_path, cli):
    """Traffic is dated a day after the backlog. So the backlog's day has one right answer under each definition."""
    sent = [ticket(str(n), team="ab"[n % 2], site="xxy"[n % 3]) for n in range(6000)]
    site.send(*sent)
    site.run()
    old_definitions, seen, ended = site.desk.definitions, [], threading.Event()
    edited = DEFINITIONS.replace("state = 'open'", "state = 'open' AND site = 'x'")
    site.define(edited)

    def traffic():
        for number in count():
            sent.append(ticket(str(number), "2024-05-31", state="done"))
            site.send(sent[-1])
            if ended.wait(0.05):
                return

    def poll():
        while not ended.wait(0.02):
            if (answer := site.desk.rows("open", ON, by=["team"])) not in seen[-1:]:
                seen.append(answer)

    with ThreadPoolExecutor(2) as threads:
        tasks = [threads.submit(traffic), threads.submit(poll)]
        try:
            wait_for(lambda: seen)
            with process("recollect", env=site.env):
                wait_for(lambda: (building := site.status().rebuild) and building.total, interval=0.005)
            assert site.status().rebuild, "it was killed in the middle"
            with running(site.settings, old_definitions):
                assert cli("recollect", env=site.env).code == 0
                wait_for(lambda: len(seen) > 1)
        finally:
            ended.set()
        for task in tasks:
            task.result()
    site.run()
    assert seen == [[(ON, team, size, "final") for team in "ab"] for size in (3000, 2000)]
    (tmp_path / "fresh").mkdir()
    with Desk(tmp_path / "fresh", edited) as fresh:
        fresh.collect(sent)
        question = ("open", "2024-05-28", "2024-05-31", ["team"])
        assert site.desk.rows(*question) == fresh.rows(*question)


def _has_generation(site):
    with site.desk.store.read() as connection:
        return bool(generations.active(connection))
