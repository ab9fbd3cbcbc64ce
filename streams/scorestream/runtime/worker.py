"""What the agents of one process share: the store, threads for their steps, group memberships and the stop signal."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from scorestream.clock import Clock
from scorestream.cluster_names import DEFAULT, name_and_cluster
from scorestream.connectors.kafka.admin import KafkaAway
from scorestream.connectors.kafka.feed import Feed
from scorestream.connectors.kafka.membership import Membership
from scorestream.pipeline.score import Scorer
from scorestream.pipeline.steps import Steps
from scorestream.query.query import TooLarge
from scorestream.query.scripts import ScriptHalted
from scorestream.query.snapshot import Reader
from scorestream.runtime.metrics.meters import Meters
from scorestream.settings import Settings
from scorestream.storage.database import Store, StoreAway
from scorestream.storage.sharding import SHARDS

log = logging.getLogger(__name__)

Result = TypeVar("Result")

current_agent: ContextVar[str] = ContextVar("current_agent")

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 5.0  # seconds


class Stopped(Exception):
    """The worker is stopping, so a step was not run. It ends the agent that asked for the step."""


class Worker:
    """Making one opens nothing and starts no thread. Without `retries`, an outage is a failure like any other."""

    def __init__(self, settings: Settings, clock: Clock, *, retries: bool = True) -> None:
        self.settings, self.clock, self.retries, self.began = settings, clock, retries, clock()
        self.closing = ExitStack()  # unwound once the agents have stopped
        self.agent_names: list[str] = []  # of those that have started
        self.alarms: dict[str, Callable[[], object]] = {}  # by agent, what wakes it
        self.feeds: list[Feed[Any]] = []
        self.trouble: dict[str, str] = {}  # by agent, why it cannot work just now
        self.failure: BaseException | None = None
        self.meters = Meters()
        self._threads: dict[str, ThreadPoolExecutor] = {}
        self._resources: dict[object, Any] = {}
        self._warned: set[str] = set()
        self._lock, self._stopping = threading.RLock(), threading.Event()

    def use(self, store: Store) -> None:
        self.store, self.reader, self.steps = store, Reader(store, self.clock), Steps(store, self.clock)
        self.shared, self._epoch = store.shared and not self.settings.read_only, store.epoch
        self.led = "upkeep" in self.settings.roles and not self.shared  # the last answer of `leads`

    async def call(
        self, step: Callable[..., Result], *arguments: Any, name: str = "", threads: int = 1, timed: bool = True
    ) -> Result:
        """Runs `step` as `retry` does, on the calling agent's own thread, or in the pool called `name`."""
        if self.stopping:
            raise Stopped
        name = name or current_agent.get()
        if name not in self._threads:
            self._threads[name] = ThreadPoolExecutor(threads, name)

        def attempt() -> Result:
            with self.meters.steps.labels(name).time() if timed else nullcontext():
                return step(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._threads[name], self.retry, name, attempt)

    async def tolerate(self, step: Callable[[], Result]) -> Result | None:
        """As `call`, but a fault that the definitions cause is only logged, so that the other agents go on."""
        try:
            return await self.call(step)
        except (ScriptHalted, TooLarge) as fault:
            self.warn_once(f"The {current_agent.get()} agent is held up: {fault}")
            return None

    async def lead(self, step: Callable[..., Result], *arguments: Any) -> Result | None:
        """As `tolerate`, if this worker leads."""
        return await self.tolerate(lambda: step(*arguments) if self.leads() else None)

    def retry(self, name: str, step: Callable[[], Result]) -> Result:
        """The step's result. It is tried again while Kafka or the store is away, so it must be safe to repeat."""
        backoff = _FIRST_BACKOFF
        while True:
            try:
                result = self._within_epoch(step) if hasattr(self, "store") else step()
                break
            except (KafkaAway, StoreAway) as away:
                self.meters.errors.labels(name, "kafka" if isinstance(away, KafkaAway) else "store").inc()
                if not self.retries:
                    raise
                if _cluster_of(name) not in map(_cluster_of, self.trouble.copy()):
                    log.warning("%s; trying again", away)
                self.trouble[name] = str(away)
            self.pause(backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)
        if self.trouble.pop(name, None) and not self.trouble:
            log.info("Kafka and the store answer again")
        return result

    def outages(self) -> list[str]:
        """Its trouble, but for that of named clusters, without which it does all its other work."""
        return sorted({reason for name, reason in self.trouble.copy().items() if _cluster_of(name) == DEFAULT})

    def pause(self, seconds: float) -> None:
        """Within a step. Raises `Stopped` as soon as the worker is stopping."""
        if self._stopping.wait(seconds):
            raise Stopped

    def resource(self, make: Callable[..., Result], *arguments: Any) -> Result:
        """The one `make(worker, *arguments)`, for agents to share. Its `close`, if any, is called at the end."""
        with self._lock:
            if (key := (make, *arguments)) not in self._resources:
                self._resources[key] = make(self, *arguments)
                if close := getattr(self._resources[key], "close", None):
                    self.closing.callback(close)
            return self._resources[key]  # type: ignore[no-any-return]

    def alarm(self, name: str) -> asyncio.Event:
        """An event that `wake(name)` and `stop` set."""
        event = asyncio.Event()
        self.alarms[name] = partial(asyncio.get_running_loop().call_soon_threadsafe, event.set)
        return event

    def wake(self, *names: str) -> None:
        """From any thread. Agents that this worker does not run are passed over, and a name covers all clusters."""
        for name, alarm in self.alarms.copy().items():
            if name_and_cluster(name)[0] in names:
                with suppress(RuntimeError):  # the event loop has closed
                    alarm()

    def shards(self, role: str) -> frozenset[int]:
        """This worker's share of the shards among those that run `role`. Whoever has shard 0 leads it."""
        if not self.shared:
            return frozenset(SHARDS)
        return frozenset(shard for _, shard in self.resource(_membership, role).share([self.settings.topic("shards")]))

    def leads(self) -> bool:
        """Whether upkeep falls to this worker. During a rebalance two may think so, so upkeep must stand that."""
        led = self.led = "upkeep" in self.settings.roles and 0 in self.shards("upkeep")
        return led

    def warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self, failure: BaseException | None = None) -> None:
        """From any thread. Steps under way are finished first."""
        self.failure = self.failure or failure
        self._stopping.set()
        self.wake(*self.alarms)

    def join(self) -> None:
        """After `stop`, waits for the steps under way."""
        for threads in list(self._threads.values()):
            threads.shutdown()

    def _within_epoch(self, step: Callable[[], Result]) -> Result:
        """After a failover or a restore, the store may lack what is held in memory, and give its numbers out again."""
        with self.store.one_epoch() as epoch:
            with self._lock:
                if epoch != self._epoch:
                    self._epoch, self.steps.scorer = epoch, Scorer(self.store, self.clock)
                    self.reader.follow_epoch()
                    for feed in self.feeds:
                        feed.rewind()
            return step()


def _cluster_of(step: str) -> str:
    """A step's name begins with its agent's."""
    return name_and_cluster(step.partition(" ")[0])[1]


def _membership(worker: Worker, role: str) -> Membership:
    return Membership(worker.settings, role, partial(worker.wake, role))
