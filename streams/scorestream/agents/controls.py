"""The agents for control indicators. They wait until the definitions have controls, and load nothing before that."""

import logging
from functools import partial
from typing import Any

from scorestream.agents.app import Agent
from scorestream.agents.channels import Batches, Every, Stream, Ticks
from scorestream.agents.worker import Worker
from scorestream.kafka.batch import Batch
from scorestream.kafka.feed import Feed
from scorestream.store import control_runs, generations

log = logging.getLogger(__name__)


def _has_controls(worker: Worker) -> bool:
    with worker.store.read() as connection:
        return any(generation.definitions.controls.items for generation in generations.active(connection))


class _Controls:
    def __init__(self, worker: Worker) -> None:
        from scorestream.controls.relay import Relay
        from scorestream.controls.schedule import Schedule

        self._worker, self._schedule = worker, Schedule(worker.reader)
        self.relay = Relay(worker.settings, worker.reader)
        self.close = self.relay.close

    def begin_and_remind(self) -> bool:
        """Begins a run that is due, and sends one reminder. False if none was owed."""
        from scorestream.controls.reminders import remind_next

        if begun := self._schedule.begin_if_due():
            log.info("Run %d of control indicators has begun, with %d due", begun.run.id, begun.run.indicators)
            self._worker.wake("control-relay")
        with self._worker.reader.snapshot() as snapshot:
            definitions = snapshot.definitions
        return remind_next(self._worker.store, definitions, self._worker.clock)

    def finish(self) -> None:
        from scorestream.controls.queues import work_through

        self._schedule.begin_if_due()
        with self._worker.store.read() as connection:
            runs = {batch.run for batch in control_runs.pending(connection)}
        for run in sorted(runs):
            work_through(self._worker.reader, run)
        while self.begin_and_remind():
            pass


class _Queue:
    def __init__(self, worker: Worker, name: str) -> None:
        self._worker, self._relay = worker, worker.resource(_Controls).relay
        [stage] = (stage for stage in control_runs.STAGES if name.endswith(stage))
        self.feed = Feed(worker.settings, name, partial(self._relay.starts, stage), worker.clock, worker.shared)
        self.close = self.feed.close

    def decode(self, batch: Batch[Any]) -> list[bytes | None]:
        return batch.values.to_list()

    def work(self, messages: list[bytes | None]) -> None:
        for message in messages:
            self._relay.take(message, stopping=self._worker.stopping)
            self._worker.wake("control-relay")


_agent = partial(Agent, writes=True, when=_has_controls)


@_agent(Every(5.0), last=lambda worker: worker.resource(_Controls).finish())
async def control_schedule(ticks: Ticks, worker: Worker) -> None:
    """Begins scheduled runs of control indicators, and sends reminders."""
    async for tick in ticks:
        if await worker.tolerate(worker.resource(_Controls).begin_and_remind):
            tick.pause = 0


@_agent(Every(2.0))
async def control_relay(ticks: Ticks, worker: Worker) -> None:
    """Sends batches of control indicators to their queues."""
    async for _ in ticks:
        await worker.call(worker.resource(_Controls).relay.send)


async def _work_queue(batches: Stream, worker: Worker) -> None:
    """Works on one queue of control indicators."""
    async for batch in batches:
        await worker.call(batch.source.work, batch.value)


control_indicators = _agent(Batches(_Queue), name="control-indicators")(_work_queue)
control_supporting_data = _agent(Batches(_Queue), name="control-supporting-data")(_work_queue)
control_evidence = _agent(Batches(_Queue), name="control-evidence")(_work_queue)
