"""The pace at which a worker tries again while Kafka or the store is away."""

import threading
from collections.abc import Iterator
from itertools import count

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0  # seconds


def attempts(stopping: threading.Event) -> Iterator[int]:
    """Counts from 0: at once, and then after ever longer pauses, until `stopping` is set."""
    pause = _FIRST_PAUSE
    for attempt in count():
        yield attempt
        if stopping.wait(pause):
            return
        pause = min(2 * pause, _LONGEST_PAUSE)
