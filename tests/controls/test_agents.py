from scorestream.clock import system_clock
from scorestream.connectors.kafka.admin import Admin
from scorestream.features.controls.planning import Schedule, begin_run
from scorestream.model.definitions.load import loads
from scorestream.runtime.run import run
from tests.controls.office import CRITICAL, definitions
from tests.support.waiting import wait_for
from tests.support.workers import running

AGENTS = {f"control-{name}" for name in ("schedule", "relay", "indicators", "supporting-data", "evidence")}


def test_a_worker_without_controls_never_starts_their_agents(tmp_path, kafka_settings):
    with Admin(kafka_settings) as admin:
        topic = admin.ensure_record_topic(kafka_settings.name).name
    settings = kafka_settings.model_copy(update={"store": f"sqlite:///{tmp_path}/s.db"})
    with running(settings, loads(f"tables: {{ticket: {{key: id, topics: [{topic}]}}}}")) as worker:
        wait_for(lambda: "scoring" in worker.agent_names)
    assert AGENTS.isdisjoint(worker.agent_names)


def test_a_worker_that_started_without_controls_takes_them_up(office, kafka_settings):
    topic = f"{kafka_settings.name}.changes"
    desk = office({"critical": CRITICAL}, schedule=None, topic=topic)
    with_controls = definitions({"critical": CRITICAL}, schedule=None, topic=topic)
    desk.define(with_controls.partition("controls:")[0])
    desk.collect()
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic)
    with running(kafka_settings.model_copy(update={"store": desk.url}), desk.definitions) as worker:
        wait_for(lambda: "scoring" in worker.agent_names)
        desk.define(with_controls)
        desk.collect()
        number = begin_run(desk.reader).run.id
        wait_for(lambda: worker.wake(*AGENTS) or desk.list("runs", "batches_left", id=number) == [0])
    assert desk.list("runs", "pass", "fail", id=number) == [(2, 1)]


def test_catching_up_does_a_scheduled_run_that_was_missed(office, kafka_settings):
    topic = f"{kafka_settings.name}.changes"
    desk = office({"critical": CRITICAL}, topic=topic)
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic)
    Schedule(desk.reader).begin_if_due()  # it counts from long ago, so many nights were missed
    run(kafka_settings.model_copy(update={"store": desk.url}), desk.definitions, system_clock, until_caught_up=True)
    assert desk.list("runs", "cause", "batches_left") == [("schedule", 0)]
