"""What people do meanwhile: edits and loads that they take back, and erasures. Each gives a name to count it under."""

import logging
import threading
from itertools import count, islice

import yaml

from scorestream.clock import system_clock
from scorestream.errors import ScorestreamError
from scorestream.features.cleaner.forgetting import forget
from scorestream.model.definitions.load import load
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.runtime.operations import recollect
from scorestream.runtime.operations.load import load_files
from scorestream.runtime.operations.undo import set_undone
from scorestream.storage import loads
from tests.support.tickets import changes, definitions_of
from tests.support.waiting import wait_for

log = logging.getLogger(__name__)

EDITED, REPLAYED = "edited", "replayed"  # the one is only ever rebuilt from its archive, and the other by a replay

_EDITS = {
    "a mistyped field": {"renamed": {"size": "szie"}},
    "a wrong type": {"fields": {"size": "duration"}},
}


class Mistakes:
    """One at a time, since a new generation would replace the one that is being built."""

    def __init__(self, cluster):
        self._cluster, self._store, self.turn, self._files = cluster, cluster.store, threading.Lock(), count(1)

    def edit(self, random):
        name, d = random.choice(sorted(_EDITS)), yaml.safe_load(definitions_of(self._cluster.topics))
        d["tables"][EDITED] |= _EDITS[name]
        file = self._cluster.folder / f"edit-{next(self._files)}.yaml"
        file.write_text(yaml.safe_dump(d))
        with self.turn:
            for definitions in (load(file), self._cluster.definitions):
                self._rebuild(lambda d=definitions: adopt(self._store, d, system_clock, replay=False), name)
        return f"{name}, and its reversal"

    def undo(self, random):
        file = self._cluster.folder / f"load-{next(self._files)}.jsonl"
        file.write_bytes(b"\n".join(value for _, value in islice(changes(random.random()), 50)))

        def take_back():
            with self._store.read() as connection:
                last = loads.every(connection)[-1]
            try:
                return set_undone(self._store, system_clock, last.id, True)
            except ScorestreamError as error:
                if "undone already" not in str(error):
                    raise
                return True

        with self.turn:
            d = self._cluster.definitions
            _insist(lambda: load_files(self._store, d, [(file, EDITED)], system_clock), "the load")
            self._rebuild(take_back, "the undo")
        return "a load, which is undone"

    def erase(self, random):
        """The workers finish it."""
        key = f"t{random.randint(1, 40)}"
        with self.turn:
            _insist(lambda: forget(self._store, system_clock, EDITED, [key]), "the erasure")
        self._cluster.erased.add((EDITED, key))
        return "an erasure"

    def recollect(self, before):
        """Calls `before` once it is the recollection's turn."""
        with self.turn:
            before()
            d = self._cluster.definitions
            self._rebuild(lambda: recollect.begin(self._store, d, system_clock, [REPLAYED]), "the recollection")

    def _rebuild(self, begin, what):
        _insist(begin, what)
        _insist(lambda: not self._cluster.is_recollecting(), f"{what} to be served")


def _insist(action, what):
    """Tries again after an error, as a person would while the database is away or a recollection is under way."""

    def attempt():
        try:
            return action()
        except ScorestreamError as error:
            log.warning("Trying %s again: %s", what, error)

    wait_for(attempt, what, timeout=300, interval=0.5)
