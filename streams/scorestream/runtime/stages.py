"""The pipeline's own agents, in the order in which a change passes them."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from scorestream.connectors.kafka.admin import AccessDenied, Admin, TopicMissing
from scorestream.connectors.kafka.clusters import Admins, named_clusters
from scorestream.errors import ScorestreamError
from scorestream.pipeline.materialize.materializer import Materializer
from scorestream.pipeline.materialize.pacing import Pacing
from scorestream.pipeline.publish.dead_letters import DEAD_LETTERS, publish_letters
from scorestream.pipeline.publish.scores import Publisher
from scorestream.pipeline.publish.sending import Sender
from scorestream.pipeline.steps import Ingest
from scorestream.pipeline.watermarks import Watermarks
from scorestream.runtime.app import Agent
from scorestream.runtime.channels import Batches, DecodedBatch, Every, Stream, Ticks
from scorestream.runtime.jobs.running import fires, log_closed_periods, run_job
from scorestream.runtime.ownership import Ownership
from scorestream.runtime.worker import Worker
from scorestream.storage import generations, jobs
from scorestream.storage.database import StoreAway

log = logging.getLogger(__name__)

_RECORDS = Batches(lambda worker, name: Ingest(worker.settings, worker.store, worker.clock, name, worker.shared))


@Agent(_RECORDS, role="intake", per_cluster=True)
async def intake(batches: Stream, worker: Worker) -> None:
    """Stores the changes in the tables' topics."""
    async for batch in batches:
        await worker.call(_store, worker, batch)


@Agent(_RECORDS, role="intake", per_cluster=True)
async def replay(batches: Stream, worker: Worker) -> None:
    """Reads topics again for a recollection."""
    await intake.body(batches, worker)


@Agent(Every(2.5), name="watch")
async def watermarks(ticks: Ticks, worker: Worker) -> None:
    """Advances the watermarks that make periods final."""
    checks = worker.resource(_watermarks)
    async for _ in ticks:
        known = set(checks.problems)
        if await worker.lead(checks.step):
            worker.wake("finish", "scoring", "upkeep")
        for table in checks.problems.keys() - known:
            log.error("Table '%s' is not being read: %s", table, checks.problems[table])


@Agent(Every(2.0), role="scoring")
async def scoring(ticks: Ticks, worker: Worker) -> None:
    """Scores the stored changes of this worker's shards."""
    idle_ticks = 0
    async for tick in ticks:
        busy = await worker.tolerate(lambda: worker.steps.score(worker.shards("scoring")))
        idle_ticks = 0 if busy else idle_ticks + 1
        if busy and not worker.steps.scorer.is_live:  # otherwise all is scored, and upkeep's own timer is soon enough
            tick.pause = 0
            worker.wake("upkeep")
        elif worker.shared:  # another process's intake cannot wake this agent, so it polls
            tick.pause = 0.1 if idle_ticks < 10 else 0.5


@Agent(Every(5.0))
async def upkeep(ticks: Ticks, worker: Worker) -> None:
    """Serves new generations, and compacts the store."""
    async for tick in ticks:
        await worker.lead(worker.steps.follow_loads)
        if rebuilt := await worker.lead(worker.steps.rebuild):
            worker.wake("finish", "scoring", "watch", "intake", "replay")
        if await worker.lead(worker.steps.compact) or rebuilt:
            tick.pause = 0


@Agent(Every(2.0), name="collector")
async def materializer(ticks: Ticks, worker: Worker) -> None:
    """Turns scores into reports."""
    reports, pacing = Materializer(worker.reader), Pacing(time.monotonic() + 1)
    async for _ in ticks:
        began = time.monotonic()
        if began >= pacing.not_before and (outcome := await worker.lead(reports.step)) and outcome.counts:
            worker.wake("publisher")
            pacing.note(began, time.monotonic())


def _publishing(worker: Worker) -> list[Callable[[], object]]:
    """The steps that send reports and dead letters."""
    settings, own = worker.settings, worker.closing.enter_context
    scores = own(closing(Publisher(settings, worker.store, _admin(worker), worker.clock)))
    letters = own(closing(Sender(settings, DEAD_LETTERS)))
    return [scores.step, partial(publish_letters, worker.store, letters)]


