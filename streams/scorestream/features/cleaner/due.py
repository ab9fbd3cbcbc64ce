"""Counts the rows that are due for the page, which must neither wait for a large table nor scan it at each refresh."""

import threading
from concurrent.futures import Future, wait
from weakref import WeakKeyDictionary

from scorestream.clock import MINUTE, Clock
from scorestream.features.cleaner import foreground, tables
from scorestream.features.cleaner.foreground import Counted
from scorestream.model.definitions.model import Definitions
from scorestream.storage.database import Store

_KEPT_FOR = 10 * MINUTE
_WAIT_SECONDS = 0.3

_latest: WeakKeyDictionary[Store, tuple[object, Future[Counted]]] = WeakKeyDictionary()
_lock = threading.Lock()


def rows_due(store: Store, d: Definitions, clock: Clock) -> Counted | None:
    """None while they are being counted. A count holds for ten minutes, or until a rule changes or a run ends."""
    with store.read() as connection:
        ended = {run.id for run in tables.last_runs(connection).values()} - {r.id for r in tables.open_runs(connection)}
    basis = (d.cleaner, ended, clock() // _KEPT_FOR)
    with _lock:
        if store not in _latest or (_latest[store][0] != basis and _latest[store][1].done()):
            _latest[store] = basis, Future()
            threading.Thread(target=_count, args=(store, d, clock, _latest[store][1]), daemon=True).start()
        counted_for, counting = _latest[store]
    return counting.result() if wait([counting], _WAIT_SECONDS).done and counted_for == basis else None


def _count(store: Store, d: Definitions, clock: Clock, result: Future[Counted]) -> None:
    try:
        result.set_result(foreground.count(store, d, clock, list(d.cleaner.rules)))
    except Exception as error:  # the page would otherwise wait for ever
        result.set_result(Counted({}, dict.fromkeys(d.cleaner.rules, str(error))))
