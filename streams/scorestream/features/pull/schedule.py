"""Polls each table when it is due, for a worker and for `pull --follow`."""

import logging

from scorestream.clock import SECOND, Clock
from scorestream.errors import ScorestreamError
from scorestream.features.pull.destinations import Interrupted
from scorestream.features.pull.polling import Wishes
from scorestream.features.pull.puller import Puller
from scorestream.storage import generations, pulls
from scorestream.storage.database import Store, StoreError

log = logging.getLogger(__name__)


class Schedule:
    """A table is due once nobody has polled it for its `every`. With `at_once`, each is also due at first."""

    def __init__(self, puller: Puller, store: Store, clock: Clock, at_once: bool = False) -> None:
        self._puller, self._store, self._clock = puller, store, clock
        self._hurried: dict[str, bool] = {}
        self._at_once = at_once
        self._said: dict[str, list[str]] = {}  # by table, what was last logged

    def step(self) -> bool:
        """False if no table was due. A table that fails is logged, and tried again when it is next due."""
        with self._store.read() as connection:
            # The newest definitions, since a rebuild may be waiting for the pull that they bring.
            d = [one for one in generations.active(connection) if not one.held][-1].definitions
            last, now = pulls.every(connection), self._clock()
        due = [
            name
            for name, table in d.tables.items()
            if table.pull
            if name not in last
            or self._hurried.get(name, self._at_once)
            or abs(now - last[name].alive_at) >= table.pull.every * SECOND
        ]
        for table in due:
            self._hurried[table] = False
            try:
                polled = self._puller.poll(d, table, Wishes(in_turns=True))
            except StoreError:
                raise
            except ScorestreamError as error:
                self._say(table, logging.INFO if isinstance(error, Interrupted) else logging.ERROR, [str(error)])
            else:
                self._hurried[table] = polled.unfinished
                log.debug("%s", polled)
                if polled.warnings or polled.changed:
                    self._say(table, logging.WARNING, polled.warnings)
        return bool(due)

    def _say(self, table: str, level: int, lines: list[str]) -> None:
        for line in lines if lines != self._said.get(table) else ():
            log.log(level, "%s", line[:1].upper() + line[1:])
        self._said[table] = lines