@Agent(Every(5.0), writes=True, last=lambda worker: [send() for send in worker.resource(_publishing)])
async def publisher(ticks: Ticks, worker: Worker) -> None:
    """Sends reports and dead letters to their topics."""
    async for _ in ticks:
        for send in worker.resource(_publishing):
            try:
                await worker.lead(send)
            except (TopicMissing, AccessDenied) as trouble:  # a topic holds up only its own messages
                worker.warn_once(f"Publishing is held up: {trouble}")


@Agent(Every(5.0), name="jobs", last=lambda worker: log_closed_periods(worker.reader))
async def scheduler(ticks: Ticks, worker: Worker) -> None:
    """Logs the periods that close, and runs scheduled jobs."""
    async for _ in ticks:
        await worker.lead(_run_jobs, worker)


@Agent(Every(15.0))
async def heartbeat(ticks: Ticks, worker: Worker) -> None:
    """Marks a running recollection as alive."""
    async for _ in ticks:
        await worker.call(_touch_recollections, worker)


@Agent(Every(15.0), role=None, last=lambda worker: worker.reader.sweep())
async def sweeper(ticks: Ticks, worker: Worker) -> None:
    """Clears this worker's state folder of what the store no longer has."""
    async for _ in ticks:
        await worker.call(worker.reader.sweep)


@Agent(Every(5.0), role=None)
async def health(ticks: Ticks, worker: Worker) -> None:
    """Checks that Kafka answers."""
    # Consumers only fall silent when it does not. A worker that always leads finds out through `watch`.
    # A read-only worker may have no default cluster at all.
    if worker.retries and (worker.shared or "upkeep" not in worker.settings.roles) and not _only_elsewhere(worker):
        admin = _admin(worker)
        describe = partial(admin.ask, lambda seconds: {"": admin.client.describe_cluster(request_timeout=seconds)})
        async for _ in ticks:
            await worker.call(describe, lambda _: "connect")


@Agent(Every(5.0), role=None, writes=True)
async def ownership(ticks: Ticks, worker: Worker) -> None:
    """Stops the worker once another store has taken over."""
    async for _ in ticks:
        await worker.call(worker.resource(Ownership).check)


def _store(worker: Worker, batch: DecodedBatch) -> None:
    for table, taken in batch.source.store(batch.value).items():
        worker.meters.versions.labels(batch.source.role, table).inc(taken.versions)
        worker.meters.rejected.labels(batch.source.role, table).inc(len(taken.rejected))
    worker.wake("scoring")
    if worker.resource(_watermarks).awaits_offsets:
        worker.wake("watch")


def _watermarks(worker: Worker) -> Watermarks:
    return Watermarks(worker.store, worker.closing.enter_context(closing(Admins(worker.settings))), worker.clock)


def _run_jobs(worker: Worker) -> None:
    log_closed_periods(worker.reader)
    with worker.store.read() as connection:
        d = generations.served(connection).definitions
    for name, job in d.jobs.items():
        if job.schedule and fires(worker.store, f"job {name}", job.schedule, d.timezone, worker.clock()):
            try:
                run_job(worker.reader, name, job, "scheduled")
            except StoreAway:
                raise
            except ScorestreamError as error:
                log.error("Job '%s' stopped: %s", name, error)
            worker.wake("publisher")


def _touch_recollections(worker: Worker) -> None:
    with worker.store.read() as connection:
        under_way = [job.id for job in jobs.unfinished(connection, worker.clock()) if job.kind == "recollection"]
    for job in under_way:
        with worker.store.write() as connection:
            jobs.touch(connection, job, worker.clock())


def _only_elsewhere(worker: Worker) -> bool:
    return worker.settings.read_only and bool(named_clusters(worker.settings))


def _admin(worker: Worker) -> Admin:
    return worker.closing.enter_context(Admin(worker.settings))
