"""A contender's process, watched from outside in the same way whatever it is written in."""

import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from benchmarks.figures import RATE, Sample
from scorestream.errors import ScorestreamError

STARTED, FINISHED = "reading from", "caught up"
TIMEOUT = 3600
_ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Reading:
    """Both count from the start of the process."""

    seconds: float
    cpu_seconds: float


class Watched:
    """Starts `command` in `folder`, and stops it on leaving the `with` block."""

    def __init__(self, command: Sequence[str], folder: Path, variables: Mapping[str, str] | None = None) -> None:
        # The caller's own settings must not point a benchmark at a real store or cluster.
        inherited = {name: text for name, text in os.environ.items() if not name.startswith("SCORESTREAM_")}
        inherited.pop("_RJEM_MALLOC_CONF", None)  # importing Polars has set it; a user's shell has none
        self.peak_mb = self.mapped_mb = 0.0  # the most anonymous memory, and the most pages of files
        self._name = folder.name
        self._lines: list[tuple[str, Reading]] = []
        self._ended = threading.Event()
        self._began = time.perf_counter()
        self._child = subprocess.Popen(
            command,
            cwd=folder,
            env={**inherited, "PYTHONPATH": os.pathsep.join(map(str, (_ROOT / "streams", _ROOT))), **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._process = psutil.Process(self._child.pid)
        self._last = Reading(0, 0)
        for watch in (self._read_lines, self._sample_memory):
            threading.Thread(target=watch, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._child.terminate()
        if not self._ended.wait(30):
            self._child.kill()
        self._child.wait()

    def kill(self) -> None:
        self._child.kill()

    def now(self) -> Reading:
        cpu_seconds = self._last.cpu_seconds
        with suppress(psutil.NoSuchProcess):
            cpu_seconds = sum(self._process.cpu_times()[:4])
        self._last = Reading(time.perf_counter() - self._began, cpu_seconds)
        return self._last

    def written(self) -> int | None:
        """The bytes that it has sent to the disk so far; None where the system does not count them."""
        return self._process.io_counters().write_bytes if hasattr(self._process, "io_counters") else None

    def said(self, words: str) -> Reading:
        """Waits for the first line of output that holds `words`, and gives the reading taken when it came."""
        deadline = time.perf_counter() + TIMEOUT
        while True:
            over = self._ended.wait(0.05) or time.perf_counter() > deadline
            for line, reading in self._lines:
                if words in line:
                    return reading
            if over:
                raise self._failure(f"never said {words!r}")

    def keeps_running(self, seconds: float) -> None:
        """Waits that long, and raises if the process ends."""
        if self._ended.wait(seconds):
            raise self._failure("ended")

    def ended(self) -> Reading:
        """Waits for the process to end by itself, and well."""
        if not self._ended.wait(TIMEOUT) or self._child.wait() != 0:
            raise self._failure("did not end well")
        return self._last

    def backlog(self, case: str, contender: str, changes: int) -> Sample:
        """Waits for a process that reads `changes` and then ends by itself."""
        start, end = self.said(STARTED), self.said(FINISHED)
        whole = self.ended()
        rate = changes / (end.seconds - start.seconds)
        cpu_seconds = end.cpu_seconds - start.cpu_seconds
        return Sample(case, contender, rate, RATE, changes, cpu_seconds, self.peak_mb, whole.seconds, self.mapped_mb)

    def whole(self, case: str, contender: str, size: int) -> Sample:
        """Waits for the process to end by itself, and gives its time from start to exit."""
        end = self.ended()
        return Sample(case, contender, end.seconds, "s", size, end.cpu_seconds, self.peak_mb, None, self.mapped_mb)

    def _failure(self, what: str) -> ScorestreamError:
        return ScorestreamError(
            f"{self._name} {what}. Its last lines:\n{''.join(line for line, _ in self._lines[-40:])}"
        )

    def _read_lines(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as output:
            for line in output:
                self._lines.append((line, self.now()))
        self.now()
        self._ended.set()

    def _sample_memory(self) -> None:
        # The kernel's own peak (ru_maxrss) starts at the parent's size, so it is of no use here.
        with suppress(psutil.NoSuchProcess):
            while not self._ended.wait(0.02):
                memory = self._process.memory_info()
                mapped = getattr(memory, "shared", 0)  # only Linux tells them apart
                self.peak_mb = max(self.peak_mb, (memory.rss - mapped) / 1e6)
                self.mapped_mb = max(self.mapped_mb, mapped / 1e6)
