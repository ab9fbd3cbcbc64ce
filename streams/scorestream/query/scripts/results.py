"""Gives a script's result for each row of arguments, stores new results, and turns failures into dead letters."""

import hashlib
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.connectors.formats.batches import Rejected
from scorestream.engine.fingerprint import stored_identity
from scorestream.engine.scripts import FAILED, RESULT
from scorestream.engine.versions import AT, INPUT, KEY, OFFSET, SEPARATOR
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.script import Script
from scorestream.model.expressions.tree import DECIMAL_PLACES, DTYPES
from scorestream.query.scripts import ScriptHalted
from scorestream.query.scripts.process import ScriptProcess, ScriptResult
from scorestream.storage import dead_letters, script_results, streams
from scorestream.storage.database import Store
from scorestream.storage.frames import pack

CAUSE = "script"

_CALL = "::call"  # a digest of the arguments, which are not themselves kept
_ERROR = "::error"
_AT_ONCE = 100_000
_UNSAVED_SECONDS = 5  # of work that a crash may undo

_caches: weakref.WeakKeyDictionary[Store, dict[str, "_ResultCache"]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Failures:
    store: Store
    stream: int
    limit: int
    clock: Clock
    run_began: int | None
    script: str
    versions: pl.DataFrame  # KEY, AT, INPUT and OFFSET for each row of arguments

    def note(self, errors: pl.Series) -> int:
        """Takes each row's error or null, and says how many more there is room for. A version counts once, ever.

        Past the limit it raises `ScriptHalted`, and stops the table unless the run is one that ends.
        """
        failed = self.versions.select(INPUT, OFFSET, AT, KEY, errors).drop_nulls(errors.name)
        letters = [self._letter(*row) for row in failed.unique([INPUT, OFFSET]).sort(INPUT, OFFSET).iter_rows()]
        with self.store.read() as connection:
            stream, room = self._room(connection)
            if not dead_letters.unheard_of(connection, stream.table_name, letters):
                return room
        with self.store.write() as connection:
            stream, room = self._room(connection)
            letters = dead_letters.unheard_of(connection, stream.table_name, letters)
            dead_letters.add(connection, stream.table_name, letters[:room], self.clock())
            if len(letters) <= room:
                return room - len(letters)
            why = f"more than {self.limit:,} records had errors (max_errors); the next one: {letters[room].reason}"
            if self.run_began is None and not stream.stopped:
                streams.update(connection, stream.id, stopped=why)
        raise ScriptHalted(f"table '{stream.table_name}' is stopped: {why}")

    def _room(self, connection: sa.Connection) -> tuple[streams.Stream, int]:
        if (stream := streams.find(connection, self.stream)) is None:
            raise ScriptHalted("the definitions were replaced meanwhile")
        since = stream.errors_count_from(self.clock(), self.run_began)
        room = self.limit - dead_letters.count(connection, stream.table_name, since)
        return stream, 0 if stream.stopped else max(0, room)

    def _letter(self, input_id: int, offset: int, at: int, key: str, error: str) -> Rejected:
        reason = f"the script '{self.script}' failed on record '{key.replace(SEPARATOR, ', ')}': {error}"
        return Rejected(input_id, offset, at, CAUSE, reason, None, key.encode())


def results_of(
    store: Store, d: Definitions, name: str, arguments: pl.DataFrame, failures: Failures | None
) -> pl.DataFrame:
    """RESULT and FAILED, row for row."""
    script = d.scripts[name]
    identity = stored_identity(script, arguments.dtypes)
    cache = _caches.setdefault(store, {}).setdefault(identity, _ResultCache(identity, script))
    distinct = arguments.unique(maintain_order=True)
    distinct = distinct.with_columns(_digests(distinct))
    calls = arguments.join(distinct, on=arguments.columns, how="left", nulls_equal=True, maintain_order="left")
    while True:
        known = cache.recall(store, distinct[_CALL])
        found = calls.select(_CALL).join(known, on=_CALL, how="left", maintain_order="left")
        room = failures.note(found[_ERROR]) if failures else None
        if len(known) == len(distinct):
            return found.select(RESULT, pl.col(_ERROR).is_not_null().alias(FAILED))
        missing = distinct.join(known, on=_CALL, how="anti", maintain_order="left")
        cache.learn(store, missing, d.limits.script_timeout, room)


class _ResultCache:
    """This process's copy of one script's stored results, and the worker process that adds to them."""

    def __init__(self, identity: str, script: Script) -> None:
        self._identity, self._script = identity, script
        self._schema = pl.Schema({_CALL: pl.Binary(), RESULT: DTYPES[script.returns], _ERROR: pl.String()})
        self._known = pl.DataFrame(schema=self._schema)
        self._latest, self._folder = 0, script.folder
        self._process: ScriptProcess | None = None
        self._lock = threading.RLock()

    def recall(self, store: Store, calls: pl.Series) -> pl.DataFrame:
        """The results that there are."""
        if len(found := self._known.filter(_among(calls))) == len(calls):
            return found
        self._catch_up(store)
        return self._known.filter(_among(calls))

    def learn(self, store: Store, missing: pl.DataFrame, timeout: float, room: int | None) -> None:
        """Runs at least the first of the calls, and stops once more than `room` have failed."""
        with self._lock:
            if self._process is None:
                self._process = ScriptProcess(self._script, folder=self._folder)
                weakref.finalize(store, self._process.close)
        missing = missing.head(_AT_ONCE)
        outcomes: list[ScriptResult] = []
        failed, until = 0, time.monotonic() + _UNSAVED_SECONDS
        for outcome in self._process.run(list(_calls(self._script, missing.drop(_CALL))), timeout):
            outcomes.append(outcome)
            failed += outcome.error is not None
            if (room is not None and failed > room) or time.monotonic() > until:
                break
        values, errors = map(list, zip(*outcomes, strict=True))
        if self._script.returns == "decimal":
            values = [value if value is None else f"{value:.{DECIMAL_PLACES}f}" for value in values]
        results = pl.Series(values, dtype=pl.String if self._script.returns == "decimal" else self._schema[RESULT])
        new = {_CALL: missing[_CALL].head(len(outcomes)), RESULT: results, _ERROR: pl.Series(errors, dtype=pl.String)}
        self._keep(store, pl.DataFrame(new).cast(self._schema))

    def _keep(self, store: Store, new: pl.DataFrame) -> None:
        """The first writer wins: what another has stored meanwhile is dropped from `new`."""
        with self._lock:
            while len(new := new.join(self._known.filter(_among(new[_CALL])), on=_CALL, how="anti")):
                packed, number = pack(new), None
                with store.write() as connection:
                    if script_results.latest(connection, self._identity)[0] == self._latest:
                        number = script_results.add(connection, self._identity, self._folder, packed)
                if number:
                    self._remember(new, number)
                    return
                self._catch_up(store)

    def _catch_up(self, store: Store) -> None:
        with self._lock, store.read() as connection:
            latest, folder = script_results.latest(connection, self._identity)
            self._folder = self._script.folder or folder
            if latest != self._latest:
                new = pl.concat(script_results.after(connection, self._identity, self._latest))
                self._remember(new.join(self._known.filter(_among(new[_CALL])), on=_CALL, how="anti"), latest)

    def _remember(self, new: pl.DataFrame, latest: int) -> None:
        self._known, self._latest = pl.concat([self._known, new], rechunk=self._known.n_chunks() > 64), latest


def _among(calls: pl.Series) -> pl.Expr:
    return pl.col(_CALL).is_in(calls.implode())


def _digests(arguments: pl.DataFrame) -> pl.Series:
    """Of plain integers and texts, as Python spells them: no release of a library can change them."""
    rows = arguments.select(pl.all().to_physical()).iter_rows()
    return pl.Series(_CALL, [hashlib.blake2b(ascii(row).encode(), digest_size=16).digest() for row in rows], pl.Binary)


def _calls(script: Script, arguments: pl.DataFrame) -> Iterator[tuple[object, ...]]:
    """The record, and then the period's bounds if the script reads them."""
    for row in arguments.with_columns(pl.selectors.datetime().dt.replace_time_zone("UTC")).iter_rows():
        yield dict(zip(script.fields, row, strict=False)), *(row[-2:] if script.reads_period else ())
