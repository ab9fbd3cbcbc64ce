"""What becomes of a Kafka client in a forked child, where its threads do not exist."""

import ctypes
import os
import weakref
from typing import Protocol


class Owner(Protocol):
    def _disown(self) -> None:
        """Called in the child, right after the fork."""


_owners: "weakref.WeakValueDictionary[int, Owner]" = weakref.WeakValueDictionary()


def disown_in_children(owner: Owner) -> None:
    _owners[id(owner)] = owner


def _after_fork() -> None:
    for owner in _owners.values():
        # Never freed, not even at exit. Freeing a client joins its threads, whose ids the child's own threads reuse.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
        owner._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
