"""The table cleaner: the hourly scheduler, this worker's producers and consumers, and streams that need renewing."""

from functools import cached_property
from typing import TYPE_CHECKING

from scorestream.agents.worker import Worker
from scorestream.cleaner import runs
from scorestream.store import cleaning, erasures

if TYPE_CHECKING:
    from scorestream.cleaner.crew import Crew

_EVERY = 2.0  # seconds; within the shortest lease


def attach(worker: Worker) -> None:
    if "upkeep" in worker.settings.roles:
        worker.every("cleaner", _EVERY, _Cleaner(worker).step)


class _Cleaner:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._working = False

    def step(self) -> None:
        worker = self._worker
        with worker.store.read() as connection:
            d, outdated = runs.stored_definitions(connection), erasures.wanted(connection)
            waiting = any(runs.needs_work(connection, d, run) for run in cleaning.open_runs(connection))
        if outdated and worker.leads():
            from scorestream.cleaner.versions import renew

            renew(worker.store, worker.clock)
        if worker.settings.read_only:
            return
        begun = d.cleaner.rules and runs.schedule(worker.store, d, worker.clock())
        if begun or waiting or self._working:
            self._working = self._crew.step(d)

    @cached_property
    def _crew(self) -> "Crew":
        from scorestream.cleaner.crew import Crew

        crew = Crew(self._worker.store, self._worker.clock, lambda: self._worker.wake("cleaner"))
        self._worker.closing.callback(crew.close)
        return crew
