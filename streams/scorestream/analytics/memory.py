"""What a reader keeps from one snapshot to the next."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_T = TypeVar("_T")

_MOST_BYTES = 96 * 2**20
_LEAST_WEIGHT = 64 * 2**10  # so that small results are bounded in number


class Memory:
    """One result a slot, each with the version of what it was made from. The least recently used go first."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._slots: OrderedDict[Hashable, tuple[object, Any, float]] = OrderedDict()
        self._room: float = most_bytes
        self._lock = threading.Lock()

    def last(self, slot: Hashable) -> Any:
        """The slot's result, of whichever version, or None."""
        with self._lock:
            return self._slots.get(slot, (None, None, 0))[1]

    def recall(self, slot: Hashable, version: object, work: Callable[[], _T]) -> _T:
        """The slot's result if it is of that version, and else that of `work`. Threads may do the same work twice."""
        with self._lock:
            if (held := self._slots.get(slot)) and held[0] == version:
                self._slots.move_to_end(slot)
                known: _T = held[1]
                return known
        result = work()
        weight = max(_LEAST_WEIGHT, result.estimated_size() if hasattr(result, "estimated_size") else 0)
        with self._lock:
            self._room += self._slots.pop(slot, (None, None, 0))[2] - weight
            self._slots[slot] = (version, result, weight)
            while self._room < 0:
                self._room += self._slots.popitem(last=False)[1][2]
        return result
