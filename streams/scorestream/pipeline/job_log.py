"""A job's log as it is written, and the life of a job that one process runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from scorestream.clock import MINUTE, SECOND, Clock
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.model import Definitions
from scorestream.storage import jobs
from scorestream.storage.database import Store
from scorestream.storage.jobs import Kind, Level, Line

HEARTBEAT = 10 * SECOND


@dataclass
class Log:
    clock: Clock
    lines: list[Line] = field(default_factory=list)
    job: int = 0
    inserts: int = 0
    updates: int = 0
    deletes: int = 0
    errors: int = 0
    warnings: int = 0

    def say(self, text: str, level: Level = "info") -> None:
        self.lines.append(Line(self.clock(), level, text))
        self.warnings += level == "warning"

    def reject(self, text: str, count: int) -> None:
        self.say(text, "error")
        self.errors += count

    def end(self, d: Definitions, began: int, stopped: str | None = None) -> dict[str, Any]:
        """Writes the last lines, and gives the job's last values."""
        now, limit = self.clock(), d.limits.query_time_limit
        if now - began > limit * MINUTE:
            self.say(f"It took {(now - began) / MINUTE:.1f} minutes; query_time_limit is {limit:g}", "warning")
        if stopped:
            self.say(stopped, "error")
        figures = {name: getattr(self, name) for name in ("inserts", "updates", "deletes", "errors", "warnings")}
        self.say("Statistics: " + ", ".join(f"{name} {count}" for name, count in figures.items()))
        self.say("Collection stopped" if stopped else "Collection ended")
        state = "stopped" if stopped else "collected with errors" if self.errors else "collected"
        return figures | {"state": state, "alive_at": now}


@contextmanager
def running(store: Store, d: Definitions, clock: Clock, kind: Kind, name: str) -> Iterator[Log]:
    """A job that is collecting while the block runs, and stopped if that raises."""
    began, log = clock(), Log(clock)
    with store.write() as connection:
        log.job = jobs.add(connection, (), kind=kind, name=name, state="collecting", began_at=began, alive_at=began)
    try:
        with alive(store, clock, log.job):
            yield log
    except BaseException as failure:
        with suppress(ScorestreamError), store.write() as connection:
            last = log.end(d, began, str(failure) or "It was interrupted")
            jobs.update(connection, log.job, log.lines, generation=None, **last)
        raise
    with store.write() as connection:
        last = log.end(d, began)
        jobs.update(connection, log.job, log.lines, **last)


@contextmanager
def alive(store: Store, clock: Clock, job: int) -> Iterator[None]:
    """Gives signs of life for the job while the block runs."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT / SECOND):
            with suppress(ScorestreamError), store.write() as connection:
                jobs.touch(connection, job, clock())

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
