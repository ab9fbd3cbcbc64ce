"""Runs the HTTP server, beside a worker or alone."""

import logging
import os
import selectors
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from scorestream.clock import Clock
from scorestream.errors import ScorestreamError, UsageError
from scorestream.settings import Settings, is_loopback
from scorestream.storage import tokens
from scorestream.web.site import Site

if TYPE_CHECKING:
    import uvicorn

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 3
_SWEEP_SECONDS = 15


@contextmanager
def serving(settings: Settings, clock: Clock, *, awaits_worker: bool = True) -> Iterator[Site]:
    """Serves on a thread until the block ends. Give `Site.attach` to `run` as its `on_start`."""
    with closing(Site(settings, clock, awaits_worker=awaits_worker)) as site, _listen(site) as listener:
        thread = _Thread(site, listener)
        thread.start()
        try:
            yield site
        finally:
            thread.stop()


def serve(settings: Settings, clock: Clock, on_listening: Callable[[str], None] = lambda address: None) -> None:
    """Serves until SIGTERM or SIGINT."""
    with closing(Site(settings, clock)) as site:
        with site.store.read() as connection:
            if not is_loopback(settings.http_host) and not site.groups and not tokens.every(connection):
                raise UsageError(
                    f"{settings.http} is not a loopback address, so it needs a token: 'scorestream tokens create NAME'"
                )
        # Uvicorn drains on either signal and then raises it again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), _listen(site) as listener, _sweeping(site):
            on_listening(site.address)
            _server(site).run([listener])


@contextmanager
def _sweeping(site: Site) -> Iterator[None]:
    """An erased record must leave the state folder also while nobody asks for anything."""
    ended = threading.Event()

    def sweep() -> None:
        while not ended.wait(_SWEEP_SECONDS):
            with suppress(ScorestreamError):
                site.reader.sweep()

    threading.Thread(target=sweep, name="sweeper", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _listen(site: Site) -> socket.socket:
    host, port = site.settings.http_host, site.settings.http_port
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", 0) or 0
        reason = os.strerror(number).lower() if number > 0 else "no such host"
        raise ScorestreamError(f"cannot listen on {site.settings.http}: {reason}; choose another with --http") from None
    # Connections inherit this. Without it, each answer's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    site.address = f"http://{site.settings.http.rpartition(':')[0]}:{listener.getsockname()[1]}"
    log.info(
        "Pages and API at %s%s", site.address, "" if is_loopback(host) else ", for those who sign in or hold a token"
    )
    return listener


def _server(site: Site) -> "uvicorn.Server":
    import uvicorn

    from scorestream.web.app import make_app

    return uvicorn.Server(
        uvicorn.Config(
            make_app(site),
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )


class _Thread(threading.Thread):
    """It loads the app only when the first client connects, so a worker starts no later for it."""

    def __init__(self, site: Site, listener: socket.socket) -> None:
        super().__init__(name="web", daemon=True)
        self._site, self._listener = site, listener
        self._bell, self._button = socket.socketpair()
        self._server: uvicorn.Server | None = None
        self._stopping = False

    def run(self) -> None:
        with selectors.DefaultSelector() as waiting:
            for source in (self._listener, self._bell):
                waiting.register(source, selectors.EVENT_READ)
            waiting.select()
        if not self._stopping:
            self._server = _server(self._site)
        if self._server and not self._stopping:
            self._server.run([self._listener])

    def stop(self) -> None:
        self._stopping = True
        self._button.close()
        if self._server:
            self._server.should_exit = True
        self.join()
        self._bell.close()
