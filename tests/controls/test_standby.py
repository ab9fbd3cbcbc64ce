from scorestream.agents import controls, controls_standby
from scorestream.agents.worker import Worker
from scorestream.controls.planning import begin_run
from scorestream.settings import Settings
from tests.controls.office import CRITICAL, definitions


def test_a_worker_that_started_without_controls_works_through_a_queued_run(office):
    desk = office({"critical": CRITICAL})
    with_controls = definitions({"critical": CRITICAL}, schedule=None)
    desk.define(with_controls.partition("controls:")[0])
    desk.collect()
    worker = Worker(Settings(store=desk.url), desk.store, desk.clock)
    controls.attach(worker)
    controls_standby.attach(worker)
    step, _ = worker._agents["control-standby"]
    step(None)

    desk.define(with_controls)
    desk.collect()
    run = begin_run(desk.reader).run.id
    step(None)
    assert desk.list("runs", "pass", "fail", "batches_left", id=run) == [(2, 1, 0)]
