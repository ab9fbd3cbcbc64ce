"""Servers that start on first use and serve the whole run.

The main pytest process owns them, since it outlasts every xdist worker. Workers ask it over a Unix socket.
"""

import os
import threading
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Client, Listener

import psutil
import pytest


class Unavailable(Exception):
    """This machine cannot run the server. The text says how to get one."""


def skip_or_fail(reason):
    """CI must run every test; elsewhere a missing tool is no fault of the code."""
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


class Owner:
    def __init__(self):
        self._running = ExitStack()
        self._outcomes = {}
        self._listener = Listener(family="AF_UNIX")
        self.address = self._listener.address
        threading.Thread(target=self._serve, daemon=True, name="test servers").start()

    def close(self):
        self._running.close()
        self._listener.close()

    def _serve(self):
        while True:
            try:
                connection = self._listener.accept()
            except OSError:
                return
            with connection, suppress(EOFError, OSError):
                connection.send(self._outcome(connection.recv()))

    def _outcome(self, server):
        if server not in self._outcomes:
            try:
                self._outcomes[server] = self._running.enter_context(server())
            except Unavailable as error:
                self._outcomes[server] = error
            except Exception as error:
                self._outcomes[server] = RuntimeError(f"{server.__name__} did not start: {error!r}")
        return self._outcomes[server]


def ask(address, server):
    """What `server`, a context manager at the top of an importable module, yields. It must be picklable."""
    with Client(address) as connection:
        connection.send(server)
        outcome = connection.recv()
    if isinstance(outcome, Unavailable):
        skip_or_fail(str(outcome))
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


@contextmanager
def frozen(pid):
    """Within the block, a process of the test's own and its children accept connections and answer nothing."""
    server = psutil.Process(pid)
    server.suspend()
    children = server.children()
    try:
        _each(psutil.Process.suspend, children)
        yield
    finally:
        _each(psutil.Process.resume, [*children, server])


def _each(action, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)
