"""Caches what reading scores works out, from one snapshot to the next."""

import threading
from collections.abc import Callable, Hashable
from copy import copy
from typing import Any, TypeVar

from cachetools import LRUCache

_T = TypeVar("_T")

_MOST_BYTES = 96 * 2**20
_LEAST_BYTES = 64 * 2**10  # so that small results are bounded in number


class Cache:
    """One result a slot, each with the version of what it was made from. The least recently used go first."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._slots: LRUCache[Hashable, tuple[object, Any, int]] = LRUCache(most_bytes, getsizeof=lambda held: held[2])
        self._lock = threading.Lock()
        self._keys: tuple[Hashable, ...] = ()

    def under(self, key: Hashable) -> "Cache":
        """Other slots within the same room."""
        other = copy(self)
        other._keys = (*self._keys, key)
        return other

    def last(self, slot: Hashable) -> Any:
        """The slot's result, of whichever version, or None."""
        with self._lock:
            return self._slots.get((self._keys, slot), (None, None))[1]

    def recall(self, slot: Hashable, version: object, work: Callable[[], _T]) -> _T:
        """The slot's result if it is of that version, and else that of `work`. Threads may do the same work twice."""
        slot = (self._keys, slot)
        with self._lock:
            held = self._slots.get(slot)
        if held and held[0] == version:
            known: _T = held[1]
            return known
        result = work()
        size = max(_LEAST_BYTES, result.estimated_size() if hasattr(result, "estimated_size") else 0)
        with self._lock:
            self._slots.pop(slot, None)
            if size <= self._slots.maxsize:
                self._slots[slot] = (version, result, size)
        return result
