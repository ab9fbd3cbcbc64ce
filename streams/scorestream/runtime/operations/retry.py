"""Reading dead letters again."""

from collections.abc import Collection
from dataclasses import dataclass

from scorestream.clock import Clock
from scorestream.engine.versions import LOG, OFFSET
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.catching_up import catch_up
from scorestream.pipeline.rebuild.letter_review import AT_ONCE, as_frame, read_again
from scorestream.runtime.operations.letters import place_of
from scorestream.storage import dead_letters, generations, segments, streams, twins
from scorestream.storage.database import Store
from scorestream.storage.dead_letters import Place
from scorestream.suggest import known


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
        for start in range(0, len(places), AT_ONCE):
            some = places[start : start + AT_ONCE]
            while not _take(store, served.definitions, every[served.streams[name]], some, result):
                pass
    if result.taken:
        catch_up(store, clock)
    return result


def _take(store: Store, d: Definitions, stream: streams.Stream, places: list[Place], result: Retried) -> bool:
    """False if somebody else has taken one of the letters meanwhile."""
    table = stream.table_name
    with store.read() as connection:
        counted = dead_letters.counted_at(connection, table, places)
        ((_, decoded),) = read_again(connection, d, stream, places)
    left = {(one.log, one.offset) for one in decoded.rejected}
    # A counted letter's change is a version already. An edit that mends its value rebuilds the table, which reads it.
    earlier = as_frame([place for place, counts in counted.items() if counts])
    new = decoded.versions.join(earlier, on=[LOG, OFFSET], how="anti", maintain_order="left")
    versions, read = twins.pack(new), sorted(counted.keys() - left)
    with store.write() as connection:
        if any(generation.streams.get(table) != stream.id for generation in generations.active(connection)):
            raise ScorestreamError(f"table '{table}' is being recollected; retry once that has ended")
        if dead_letters.counted_at(connection, table, places) != counted:
            return False
        if versions.rows:
            segments.add(connection, stream.id, versions)
        dead_letters.remove(connection, table, read)
        dead_letters.reword(connection, table, decoded.rejected)
    begun = sum(one.counted and not counted[one.log, one.offset] for one in decoded.rejected)
    result.taken += len(read) + begun
    result.left += len(left) - begun
    return True
