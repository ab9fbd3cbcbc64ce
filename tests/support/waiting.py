"""Waiting for a condition, never for a length of time."""

import time


def wait_for(condition, what=None, *, timeout=60.0, interval=0.05):
    """Calls `condition` until it gives something true, and returns that. The timeout only ends a hang."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or condition}; it last gave {result!r}")
        time.sleep(interval)
    return result
