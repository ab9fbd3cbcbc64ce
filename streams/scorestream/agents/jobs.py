"""Jobs: logs the periods that close, runs schedules, and gives signs of life for a recollection."""

import logging

from scorestream.agents.worker import Worker
from scorestream.errors import ScorestreamError
from scorestream.jobs.closing import log_closed_periods
from scorestream.jobs.defined import run_job
from scorestream.jobs.schedule import fires
from scorestream.store import generations, jobs
from scorestream.store.database import StoreAway

log = logging.getLogger(__name__)


def attach(worker: Worker) -> None:
    store, clock = worker.store, worker.clock

    def step() -> None:
        if not worker.leads():
            return
        log_closed_periods(worker.reader)
        with store.read() as connection:
            d = generations.served(connection).definitions
        for name, job in d.jobs.items():
            if job.schedule and fires(store, f"job {name}", job.schedule, d.timezone, clock()):
                try:
                    run_job(worker.reader, name, job, "scheduled")
                except StoreAway:
                    raise
                except ScorestreamError as error:
                    log.error("Job '%s' stopped: %s", name, error)
                worker.wake("publisher")

    def beat() -> None:
        with store.read() as connection:
            under_way = [job.id for job in jobs.unfinished(connection, clock()) if job.kind == "recollection"]
        for job in under_way:
            with store.write() as connection:
                jobs.touch(connection, job, clock())

    if "upkeep" in worker.settings.roles:
        worker.every("jobs", 5.0, step)
        worker.every("heartbeat", 15.0, beat)
        worker.last_steps.append(lambda: log_closed_periods(worker.reader))
