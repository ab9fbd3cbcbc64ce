"""The workers of a fault run, kept at strength as a supervisor would keep them."""

import signal
import threading
import time
from functools import partial
from itertools import count

from tests.chaos import traps
from tests.support.forked import Forked


class Supervisor:
    """Runs for a `with` block. `failures` lists each worker that ended otherwise than it was made to."""

    def __init__(self, folder, env, size, fenced):
        self.size, self.failures, self.traps = size, [], folder / "traps"
        self.traps.mkdir()
        self._folder, self._env, self._prepare = folder, env, partial(traps.install, self.traps, fenced)
        self._working, self._leaving, self._doomed = [], [], set()
        self.may_end_with = set()
        self._numbers = count(1)
        self._lock, self._ending = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._supervise)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._thread.join()
        for worker in self._working + self._leaving:
            worker.kill()

    def signal(self, random, number):
        """To one of the workers, which is the result. None if there is none just now."""
        with self._lock:
            if not (started := [worker for worker in self._working if worker.said]):
                return None
            worker = random.choice(started)
            if number == signal.SIGKILL:
                self._doomed.add(worker)
            elif number == signal.SIGTERM:
                self._working.remove(worker)
                self._leaving.append(worker)
            worker.signal(number)
        return worker

    def thaw(self, worker):
        with self._lock:
            worker.signal(signal.SIGCONT)

    def caught(self, number):
        """The workers that have run into a trap with that signal since the last call."""
        with self._lock:
            found = [worker for worker in self._working + self._leaving if self._mark(worker, number).exists()]
            for worker in found:
                self._mark(worker, number).unlink()
        return found

    def stop_all(self, timeout=60):
        """Stops them all with SIGTERM."""
        with self._lock:
            self.size, self._leaving, self._working = 0, self._leaving + self._working, []
            for worker in self._leaving:
                worker.signal(signal.SIGTERM)
        deadline = time.monotonic() + timeout
        while self._leaving and time.monotonic() < deadline:
            time.sleep(0.1)
        with self._lock:
            for worker in self._leaving:
                worker.signal(signal.SIGUSR1)
                self.failures.append(f"{worker.log} did not end on SIGTERM")

    def _mark(self, worker, number):
        return traps.trap(self.traps, worker.pid, number)

    def _supervise(self):
        while not self._ending.wait(0.1):
            with self._lock:
                for group, good in ((self._working, None), (self._leaving, 0)):
                    for worker in [worker for worker in group if worker.status is not None]:
                        group.remove(worker)
                        killed = worker in self._doomed or self._mark(worker, signal.SIGKILL).exists()
                        if worker.status not in (-signal.SIGKILL if killed else good, *self.may_end_with):
                            self.failures.append(f"{worker.log} ended with {worker.status}: {worker.said[-300:]}")
                if len(self._working) < self.size:
                    log = self._folder / f"worker-{next(self._numbers)}.log"
                    self._working.append(Forked("run", env=self._env, log=log, prepare=self._prepare))
