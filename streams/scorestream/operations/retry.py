"""Reading dead letters again."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from scorestream.changes.batches import TIME, Messages
from scorestream.clock import Clock
from scorestream.engine.versions import LOG, OFFSET
from scorestream.errors import ScorestreamError, UsageError
from scorestream.operations.letters import place_of
from scorestream.pipeline.catching_up import catch_up
from scorestream.pipeline.intake import Intake
from scorestream.store import dead_letters, generations, segments, streams, twins
from scorestream.store.database import Store
from scorestream.store.dead_letters import Place
from scorestream.suggest import known

_AT_ONCE = 500


@dataclass
class Retried:
    taken: int = 0
    left: int = 0  # they still cannot be read


def retry(
    store: Store,
    clock: Clock,
    table: str | None = None,
    cause: str | None = None,
    ids: Collection[str] = (),
    dismissed: bool = False,
) -> Retried:
    """Reads letters under the served definitions, and scores them. A version goes in as its letter goes, so once.

    A dismissed letter is read only by its id, or with `dismissed`, which then reads no others.
    """
    wanted, result = set(map(place_of, ids)), Retried()
    with store.read() as connection:
        served, every = generations.served(connection), streams.every(connection)
        tables = [known("table", table, served.streams)] if table else served.streams
        equal = {"cause": cause, "dismissed": None if ids else dismissed}
        chosen = {
            name: [at for at in dead_letters.places(connection, name, **equal) if not wanted or at in wanted]
            for name in tables
        }
    if missing := wanted.difference(*chosen.values()):
        raise UsageError("there is no dead letter {}:{} that can be read again".format(*min(missing)))
    for name, places in chosen.items():
        for start in range(0, len(places), _AT_ONCE):
            intake = Intake(store, served.definitions, every[served.streams[name]], clock)
            while not _take(store, intake, places[start : start + _AT_ONCE], result):
                pass
    if result.taken:
        catch_up(store, clock)
    return result


def _take(store: Store, intake: Intake, places: list[Place], result: Retried) -> bool:
    """False if somebody else has taken one of the letters meanwhile."""
    table = intake.stream.table_name
    with store.read() as connection:
        letters = dead_letters.originals(connection, table, places)
    schema = {LOG: pl.Int32, OFFSET: pl.Int64, TIME: pl.Int64}
    where = pl.DataFrame([(one.log, one.offset, one.time) for one in letters], schema=schema, orient="row")
    decoded = intake.decoder.decode(
        Messages(where, [one.value for one in letters], [one.key for one in letters], [one.headers for one in letters])
    )
    read = sorted({(one.log, one.offset) for one in letters} - {(one.log, one.offset) for one in decoded.rejected})
    versions = twins.pack(decoded.versions)
    with store.write() as connection:
        if any(generation.streams.get(table) != intake.stream.id for generation in generations.active(connection)):
            raise ScorestreamError(f"table '{table}' is being recollected; retry once that has ended")
        if not dead_letters.are_held(connection, table, read):
            return False
        if versions.rows:
            segments.add(connection, intake.stream.id, versions)
        dead_letters.remove(connection, table, read)
        dead_letters.reword(connection, table, decoded.rejected)
    result.taken += len(read)
    result.left += len(decoded.rejected)
    return True
