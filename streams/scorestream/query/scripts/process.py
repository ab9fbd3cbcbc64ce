"""Calls a user's function in a process of its own, in batches, with a time limit for each call."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any, Self

from pebble import ProcessExpired, ProcessPool

from scorestream.model.definitions.script import Script
from scorestream.query.scripts import ScriptHalted, child
from scorestream.query.scripts.child import ScriptResult

__all__ = ["ScriptProcess", "ScriptResult"]

_BATCH = 5000
_LOADING_SECONDS = 60
_GRACE = 0.25  # seconds for a batch's results to arrive


class ScriptProcess:
    """The process starts with the first call and stays until `close`. Threads take turns.

    A result must be of the script's `returns`, or None. Without `typed`, it may be anything that JSON can hold.
    """

    def __init__(self, script: Script, *, typed: bool = True, folder: str | None = None) -> None:
        file, _, function = script.function.rpartition(":")
        returns = script.returns if typed else None
        self._code = child.Code(script.source or "", function, script.module, file, script.folder or folder, returns)
        self._name = script.function
        self._context = multiprocessing.get_context("spawn")  # a fork would inherit locks and Kafka clients
        self._calling: Any = self._context.RawValue(ctypes.c_longlong)
        self._pool: ProcessPool | None = None
        self._group: int | None = None
        self._turn = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, calls: Sequence[Sequence[object]], timeout: float) -> Iterator[ScriptResult]:
        """An outcome for each tuple of arguments, in order. Calls are made as their outcomes are asked for.

        A call that takes more than `timeout` seconds is stopped, and the few just before it are made again.
        Raises `ScriptHalted` if the function cannot be loaded.
        """
        done = 0
        fatal: dict[int, str] = {}  # the calls that ended the process
        suspected = set()
        while done < len(calls):
            if done in fatal:
                yield ScriptResult(error=fatal.pop(done))
                done += 1
                continue
            batch = calls[done : min([done + _BATCH, *fatal])]
            with self._turn:
                outcomes = []
                try:
                    outcomes = self._attempt(batch, timeout)
                except TimeoutError:
                    fatal[done + self._calling.value] = child.too_slow(timeout)
                except (ProcessExpired, BrokenProcessPool):
                    # Only the second time is it the call's fault: the process may have been killed from outside.
                    if (position := done + self._calling.value) in suspected:
                        fatal[position] = "it ended its process"
                    suspected.add(position)
            yield from map(ScriptResult._make, outcomes)
            done += len(outcomes)

    def close(self) -> None:
        """Ends the process, and all that it started."""
        with self._turn:
            if self._pool:
                self._pool.stop()  # type: ignore[no-untyped-call]
            if self._group and sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._group, signal.SIGKILL)
            if self._pool:
                with suppress(RuntimeError):  # the garbage collector may call from one of the pool's own threads
                    self._pool.join()
            self._pool = self._group = None

    def _attempt(self, batch: Sequence[Sequence[object]], timeout: float) -> list[tuple[Any, str | None]]:
        self._calling.value = 0
        try:
            pool = self._pool if self._pool and self._pool.active else self._started(timeout)
            return pool.schedule(child.call, (batch, timeout), timeout=timeout + child.TURN + _GRACE).result()
        except BaseException:
            self.close()
            raise

    def _started(self, timeout: float) -> ProcessPool:
        self.close()
        pool = self._pool = ProcessPool(1, initializer=child.start, initargs=(self._calling,), context=self._context)
        limit = max(timeout, _LOADING_SECONDS)
        try:
            self._group = pool.schedule(os.getpid).result(limit)
            problem = pool.schedule(child.load, (self._code,)).result(limit)
        except TimeoutError:
            problem = f"loading it took more than {limit:g} s"
        except (ProcessExpired, BrokenProcessPool):
            problem = "its process ended"
        if problem:
            raise ScriptHalted(f"cannot load {self._name}: {problem}")
        return pool
