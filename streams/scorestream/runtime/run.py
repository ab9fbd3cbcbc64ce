"""Starts a worker, and runs it as a process of its own."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress

from scorestream.clock import SECOND, Clock
from scorestream.cluster_names import DEFAULT
from scorestream.connectors.kafka.admin import KafkaAway, TopicInfo
from scorestream.connectors.kafka.clusters import Admins, check_distinct
from scorestream.connectors.kafka.owner import OWNER
from scorestream.connectors.kafka.topics import check_apart, own_topics, unused_features
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions, topics_by_cluster
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.rebuild.reverting import unless_replaced
from scorestream.pipeline.steps import catch_up
from scorestream.pipeline.watermarks import Watermarks
from scorestream.progress import OnProgress
from scorestream.runtime.app import Agent, find_agents, serve
from scorestream.runtime.channels import Every, Ticks
from scorestream.runtime.ownership import Ownership
from scorestream.runtime.worker import Stopped, Worker
from scorestream.settings import Settings
from scorestream.signals import on_signals
from scorestream.storage import generations, inputs, pulls, streams
from scorestream.storage.database import Store

log = logging.getLogger(__name__)

_LOG_EVERY = 30 * SECOND  # while it waits to catch up


def run(
    settings: Settings,
    definitions: Definitions,
    clock: Clock,
    *,
    until_caught_up: bool = False,
    revert: bool = False,
    on_progress: OnProgress = lambda done, total: None,
    on_start: Callable[[Worker], None] = lambda worker: None,
) -> None:
    """Runs the pipeline until it is stopped, or until all that the topics hold now is scored and published."""
    if until_caught_up and (lacking := {"intake", "scoring", "upkeep"} - {*settings.roles}):
        raise UsageError(f"--until-caught-up needs every role, and lacks {', '.join(sorted(lacking))}")
    worker = Worker(settings, clock, retries=not until_caught_up)
    finish = _Finish(worker, on_progress)
    with on_signals(worker.stop), worker.closing, suppress(Stopped):
        start(worker, definitions, revert, on_start)
        agents = find_agents(settings)
        serve(worker, [*agents, Agent(Every(0.25))(finish.finish)] if until_caught_up else agents)
        if finish.reached:
            catch_up(worker.store, clock, scorer=worker.steps.scorer)
            for one in agents:
                if one.last and (not one.when or one.when(worker)):
                    one.last(worker)
            if finish.blocked_reasons:
                raise ScorestreamError("; ".join(finish.blocked_reasons))
            log.info("All is caught up")


def start(
    worker: Worker, definitions: Definitions, revert: bool = False, on_open: Callable[[Worker], None] = lambda _: None
) -> None:
    """Opens the store, creates our topics and stores the definitions. Raises `Stopped` if it is told to stop first."""
    worker.use(worker.closing.enter_context(worker.retry("start", lambda: Store(worker.settings.store_url))))
    on_open(worker)
    worker.retry("start", lambda: _prepare(worker, definitions, revert))


def _prepare(worker: Worker, definitions: Definitions, revert: bool) -> None:
    """Checks the topics before the definitions are stored, so that a mistyped one changes nothing."""
    with worker.store.read() as connection:
        active = generations.active(connection)
    definitions = definitions if revert else unless_replaced(worker.store, definitions)
    if not (topics := topics_by_cluster(definitions)):
        raise UsageError("no table has topics to read; 'scorestream collect' scores files, and 'pull' ServiceNow")
    with closing(Admins(worker.settings)) as admins:
        check_distinct(_described(worker, admins, topics))
        check_apart(worker.settings, topics.get(DEFAULT, ()))
        if not worker.settings.read_only:
            worker.resource(Ownership).check()
            admins[DEFAULT].ensure_own_topics(_needed_roles(worker, definitions))
        adopted = adopt(worker.store, definitions, worker.clock, replay=True, after=active[-1].id if active else None)
        if adopted.fingerprint != generations.fingerprint_of(definitions):  # another worker brought others meanwhile
            return _prepare(worker, definitions, revert)
        Watermarks(worker.store, admins, worker.clock).step()
    with worker.store.read() as connection:
        for stream in streams.every(connection).values():
            if stream.stopped and worker.retries:
                log.error("%s", stream.blocked_reason)
    return None


def _described(worker: Worker, admins: Admins, topics: dict[str, list[str]]) -> dict[str, dict[str, TopicInfo]]:
    """A worker that keeps running starts without a named cluster that is away, or the others would expire unread."""
    found = {}
    for cluster, names in topics.items():
        try:
            found[cluster] = admins[cluster].describe(names)
        except KafkaAway as away:
            if cluster == DEFAULT or not worker.retries:
                raise
            log.warning("%s; starting without it", away)
    return found


def _needed_roles(worker: Worker, definitions: Definitions) -> set[str]:
    """Of our topics, but for the one that `Ownership` sees to."""
    roles = {topic.role for topic in own_topics(worker.settings, unused_features(definitions)).values()}
    return roles - ({OWNER} if worker.shared else {OWNER, "shards"})


class _Finish:
    """Stops the worker once the topics are read as far as they reached when it began, and new definitions are served.

    If a table cannot be read, the others are finished first, and then the worker fails.
    """

    def __init__(self, worker: Worker, on_progress: OnProgress) -> None:
        self._worker, self._on_progress, self._most_lag = worker, on_progress, 0
        self.reached, self._logged = False, worker.began
        self.blocked_reasons: list[str] = []
        self._polls: dict[str, pulls.PullState] = {}

    async def finish(self, ticks: Ticks, worker: Worker) -> None:
        async for _ in ticks:
            await worker.call(self._check)

    def _check(self) -> None:
        with self._worker.store.read() as connection:
            active, every = generations.active(connection), streams.every(connection)
            newest = active[-1]
            read = [every[n] for table, n in newest.streams.items() if newest.definitions.tables[table].topics]
            awaited = [stream for stream in read if stream.watermark < self._worker.began and not stream.blocked_reason]
            lag = sum(at.lag for at in inputs.positions_of(connection, [stream.id for stream in awaited]))
            polls = pulls.every(connection)
        self.blocked_reasons = [stream.blocked_reason for stream in read if stream.blocked_reason]
        for name, table in newest.definitions.tables.items():
            stream = every[newest.streams[name]]
            pulled = table.pull and not (self._worker.settings.read_only or stream.blocked_reason)
            if pulled and self._awaits_pull(stream, polls.get(name)) and stream not in awaited:
                awaited.append(stream)
        self._most_lag = max(self._most_lag, lag)
        self._on_progress(self._most_lag - lag, self._most_lag)
        if not awaited and (self.blocked_reasons or self._worker.steps.scorer.halted or len(active) == 1):
            self.reached = True
            self._worker.stop()
        elif self._worker.clock() >= self._logged + _LOG_EVERY:
            self._logged = self._worker.clock()
            names = ", ".join(stream.table_name for stream in awaited)
            log.info("Still %s", f"reading {names}: {lag:,} offsets to go" if awaited else "scoring new definitions")

    def _awaits_pull(self, stream: streams.Stream, poll: pulls.PullState | None) -> bool:
        """Until a poll has ended since the worker began, and what that one sent is read. Later ones do not count."""
        if not poll or poll.finished_at < self._worker.began:
            return True
        poll = self._polls.setdefault(stream.table_name, poll)
        self.blocked_reasons += filter(None, [poll.blocked_reason])
        return not poll.problem and stream.pulled_until < poll.until
