"""The table cleaner's agent."""

from typing import TYPE_CHECKING

from scorestream.features.cleaner import runs, tables
from scorestream.runtime.app import Agent
from scorestream.runtime.channels import Every, Ticks
from scorestream.runtime.worker import Worker
from scorestream.storage import erasures

if TYPE_CHECKING:
    from scorestream.features.cleaner.pool import WorkerPool


@Agent(Every(2.0))  # within the shortest lease
async def cleaner(ticks: Ticks, worker: Worker) -> None:
    """Runs the cleaner's rules, and finishes erasures."""
    working = False
    async for _ in ticks:
        working = await worker.call(_step, worker, working)


def _step(worker: Worker, working: bool) -> bool:
    with worker.store.read() as connection:
        d, outdated = runs.stored_definitions(connection), erasures.wanted(connection)
        waiting = any(runs.needs_work(connection, d, run) for run in tables.open_runs(connection))
    if outdated and worker.leads():
        from scorestream.features.cleaner.renewal import renew

        renew(worker.store, worker.clock)
    if worker.settings.read_only:
        return False
    begun = d.cleaner.rules and runs.schedule(worker.store, d, worker.clock())
    return bool(begun or waiting or working) and worker.resource(_pool).step(d)


def _pool(worker: Worker) -> "WorkerPool":
    from scorestream.features.cleaner.pool import WorkerPool

    return WorkerPool(worker.store, worker.clock, lambda: worker.wake("cleaner"))
