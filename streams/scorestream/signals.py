"""Turns SIGTERM and SIGINT into a call that stops the work."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Within the block, SIGTERM and SIGINT call `stop`. Off the main thread it does nothing."""

    def handle(*_: object) -> None:
        # On a thread, since a handler may interrupt the holder of a lock that `stop` needs.
        threading.Thread(target=stop).start()

    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    former = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
