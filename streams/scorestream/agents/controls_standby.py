"""A worker cannot join the control queues once it runs. If controls appear later, it does their stages by itself."""

from typing import TYPE_CHECKING

from scorestream.agents.worker import Worker
from scorestream.store import control_runs, generations

if TYPE_CHECKING:
    from scorestream.controls.schedule import Schedule


def attach(worker: Worker) -> None:
    """After `controls`, since agents attach in the order of their names."""
    settings = worker.settings
    if "upkeep" in settings.roles and not settings.read_only and "control-schedule" not in worker.agent_names:
        worker.every("control-standby", 15.0, _Standby(worker).step)


class _Standby:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._schedule: Schedule | None = None

    def step(self) -> bool:
        worker = self._worker
        with worker.store.read() as connection:
            served = generations.active(connection)[:1]
        if not (served and served[0].definitions.controls.items and worker.leads()):
            return False
        from scorestream.controls.queues import routes, work_through
        from scorestream.controls.reminders import remind_next
        from scorestream.controls.schedule import Schedule

        worker.warn_once("Controls were added since this worker started; it runs them alone until it is restarted")
        self._schedule = self._schedule or Schedule(worker.reader)
        self._schedule.begin_if_due()
        with worker.store.read() as connection:
            waiting = [batch.run for batch, _ in routes(control_runs.pending(connection), worker.clock())]
        if waiting:
            work_through(worker.reader, min(waiting))
        return remind_next(worker.store, served[0].definitions, worker.clock) or bool(waiting)
