"""What every request shares: the settings, the store, and the worker if there is one."""

import threading
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

from scorestream.clock import Clock
from scorestream.errors import ScorestreamError, UsageError
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.settings import Settings
from scorestream.storage import generations
from scorestream.storage.database import Store
from scorestream.web.grants import group_grants

if TYPE_CHECKING:
    from scorestream.runtime.worker import Worker
    from scorestream.web.oidc import Provider


class Site:
    """It opens the store on first use, so it can answer while the store is away."""

    def __init__(self, settings: Settings, clock: Clock, *, awaits_worker: bool = False) -> None:
        self.settings, self.clock = settings, clock
        self.groups = group_grants(settings)
        self.worker: Worker | None = None
        self.address = ""  # as a URL, once it listens
        self._awaits_worker = awaits_worker
        self._own: Reader | None = None
        self._opening = threading.Lock()

    def attach(self, worker: "Worker") -> None:
        """From now on it reads through the worker's store, and is ready only while the worker is."""
        self.worker = worker

    @property
    def reader(self) -> Reader:
        if self.worker:
            return self.worker.reader
        if self._own is None:
            # Outside the lock, so that requests do not queue up behind a store that does not answer.
            store = Store(self.settings.store_url, create=False)
            with self._opening:
                if self._own is None:
                    self._own = Reader(store, self.clock)
                else:
                    store.close()
        return self._own

    @property
    def store(self) -> Store:
        return self.reader.store

    @cached_property
    def provider(self) -> "Provider":
        from scorestream.web.oidc import Provider

        if not self.groups:
            raise UsageError("this server has no OpenID provider; SCORESTREAM_OIDC_ISSUER names one")
        return Provider(self.settings)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        return self.reader.snapshot()

    def trouble(self) -> list[str]:
        """Why it is not ready. Empty if it is."""
        if self.worker and (reasons := self.worker.outages()):
            return reasons
        try:
            with self.store.read() as connection:
                generations.served(connection)
        except ScorestreamError as error:
            return [str(error)]
        if self.worker and self.worker.stopping:
            return ["the worker is stopping"]
        return (
            ["the worker is starting"] if self._awaits_worker and not (self.worker and self.worker.agent_names) else []
        )

    def close(self) -> None:
        if self._own:
            self._own.store.close()
