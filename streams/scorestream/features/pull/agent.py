"""The agent that pulls on schedule."""

from contextlib import closing

from scorestream.runtime.app import Agent
from scorestream.runtime.channels import Every, Ticks
from scorestream.runtime.worker import Worker
from scorestream.storage import generations


def _has_pulls(worker: Worker) -> bool:
    with worker.store.read() as connection:
        return any(table.pull for one in generations.active(connection) for table in one.definitions.tables.values())


@Agent(Every(1.0), writes=True, when=_has_pulls)
async def pull(ticks: Ticks, worker: Worker) -> None:
    """Polls ServiceNow for the tables that are pulled."""
    from scorestream.features.pull.puller import Puller
    from scorestream.features.pull.schedule import Schedule

    puller = Puller(worker.settings, worker.store, worker.clock, worker.pause, has_broker=True)
    worker.closing.enter_context(closing(puller))
    schedule = Schedule(puller, worker.store, worker.clock, at_once=not worker.retries)
    async for _ in ticks:
        if await worker.lead(schedule.step):
            worker.wake("scoring")
