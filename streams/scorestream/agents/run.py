"""Starting a worker: the definitions, the topics, and the agents of this package."""

import gc
import importlib
import logging
import pkgutil
from collections.abc import Callable

import sqlalchemy as sa

import scorestream.agents
from scorestream.agents.worker import Worker
from scorestream.clock import Clock
from scorestream.definitions.model import Definitions
from scorestream.errors import ScorestreamError, UsageError
from scorestream.kafka.admin import Admin
from scorestream.pipeline.adoption import adopt
from scorestream.pipeline.catching_up import catch_up
from scorestream.pipeline.watch import Watch
from scorestream.settings import Settings
from scorestream.store import generations, logs, streams
from scorestream.store.database import Store

log = logging.getLogger(__name__)

OnProgress = Callable[[int, int | None], None]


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
    with Store(settings.store_url) as store:
        worker = Worker(settings, store, clock, patient=not until_caught_up)
        with worker.closing:
            on_start(worker)
            worker.persist("start", lambda: prepare(worker, definitions, revert))
            for module in pkgutil.iter_modules(scorestream.agents.__path__):
                if attach := getattr(importlib.import_module(f"scorestream.agents.{module.name}"), "attach", None):
                    attach(worker)
            finish = _Finish(worker, began, on_progress)
            if until_caught_up:
                worker.every("finish", 0.05, finish.check)
            # A batch is a hundred thousand objects without cycles, which the collector would only walk over and over.
            gc.set_threshold(500_000)
            worker.run()
            if finish.reached:
                catch_up(store, clock, scorer=worker.scorer)
                for step in worker.last_steps:
                    step()
                log.info("All is caught up")


def prepare(worker: Worker, definitions: Definitions, revert: bool) -> None:
    """Checks the topics before the definitions are stored, so that a mistyped one changes nothing."""
    with worker.store.read() as connection:
        if generations.was_replaced(connection, definitions) and not revert:
            log.warning("The store has newer definitions than these, and they stay; --revert goes back to these")
            definitions = [g for g in generations.active(connection) if not g.held][-1].definitions
    topics = [topic for table in definitions.tables.values() for topic in table.topics]
    if not topics:
        raise UsageError("no table has topics to read; 'scorestream collect' scores files")
    with Admin(worker.settings) as admin:
        admin.describe(topics)
        admin.ensure_own_topics(record_topics=topics)
        adopt(worker.store, definitions, worker.clock, replay=True)
        Watch(worker.store, admin, worker.clock).step()


class _Finish:
    """Stops the worker once every table's topics are read as far as they reached when it began."""

    def __init__(self, worker: Worker, began: int, on_progress: OnProgress) -> None:
        self._worker, self._began, self._on_progress = worker, began, on_progress
        self._most_lag = 0
        self.reached = False

    def check(self) -> None:
        with self._worker.store.read() as connection:
            awaited = _awaited(connection, self._began)
            lag = sum(at.lag for at in logs.positions_of(connection, [stream.id for stream in awaited]))
        for stream in awaited:
            if stream.stopped and all(other.stopped for other in awaited):
                catch_up(self._worker.store, self._worker.clock)
                raise ScorestreamError(f"table '{stream.table_name}' is stopped: {stream.stopped}")
        self._most_lag = max(self._most_lag, lag)
        self._on_progress(self._most_lag - lag, self._most_lag)
        if not awaited:
            self.reached = True
            self._worker.stop()


def _awaited(connection: sa.Connection, began: int) -> list[streams.Stream]:
    generation, every = generations.active(connection)[-1], streams.every(connection)
    read = (
        every[number] for table, number in generation.streams.items() if generation.definitions.tables[table].topics
    )
    return [stream for stream in read if stream.read_until < began]
