"""The agents for control indicators. They wait until the definitions have controls, and load nothing before that."""

import logging
from functools import partial

from scorestream.connectors.kafka.admin import AccessDenied, Admin, TopicMissing
from scorestream.connectors.kafka.batch import Batch
from scorestream.connectors.kafka.feed import Feed
from scorestream.connectors.kafka.topics import declared_topics
from scorestream.features.controls.tables import runs as control_runs
from scorestream.runtime.app import Agent
from scorestream.runtime.channels import Batches, Every, Stream, Ticks
from scorestream.runtime.worker import Worker
from scorestream.storage import generations

log = logging.getLogger(__name__)


def _has_controls(worker: Worker) -> bool:
    """And their queues, which are missing if another process has added the first controls."""
    with worker.store.read() as connection:
        if not any(generation.definitions.controls.items for generation in generations.active(connection)):
            return False
    try:
        with Admin(worker.settings) as admin:
            admin.ensure_own_topics([role for role, topic in declared_topics().items() if topic.feature == "controls"])
    except (AccessDenied, TopicMissing) as trouble:
        worker.warn_once(f"Control indicators wait for their topics: {trouble}")
        return False
    return True


class _Controls:
    def __init__(self, worker: Worker) -> None:
        from scorestream.features.controls.planning import Schedule
        from scorestream.features.controls.queues import KafkaQueues

        self._worker, self._schedule = worker, Schedule(worker.reader, worker.began)
        self.queues = KafkaQueues(worker.settings, worker.reader)
        self.close = self.queues.close

    def begin_and_remind(self, *, unaided: bool = False) -> bool:
        """Begins a run that is due, and sends a reminder: False if none is owed. `unaided`, it does all stages too."""
        from scorestream.features.controls.queues import work_through
        from scorestream.features.controls.reminders import remind_next

        worker = self._worker
        if begun := self._schedule.begin_if_due():
            log.info("Run %d of control indicators has begun, with %d due", begun.run.id, begun.run.indicators)
            worker.wake("control-relay")
        with worker.store.read() as connection:
            definitions = generations.served(connection).definitions
            runs = {batch.run for batch in control_runs.pending(connection)} if unaided else set()
        for run in sorted(runs):
            work_through(worker.reader, run)
        return remind_next(worker.store, definitions, worker.clock)

    def finish(self) -> None:
        while self.begin_and_remind(unaided=True):
            pass


class _Queue:
    def __init__(self, worker: Worker, name: str) -> None:
        self._worker, self._queues = worker, worker.resource(_Controls).queues
        [stage] = (stage for stage in control_runs.STAGES if name.endswith(stage))
        self.feed = Feed(worker.settings, name, partial(self._queues.starts, stage), worker.clock, worker.shared)
        self.close = self.feed.close

    def work(self, batch: Batch[str]) -> None:
        for message in batch.values:
            self._queues.take(message, stopping=self._worker.stopping)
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
        await worker.call(worker.resource(_Controls).queues.send)


@_agent(Batches(_Queue))
async def control_indicators(batches: Stream, worker: Worker) -> None:
    """Works on one queue of control indicators."""
    async for batch in batches:
        await worker.call(batch.source.work, batch.value)


control_supporting_data = _agent(Batches(_Queue), name="control-supporting-data")(control_indicators.body)
control_evidence = _agent(Batches(_Queue), name="control-evidence")(control_indicators.body)
