"""Recollecting in the foreground. Running workers do the same steps, and the two share the work safely."""

import logging
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing

from scorestream.clock import Clock
from scorestream.cluster_names import name_and_cluster, qualified
from scorestream.connectors.kafka.admin import TopicMissing
from scorestream.connectors.kafka.clusters import Admins
from scorestream.connectors.kafka.errors import KafkaAway
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions, topics_by_cluster
from scorestream.pipeline.job_log import alive
from scorestream.pipeline.rebuild import job as recollection
from scorestream.pipeline.rebuild import renaming
from scorestream.pipeline.rebuild.adoption import abandon, adopt
from scorestream.pipeline.rebuild.reverting import unless_replaced
from scorestream.pipeline.steps import Ingest, Steps, catch_up, drive
from scorestream.pipeline.watermarks import Watermarks
from scorestream.runtime.operations.status import Rebuild, rebuild
from scorestream.settings import Settings
from scorestream.storage import generations, inputs, jobs, streams
from scorestream.storage.database import Store
from scorestream.suggest import known

log = logging.getLogger(__name__)


def begin(
    store: Store,
    definitions: Definitions,
    clock: Clock,
    tables: Collection[str] = (),
    since: int | None = None,
    dry_run: bool = False,
    replay: bool = True,
) -> int:
    """Begins to recollect the tables, or all, and gives the job's id. The same request again resumes it."""
    again = {known("table", table, definitions.tables) for table in tables}
    with store.read() as connection:
        served, newest = generations.served(connection), generations.active(connection)[-1]
        every, resumable = streams.every(connection), newest != served and generations.can_be_scored(connection, newest)
        if generations.was_replaced(connection, definitions):
            log.warning("The store has newer definitions than these; this recollection goes back to these")
        if dry_run:
            definitions, again = renaming.as_stored(connection, definitions, again)
    if resumable:
        fresh = {table: every[n] for table, n in newest.streams.items() if n not in served.streams.values()}
        same = newest.fingerprint == generations.fingerprint_of(definitions)
        same_start = since is None or all(stream.replay_since == since for stream in fresh.values())
        if same and newest.held == dry_run and again <= fresh.keys() and same_start:
            return _job_of(store, newest, clock)
        if not newest.held and (same or dry_run):
            raise ScorestreamError("another recollection is under way; 'scorestream recollect' ends it, or --cancel")
    chosen = again or definitions.tables
    begun = adopt(
        store,
        definitions,
        clock,
        replay=None if replay else False,
        again=chosen,
        since=since,
        held=dry_run,
        after=newest.id,
    )
    return _job_of(store, begun, clock)


def why_no_replay(store: Store, settings: Settings, definitions: Definitions) -> str | None:
    """What keeps the topics that have been read from being read again, where the archive can do without them."""
    with store.read() as connection:
        served, every = generations.served(connection), streams.every(connection)
        read = {
            at.input.name
            for at in inputs.positions_of(connection, served.streams.values())
            if at.input.partition is not None
        }
    topics = read & {topic for table in definitions.tables.values() for topic in table.qualified_topics}
    if not topics or any(every[number].outdated for number in served.streams.values()):
        return None
    try:
        with closing(Admins(settings)) as admins:
            for topic, cluster in map(name_and_cluster, sorted(topics)):
                admins[cluster].describe([topic])
    except (KafkaAway, TopicMissing) as error:
        return str(error)
    return None


def apply_edits(store: Store, definitions: Definitions, clock: Clock) -> int | None:
    """Begins only what an edit or an upgrade needs. None if the definitions are served, or older than the store's."""
    if unless_replaced(store, definitions, "'scorestream recollect'") is not definitions:
        return None
    with store.read() as connection:
        served = generations.served(connection)
        same = served.fingerprint == generations.fingerprint_of(definitions)
        if same and generations.can_be_scored(connection, served):
            return None
    return begin_edit(store, definitions, clock, revert=False)


def begin_edit(store: Store, definitions: Definitions, clock: Clock, *, revert: bool) -> int | None:
    """Begins what the definitions need, and gives the job's id. None if they are served at once."""
    generation = adopt(store, definitions, clock, replay=None, revert=revert)
    return _job_of(store, generation, clock) if generation.state == "building" else None


def cancel(store: Store, clock: Clock) -> None:
    with store.write() as connection:
        if not (building := generations.active(connection)[1:]):
            raise UsageError("no recollection is under way")
        abandon(connection, building[0], "It was cancelled", clock())


def finish(
    store: Store, settings: Settings, clock: Clock, job: int, on_progress: Callable[[Rebuild], None] = lambda _: None
) -> None:
    """Works until the job has ended. If a table or a script holds it up it raises, and drops only a dry run."""
    steps, stack = Steps(store, clock), ExitStack()
    replaying = False
    sequence: list[Callable[[], bool]] = [steps.score, steps.rebuild]

    def has_ended() -> bool:
        nonlocal replaying
        with store.read() as connection:
            state, every = rebuild(connection, clock()), streams.every(connection)
            newest = generations.active(connection)[-1]
            fresh = [every[newest.streams[table]] for table in (state.tables if state else ())]
            needs_kafka = any(
                stream.replay or (_is_behind(stream, every) and inputs.reads_topics(connection, stream.id))
                for stream in fresh
            )
        if state is None or state.job != job:
            return True
        halts = (steps.scorer.halted.get(newest.builds[source]) for source in state.sources)
        if needs_kafka and not replaying:
            replaying = True
            watermarks = Watermarks(store, stack.enter_context(closing(Admins(settings))), clock, replaying=True)
            names = [qualified("replay", cluster) for cluster in topics_by_cluster(newest.definitions)]
            ingests = [stack.enter_context(closing(Ingest(settings, store, clock, name))) for name in names]
            sequence[:0] = [watermarks.step, *(ingest.step for ingest in ingests)]
        elif blocked_reason := state.hindrance or next(filter(None, halts), None):
            if state.dry_run:
                cancel(store, clock)
            raise ScorestreamError(f"the recollection cannot go on: {blocked_reason}")
        on_progress(state)
        return False

    with store.write() as connection:
        jobs.touch(connection, job, clock())
    with alive(store, clock, job), stack:
        drive(sequence, has_ended)
    catch_up(store, clock, scorer=steps.scorer)


def _is_behind(stream: streams.Stream, every: dict[int, streams.Stream]) -> bool:
    """A worker may have read its parent further since it was filled from the archive.

    One that has no watermark is served as it is.
    """
    return stream.parent not in every or 0 < stream.watermark < every[stream.parent or 0].watermark


def _job_of(store: Store, generation: generations.Generation, clock: Clock) -> int:
    with store.read() as connection:
        if (job := recollection.job_of(connection, generation)) is None:
            raise ScorestreamError("the store's definitions changed meanwhile; try again")
    return job
