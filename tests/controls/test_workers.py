from contextlib import ExitStack

import psycopg
import pytest
from confluent_kafka.admin import AdminClient

from scorestream.clock import system_clock
from scorestream.connectors.kafka.admin import Admin
from scorestream.features.controls.planning import Schedule, begin_run
from scorestream.features.controls.tables.results import evidence
from scorestream.features.controls.tasks import complete_task
from tests.controls.office import CRITICAL, Office
from tests.support.kafka import read_all, send
from tests.support.mail import mailbox
from tests.support.waiting import wait_for
from tests.support.workers import process, running

TEAMS = 60
BLOCKED = """
    SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE NOT granted AND datname = current_database() AND relation = %s::regclass
"""


def test_a_worker_fires_the_schedule_and_reminds(office, kafka_settings, monkeypatch):
    topic = f"{kafka_settings.name}.changes"
    desk = office({"review": {"type": "manual", "due_days": 1}}, reminders={"channel": "grc"}, topic=topic)
    settings = kafka_settings.model_copy(update={"store": desk.url})
    with Admin(settings) as admin:
        admin.ensure_record_topic(topic)
    Schedule(desk.reader).begin_if_due()  # it counts from long ago, so many nights were missed
    with mailbox() as box:
        monkeypatch.setenv("SCORESTREAM_NOTICE_GRC", box.url)
        with running(settings, desk.definitions):
            wait_for(lambda: desk.list("tasks", "reminded") == ["soon"] * 3)
            wait_for(lambda: desk.list("runs", "cause", "batches_left") == [("schedule", 0)])
    assert sorted(to for to, *_ in box.mails) == ["ann@example.com", "cy@example.com", *["desk@example.com"] * 3]


@pytest.mark.slow
def test_two_workers_and_a_kill_in_each_stage_double_and_lose_nothing(tmp_path, postgres_url, kafka_settings):
    settings, topic = kafka_settings, f"{kafka_settings.name}.changes"
    templates = {"critical": CRITICAL, "review": {"type": "manual"}}
    with ExitStack() as stack:
        desk = Office(tmp_path, postgres_url, templates, min_batch_size=5, schedule=None, topic=topic)
        stack.enter_context(desk)
        desk.collect([{"id": f"t{number}", "at": "2024-01-01"} for number in range(TEAMS - 3)], "team")
        desk.collect([{"id": f"i{n}", "at": "2024-05-01", "team_id": f"t{n}", "priority": 1} for n in range(29)])
        desk.now = system_clock()
        with Admin(settings) as admin:
            admin.ensure_record_topic(topic)
            admin.ensure_own_topics()
        send(settings, settings.topic("control-indicators"), [b"no batch"])

        def start(name):
            env = desk.env | {"SCORESTREAM_BROKERS": settings.brokers, "SCORESTREAM_NAME": settings.name}
            log = stack.enter_context((tmp_path / f"{name}.log").open("a"))
            return stack.enter_context(process("run", env=env | {"PGAPPNAME": name}, log=log))

        def until(condition):
            def checked():
                for name, worker in workers.items():
                    assert worker.poll() is None, (tmp_path / f"{name}.log").read_text()
                return condition()

            return wait_for(checked, timeout=120, interval=0.2)

        def connect(**more):
            return stack.enter_context(psycopg.connect(postgres_url, **more))

        # A lock on a table that only one stage writes holds a worker in the middle of that stage's transaction.
        locks = {table: connect() for table in ("control_results", "control_items", "control_evidence")}
        for table, holder in locks.items():
            holder.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")
        workers, watcher = {name: start(name) for name in ("one", "two")}, connect(autocommit=True)
        groups, group = AdminClient({"bootstrap.servers": settings.brokers}), settings.group("control-indicators")

        def both_have_joined():
            described = groups.describe_consumer_groups([group])[group]
            return not described.exception() and len(described.result().members) == 2  # a new broker refuses at first

        until(both_have_joined)
        run = begin_run(desk.reader).run.id
        for table, holder in locks.items():
            (name,) = until(lambda table=table: watcher.execute(BLOCKED, [table]).fetchone())
            workers[name].kill()
            workers[name].wait()
            holder.rollback()
            workers[name] = start(name)
        until(lambda: desk.list("runs", "batches_left", id=run) == [0])

        assert desk.list("runs", "pass", "fail", "error", "tasks", "problem") == [(30, 30, 0, TEAMS, None)]
        assert len(desk.list("results", "item")) == TEAMS
        assert desk.list("issues", "failures") == [1] * 30
        assert sorted(desk.list("tasks", "item")) == sorted(desk.list("items", "item"))
        assert desk.list("items", "status") == ["non-compliant"] * 30 + ["compliant"] * 30
        with desk.store.read() as connection:
            assert sorted(row.population for row in connection.execute(evidence.select())) == [0] * 30 + [1] * 30
        assert read_all(settings, settings.topic("control-evidence"))

        (task,) = desk.list("tasks", "id", item="teams/c")
        complete_task(desk.reader, task, by="cy", outcome="fail")
        until(lambda: desk.list("items", "status", item="teams/c") == ["non-compliant"])
