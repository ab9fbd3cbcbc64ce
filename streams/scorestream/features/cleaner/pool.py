"""The cleaner's producers and consumers in one process. They run on threads, and `step` records their progress."""

import logging
import time
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from scorestream.clock import SECOND, Clock
from scorestream.errors import ScorestreamError
from scorestream.features.cleaner import runs, tables
from scorestream.features.cleaner.databases import TimedOut
from scorestream.features.cleaner.opening import LazyCleanable
from scorestream.features.cleaner.spec import RunSpec
from scorestream.features.cleaner.tables import Chunk, CleanerRun, State
from scorestream.model.definitions.model import Definitions
from scorestream.storage.database import Store, StoreAway

log = logging.getLogger(__name__)

_MOST_THREADS = 64


class _Outcome(NamedTuple):
    state: State
    result: Any  # a Split, or how many were deleted; None after a failure
    message: str | None
    spent: int


class WorkerPool:
    """Any number may share a store: leases keep them within `max_producers` and `max_consumers` between them."""

    def __init__(self, store: Store, clock: Clock, wake: Callable[[], object]) -> None:
        """`wake` is called, from any thread, when there is a reason to step again."""
        self._store, self._clock, self._wake = store, clock, wake
        self._owner = uuid.uuid4().hex
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "cleaner")
        self._working: dict[Future[_Outcome], tuple[int, Chunk | None]] = {}  # without a chunk, it produces
        self._opened: dict[int, LazyCleanable] = {}  # by run
        self._renewed = 0

    @property
    def busy(self) -> bool:
        return bool(self._working)

    def step(self, d: Definitions, only: Collection[int] | None = None) -> bool:
        """Records what is done and takes on more, of the runs in `only` or else of all that are not run by hand.

        False once none of them is open and switched on.
        """
        done, now = [future for future in self._working if future.done()], self._clock()
        until = now + d.cleaner.lease * SECOND
        with self._store.write() as connection:
            if due := until > self._renewed + d.cleaner.lease * SECOND // 4:
                tables.renew(connection, self._owner, until)
            for future in done:
                self._record(connection, *self._working[future], future.result(), now)
            every = tables.open_runs(connection)
            ours = [run for run in every if (not run.by_hand if only is None else run.id in only)]
            ours = [run for run in ours if not self._ends(connection, d, run, now)]
            for run in ours if due else ():
                tables.update_run(connection, run.id, alive_at=now)
            active = runs.active_rules(connection, d) if ours else []
            ours = [run for run in ours if run.rule in active]
            taken = self._take(connection, d, every, ours, now, until)
        self._renewed = until if due else self._renewed
        for future in done:
            del self._working[future]
        for run, chunk in taken:
            self._hand_out(d, run, chunk)
        for number in self._opened.keys() - {run.id for run in ours} - {run for run, _ in self._working.values()}:
            self._opened.pop(number).close()
        return bool(ours) or self.busy

    def close(self) -> None:
        """Finishes the work under way, so that no lease is left to run out."""
        self._threads.shutdown()
        for opened in self._opened.values():
            opened.close()
        if self._working:
            with suppress(StoreAway), self._store.write() as connection:
                for future, work in self._working.items():
                    self._record(connection, *work, future.result(), self._clock())

    def _record(self, connection: sa.Connection, number: int, chunk: Chunk | None, outcome: _Outcome, now: int) -> None:
        for run in tables.latest_runs(connection, id=number):
            values: dict[str, Any] = {"spent": run.spent + outcome.spent, "alive_at": now}
            if chunk:
                deleted = outcome.result or 0
                tables.end_chunk(connection, run, chunk, self._owner, outcome.state, deleted, outcome.message)
            elif run.owner == self._owner:
                bounds, position = outcome.result or ([], None)
                tables.add_chunks(connection, run, bounds)
                values |= {"position": position, "cut": position is None, "owner": None, "leased_until": 0}
            if outcome.message and run.is_open and run.failure != "error":
                values |= {"failure": outcome.state, "message": outcome.message}
            tables.update_run(connection, number, **values)

    def _ends(self, connection: sa.Connection, d: Definitions, run: CleanerRun, now: int) -> bool:
        state: State
        if run.cut and run.chunks_done == run.chunks:
            state, message = run.failure or "complete", run.message
        elif run.spent > d.cleaner.run_timeout * SECOND:
            state, message = "timeout", f"it took more than {d.cleaner.run_timeout} s (run_timeout)"
        elif not runs.is_current(d, run):
            state, message = "error", runs.CHANGED
        else:
            return False
        tables.end_run(connection, run.id, state, message, now)
        if message and not run.by_hand:
            log.warning("Cleaner rule '%s' ended in %s: %s", run.rule, state, message)
        return True

    def _take(
        self,
        connection: sa.Connection,
        d: Definitions,
        every: list[CleanerRun],
        ours: list[CleanerRun],
        now: int,
        until: int,
    ) -> list[tuple[CleanerRun, Chunk | None]]:
        kinds = {run.id: d.cleaner.rules[run.rule].kind for run in ours}
        # Versions go only as far as the scores have, so they wait for them.
        awaited = "scores" in kinds.values()
        ready = {run.id: run for run in ours if not (awaited and kinds[run.id] == "versions")}
        room = d.cleaner.max_producers - sum(run.leased_until > now for run in every)
        unsplit = [run for run in ready.values() if not run.cut and run.leased_until <= now]
        # The one that has had least time goes first, so that a huge table does not hold up the others.
        producing = sorted(unsplit, key=lambda run: run.spent)[: max(0, room)]
        for run in producing:
            tables.update_run(connection, run.id, state="processing", owner=self._owner, leased_until=until)
        chunks = tables.lease_chunks(connection, ready, d.cleaner.max_consumers, self._owner, now, until)
        return [*((run, None) for run in producing), *((ready[chunk.run], chunk) for chunk in chunks)]

    def _hand_out(self, d: Definitions, run: CleanerRun, chunk: Chunk | None) -> None:
        if run.id not in self._opened:
            self._opened[run.id] = LazyCleanable(self._store, d, RunSpec.model_validate_json(run.terms))
        future = self._threads.submit(_work, self._opened[run.id], run, chunk)
        self._working[future] = (run.id, chunk)
        future.add_done_callback(lambda _: self._wake())


def _work(opened: LazyCleanable, run: CleanerRun, chunk: Chunk | None) -> _Outcome:
    """Never raises: another database's fault stops neither the other chunks nor the worker."""
    began, result, message = time.monotonic_ns(), None, None
    state: State = "complete"
    try:
        result = opened.target.clean(chunk.bounds, dry=False) if chunk else opened.target.split(run.position)
    except Exception as error:
        state = "timeout" if isinstance(error, TimedOut) else "error"
        message = str(error) if isinstance(error, ScorestreamError) else f"{type(error).__name__}: {error}"
        message = message.partition("\n")[0].replace("\0", "")[:1000]
    return _Outcome(state, result, message, (time.monotonic_ns() - began) // 1000)
