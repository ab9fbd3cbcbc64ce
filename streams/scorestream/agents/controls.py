"""Control indicators: the schedule, the three queues, and reminders. Without controls, none of it is loaded."""

import logging
from functools import partial

from scorestream.agents.worker import Worker
from scorestream.store import control_runs, generations

log = logging.getLogger(__name__)


def attach(worker: Worker) -> None:
    if "upkeep" in worker.settings.roles and not worker.settings.read_only:
        with worker.store.read() as connection:
            wanted = any(generation.definitions.controls.items for generation in generations.active(connection))
        if wanted:
            _attach(worker)


def _attach(worker: Worker) -> None:
    from scorestream.controls.queues import work_through
    from scorestream.controls.relay import Relay, role_of
    from scorestream.controls.reminders import remind_next
    from scorestream.controls.schedule import Schedule

    relay, schedule = Relay(worker.settings, worker.reader), Schedule(worker.reader)
    worker.closing.callback(relay.close)

    def take(values: list[bytes | None]) -> None:
        for value in values:
            relay.take(value, stopping=worker.stopping)
            worker.wake("control-relay")

    def keep_time() -> bool:
        if begun := schedule.begin_if_due():
            log.info("Run %d of control indicators has begun, with %d due", begun.run.id, begun.run.indicators)
            worker.wake("control-relay")
        with worker.reader.snapshot() as snapshot:
            definitions = snapshot.definitions
        return remind_next(worker.store, definitions, worker.clock)

    def finish() -> None:
        schedule.begin_if_due()
        with worker.store.read() as connection:
            runs = {batch.run for batch in control_runs.pending(connection)}
        for run in sorted(runs):
            work_through(worker.reader, run)
        while keep_time():
            pass

    worker.every("control-schedule", 5.0, keep_time)
    worker.every("control-relay", 2.0, relay.send)
    for queue in control_runs.STAGES:
        worker.fed(role_of(queue), partial(relay.starts, queue), lambda batch: batch.values.to_list(), take)
    worker.last_steps.append(finish)
