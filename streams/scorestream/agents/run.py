"""Starting a worker: the definitions, the topics, and the agents of this package."""

import importlib
import logging
import pkgutil
import threading
from collections.abc import Callable
from functools import partial

import scorestream.agents
from scorestream.agents.patience import attempts
from scorestream.agents.worker import Worker
from scorestream.clock import SECOND, Clock
from scorestream.definitions.model import Definitions
from scorestream.errors import ScorestreamError, UsageError
from scorestream.kafka.admin import Admin
from scorestream.pipeline.adoption import adopt
from scorestream.pipeline.catching_up import catch_up
from scorestream.pipeline.watch import Watch
from scorestream.progress import OnProgress
from scorestream.settings import Settings
from scorestream.signals import on_signals
from scorestream.store import generations, logs, streams
from scorestream.store.database import Store, StoreAway

log = logging.getLogger(__name__)

_SILENCE = 30 * SECOND  # the longest that a wait goes without a word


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
    began = clock()
    if until_caught_up and (lacking := {"intake", "scoring", "upkeep"} - {*settings.roles}):
        raise UsageError(f"--until-caught-up needs every role, and lacks {', '.join(sorted(lacking))}")
    stopping = threading.Event()
    with on_signals(stopping.set):
        store = _open_store(settings.store_url, not until_caught_up, stopping)
    if store is None:
        return
    with store:
        worker = Worker(settings, store, clock, patient=not until_caught_up)
        with worker.closing, on_signals(worker.stop):
            on_start(worker)
            worker.persist("start", lambda: prepare(worker, definitions, revert))
            if worker.stopping or stopping.is_set():
                return
            for module in pkgutil.iter_modules(scorestream.agents.__path__):
                if attach := getattr(importlib.import_module(f"scorestream.agents.{module.name}"), "attach", None):
                    worker.persist("start", partial(attach, worker))  # it may read the store, before it registers
            finish = _Finish(worker, began, on_progress)
            if until_caught_up:
                worker.every("finish", 0.25, finish.check)
            worker.run()
            if finish.reached:
                catch_up(store, clock, scorer=worker.scorer)
                for step in worker.last_steps:
                    step()
                if finish.hindrances:
                    raise ScorestreamError("; ".join(finish.hindrances))
                log.info("All is caught up")


def prepare(worker: Worker, definitions: Definitions, revert: bool) -> None:
    """Checks the topics before the definitions are stored, so that a mistyped one changes nothing."""
    with worker.store.read() as connection:
        active = generations.active(connection)
        if generations.was_replaced(connection, definitions) and not revert:
            log.warning("The store has newer definitions than these, and they stay; --revert goes back to these")
            definitions = [generation for generation in active if not generation.held][-1].definitions
    topics = [topic for table in definitions.tables.values() for topic in table.topics]
    if not topics:
        raise UsageError("no table has topics to read; 'scorestream collect' scores files")
    with Admin(worker.settings) as admin:
        admin.describe(topics)
        admin.ensure_own_topics(record_topics=topics)
        adopted = adopt(worker.store, definitions, worker.clock, replay=True, after=active[-1].id if active else None)
        if adopted.fingerprint != generations.fingerprint_of(definitions):  # another worker brought others meanwhile
            return prepare(worker, definitions, revert)
        Watch(worker.store, admin, worker.clock).step()
    with worker.store.read() as connection:
        for stream in streams.every(connection).values():
            if stream.stopped and worker.patient:
                log.error("%s", stream.hindrance)
    return None


def _open_store(url: str, patient: bool, stopping: threading.Event) -> Store | None:
    """Tries again while the database is away. None if the process is told to stop first."""
    for attempt in attempts(stopping):
        try:
            return Store(url)
        except StoreAway as away:
            if not patient:
                raise
            if not attempt:
                log.warning("%s; trying again", away)
    return None


class _Finish:
    """Stops the worker once the topics are read as far as they reached when it began, and new definitions are served.

    If a table cannot be read, the others are finished first, and then the worker fails.
    """

    def __init__(self, worker: Worker, began: int, on_progress: OnProgress) -> None:
        self._worker, self._began, self._on_progress = worker, began, on_progress
        self._most_lag, self._spoke = 0, began
        self.reached = False
        self.hindrances: list[str] = []

    def check(self) -> None:
        with self._worker.store.read() as connection:
            active, every = generations.active(connection), streams.every(connection)
            newest = active[-1]
            read = [every[n] for table, n in newest.streams.items() if newest.definitions.tables[table].topics]
            awaited = [stream for stream in read if stream.read_until < self._began and not stream.hindrance]
            lag = sum(at.lag for at in logs.positions_of(connection, [stream.id for stream in awaited]))
        self.hindrances = [stream.hindrance for stream in read if stream.hindrance]
        self._most_lag = max(self._most_lag, lag)
        self._on_progress(self._most_lag - lag, self._most_lag)
        if not awaited and (self.hindrances or self._worker.scorer.halted or len(active) == 1):
            self.reached = True
            self._worker.stop()
        elif self._worker.clock() >= self._spoke + _SILENCE:
            self._spoke = self._worker.clock()
            tables = ", ".join(stream.table_name for stream in awaited)
            log.info("Still %s", f"reading {tables}: {lag:,} offsets to go" if awaited else "scoring new definitions")
