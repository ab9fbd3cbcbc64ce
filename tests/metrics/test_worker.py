from scorestream.connectors.kafka.admin import KafkaAway
from scorestream.runtime.app import Agent, serve
from scorestream.runtime.channels import Every
from scorestream.runtime.worker import Worker
from tests.metrics.prometheus import Scrape
from tests.support.desk import Desk
from tests.support.web import client_of, settings_of


def test_a_worker_that_does_not_lead_gives_its_own_steps_and_trouble(tmp_path):
    with Desk(tmp_path, "tables: {team: {key: id, updated_at: at}}") as desk, client_of(desk) as client:
        worker = client.app.state.site.worker = Worker(settings_of(desk, roles="intake"), desk.clock)
        worker.use(desk.store)
        seen = []

        def step():
            seen.append(Scrape(client.get("/metrics")))
            if len(seen) == 1:
                raise KafkaAway("no answer")
            worker.stop()

        @Agent(Every(60))
        async def fetching(ticks, worker):
            async for _ in ticks:
                await worker.call(step)

        serve(worker, [fetching])
        seen.append(Scrape(client.get("/metrics")))
    assert [scrape.value("agent_blocked", agent="fetching") for scrape in seen] == [0, 1, 0]
    assert seen[-1].by("step_errors_total", "agent", "cause") == {("fetching", "kafka"): 1}
    assert seen[-1].value("step_duration_seconds_count", agent="fetching") == 2
    assert seen[-1].value("worker_leads") == 0 and "generation" not in seen[-1].names
