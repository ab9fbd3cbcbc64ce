"""A worker process: the agents' shared things, and their life from start to drain."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterable, Callable, Collection, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

from scorestream.agents.host import Inbox, make_app
from scorestream.agents.patience import attempts
from scorestream.agents.pump import Pump, Put
from scorestream.analytics.memory import Memory
from scorestream.analytics.query import TooLarge
from scorestream.analytics.snapshot import Reader
from scorestream.clock import Clock
from scorestream.kafka.admin import KafkaAway, Partition
from scorestream.kafka.batch import Batch, Context, Extent
from scorestream.kafka.feed import Feed
from scorestream.kafka.membership import Membership
from scorestream.metrics.meters import Meters
from scorestream.pipeline.scoring import Scorer
from scorestream.scripts import ScriptHalted
from scorestream.settings import Settings
from scorestream.signals import on_signals
from scorestream.store.builds import SHARDS
from scorestream.store.database import Store, StoreAway
from scorestream.store.kept import Indexes

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class Worker:
    """Each agent runs its steps on a thread of its own, one after another.

    A step that fails because Kafka or the store is away is tried again, so it must be safe to repeat. Any other
    failure stops the worker. With `patient` off, so does being away.
    """

    def __init__(self, settings: Settings, store: Store, clock: Clock, *, patient: bool = True) -> None:
        self.settings, self.store, self.clock, self.patient = settings, store, clock, patient
        self.reader, self.scorer = Reader(store, clock), Scorer(store, clock)
        self.shared = store.shared and not settings.read_only
        self.closing = ExitStack()  # unwound once the agents have stopped
        self.last_steps: list[Callable[[], object]] = []  # what a run that ends when it has caught up does last
        self.trouble: dict[str, str] = {}  # by agent, why it cannot work just now
        self.meters = Meters()
        self.led = "upkeep" in settings.roles and not self.shared  # the last answer of `leads`, which joins a group
        self._agents: dict[str, tuple[Callable[[Any], object], Callable[[Put], Coroutine[Any, Any, None]]]] = {}
        self._alarms: dict[str, Callable[[], object]] = {}
        self._memberships: dict[str, Membership] = {}
        self._feeds: list[Feed[Any]] = []
        self._era, self._lock = store.era, threading.Lock()
        self._warned: set[str] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopping = threading.Event()
        self._failure: BaseException | None = None

    def every(self, name: str, seconds: float | Callable[[], float], step: Callable[[], bool | None]) -> None:
        """An agent that runs `step` at that interval, when it is woken, and again at once while `step` gives True."""
        alarm = asyncio.Event()
        self._alarms[name] = lambda: self._loop and self._loop.call_soon_threadsafe(alarm.set)

        def handle(_: object) -> None:
            try:
                if step():
                    self.wake(name)
            except (ScriptHalted, TooLarge) as fault:  # the definitions' doing, which must not stop the other agents
                self.warn_once(f"The {name} agent is held up: {fault}")

        async def tick(put: Put) -> None:
            while not self._stopping.is_set():
                alarm.clear()
                await put(name)
                with suppress(TimeoutError):
                    await asyncio.wait_for(alarm.wait(), seconds() if callable(seconds) else seconds)

        self._agents[name] = (handle, tick)

    def fed(
        self,
        role: str,
        starts: Callable[[], tuple[Mapping[Partition, int], Context]],
        decode: Callable[[Batch[Context]], Result],
        handle: Callable[[Result], object],
        *,
        shared: bool | None = None,
        vet: Callable[[Context, Collection[Partition]], bool] | None = None,
    ) -> Feed[Context]:
        """An agent that is handed what `decode` makes of each batch. `role` names its consumer group.

        They are handled in order, but `decode` runs on several batches at once.
        """
        feed = Feed(self.settings, role, starts, self.shared if shared is None else shared, vet)
        self.closing.callback(feed.close)
        self._feeds.append(feed)
        self._alarms[role] = feed.nudge
        timer = self.meters.steps.labels(f"{role} decoding").time

        def decoded(batch: Batch[Context]) -> tuple[Extent, Result]:
            with timer():
                return batch.extent, decode(batch)

        def take(work: tuple[Extent, Result]) -> None:
            extent, result = work
            handle(result)
            feed.done(extent)
            for topic, (messages, size) in extent.sizes.items():
                self.meters.messages.labels(role, topic).inc(messages)
                self.meters.bytes.labels(role, topic).inc(size)

        self._agents[role] = (take, Pump(role, feed, decoded, self._call, self._stopping).run)
        return feed

    def wake(self, *names: str) -> None:
        """From any thread. Agents that this worker does not run are passed over."""
        for name in names:
            if name in self._alarms:
                self._alarms[name]()

    def shards(self, role: str) -> frozenset[int]:
        """This worker's share of the shards among those that run `role`. Whoever has shard 0 leads it."""
        if not self.shared:
            return frozenset(SHARDS)
        with self._lock:  # a second member from this worker would be given shards that nobody works on
            if role not in self._memberships:
                self._memberships[role] = Membership(self.settings, role, partial(self.wake, role))
                self.closing.callback(self._memberships[role].close)
        return frozenset(shard for _, shard in self._memberships[role].share([self.settings.topic("shards")]))

    def leads(self) -> bool:
        """Whether upkeep falls to this worker. During a rebalance two may think so, so upkeep must stand that."""
        led = self.led = "upkeep" in self.settings.roles and 0 in self.shards("upkeep")
        return led

    def warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)

    def stop(self) -> None:
        """From any thread. Steps under way are finished first."""
        self._stopping.set()
        self.wake(*self._alarms)

    @property
    def agent_names(self) -> list[str]:
        return list(self._agents)

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def run(self) -> None:
        """Until `stop`, SIGTERM or SIGINT. Raises what an agent failed with."""
        with on_signals(self.stop):
            asyncio.run(self._serve())
        if self._failure:
            raise self._failure

    def persist(self, name: str, step: Callable[[], Result]) -> Result | None:
        """The step's result, trying again while Kafka or the store is away. None if the worker stops first."""
        for _ in attempts(self._stopping):
            try:
                with self.store.one_era() as era:
                    self._forget_before(era)
                    result = step()
            except (KafkaAway, StoreAway) as away:
                self.meters.errors.labels(name, "kafka" if isinstance(away, KafkaAway) else "store").inc()
                if not self.patient:
                    raise
                if not self.trouble:
                    log.warning("%s; trying again", away)
                self.trouble[name] = str(away)
            else:
                if self.trouble.pop(name, None) and not self.trouble:
                    log.info("Kafka and the store answer again")
                return result
        return None

    def _forget_before(self, era: object) -> None:
        """After a failover or a restore, the store may lack what is held in memory, and give its numbers out again."""
        with self._lock:
            if era != self._era:
                self._era, self.scorer = era, Scorer(self.store, self.clock)
                self.reader.memory, self.reader.indexes = Memory(), Indexes()
                for feed in self._feeds:
                    feed.rewind()

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        app = make_app(self.settings.name)
        with ExitStack() as threads:
            drivers = []
            for name, (handle, drive) in self._agents.items():
                inbox, thread = Inbox(app), threads.enter_context(ThreadPoolExecutor(1, name))
                app.agent(inbox, name=name)(self._agent(name, thread, handle))
                drivers.append(partial(drive, partial(_hand_over, inbox)))
            await app.start()
            try:
                await asyncio.gather(*(driver() for driver in drivers))
            finally:
                self._loop = None
                await app.stop()

    def _agent(self, name: str, thread: ThreadPoolExecutor, handle: Callable[[Any], object]) -> Callable[..., Any]:
        steps = self.meters.steps.labels(name)

        def timed(work: object) -> None:
            with steps.time():
                handle(work)

        async def agent(stream: AsyncIterable[tuple[list[object], asyncio.Event]]) -> None:
            async for parcel, handled in stream:
                await self._call(name, thread, partial(timed, parcel.pop()))
                handled.set()

        return agent

    async def _call(self, name: str, thread: ThreadPoolExecutor, step: Callable[[], Result]) -> Result | None:
        if self._stopping.is_set():
            return None
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, self.persist, name, step)
        except BaseException as failure:  # a panic in Polars is not an Exception
            self._failure = self._failure or failure
            self.stop()
            return None


async def _hand_over(inbox: Inbox, work: object) -> None:
    """Returns once the agent has dealt with it. It travels in a list, so that Faust holds on to nothing."""
    handled = asyncio.Event()
    parcel: Any = ([work], handled)
    await inbox.put(parcel)
    await handled.wait()
