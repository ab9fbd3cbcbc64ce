"""Lists dead letters, dismisses them and reads them again, for commands, pages and metrics."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from scorestream.clock import Clock
from scorestream.connectors.formats.batches import Rejected
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.ingest.archiving import as_frame
from scorestream.pipeline.materialize.materializer import materialize_notes
from scorestream.pipeline.rebuild.letter_review import AT_ONCE, read_again
from scorestream.pipeline.steps import catch_up
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import dead_letters, generations, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.dead_letters import InputOffset, Letter, LetterGroup
from scorestream.suggest import known


def list_letters(
    snapshot: Snapshot,
    table: str | None = None,
    cause: str | None = None,
    limit: int = 50,
    skip: int = 0,
    dismissed: bool = False,
) -> list[Letter]:
    """Newest first, without their bytes: those that are dismissed, or else the others."""
    limit, skip = (max(0, min(number, 2**31)) for number in (limit, skip))
    chosen = {"table_name": _table(snapshot, table), "cause": cause, "dismissed": dismissed}
    return dead_letters.latest(snapshot.connection, limit, skip, **chosen)


def group_letters(snapshot: Snapshot, table: str | None = None, dismissed: bool = False) -> list[LetterGroup]:
    """By table and cause, the largest first."""
    return dead_letters.groups(snapshot.connection, table_name=_table(snapshot, table), dismissed=dismissed)


def show_letter(snapshot: Snapshot, letter_id: str, table: str | None = None) -> tuple[Letter, Rejected]:
    """The letter, and the message as it came: value, key and headers."""
    input_id, offset = offset_of(letter_id)
    found = dead_letters.latest(snapshot.connection, 1, table_name=_table(snapshot, table), log=input_id, offset=offset)
    if not found:
        raise NoSuchLetter(letter_id)
    return found[0], dead_letters.originals(snapshot.connection, found[0].table, [(input_id, offset)])[0]


def offset_of(letter_id: str) -> InputOffset:
    if not (match := re.fullmatch(r"([0-9]{1,9}):([0-9]{1,18})", letter_id)):
        raise UsageError(f"{letter_id!r} is not the id of a dead letter, such as 3:1207")
    return int(match[1]), int(match[2])


class NoSuchLetter(UsageError):
    def __init__(self, letter_id: str) -> None:
        way_on = "it may be resolved, and 'scorestream dead-letters list' gives the ids of those that are not"
        super().__init__(f"there is no dead letter {letter_id}; {way_on}")


def _table(snapshot: Snapshot, table: str | None) -> str | None:
    return table and known("table", table, snapshot.definitions.tables)


def dismiss(
    reader: Reader, table: str | None = None, cause: str | None = None, ids: Collection[str] = (), every: bool = False
) -> int:
    """Takes letters out of the notes, lists and counts, and says how many. They stay, so no replay adds them again."""
    if not (table or cause or ids or every):
        raise UsageError("say which dead letters to dismiss: by id, table or cause, or all")
    with reader.store.write() as connection:
        name = known("table", table, generations.served(connection).streams) if table else None
        chosen: dict[str, object] = {"table_name": name, "cause": cause or None}
        wanted = [chosen | {"log": input_id, "offset": offset} for input_id, offset in map(offset_of, ids)]
        for letter_id, one in zip(ids, wanted, strict=True):
            if not dead_letters.latest(connection, 1, 0, **one):
                raise NoSuchLetter(letter_id)
        count = sum(dead_letters.dismiss(connection, **one) for one in wanted or [chosen])
    materialize_notes(reader)
    return count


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
    wanted, result = set(map(offset_of, ids)), Retried()
    with store.read() as connection:
        served, every = generations.served(connection), streams.every(connection)
        tables = [known("table", table, served.streams)] if table else served.streams
        equal = {"cause": cause, "dismissed": None if ids else dismissed}
        chosen = {
            name: [at for at in dead_letters.offsets(connection, name, **equal) if not wanted or at in wanted]
            for name in tables
        }
    if missing := wanted.difference(*chosen.values()):
        raise UsageError("there is no dead letter {}:{} that can be read again".format(*min(missing)))
    for name, offsets in chosen.items():
        for start in range(0, len(offsets), AT_ONCE):
            some = offsets[start : start + AT_ONCE]
            while not _take(store, served.definitions, every[served.streams[name]], some, result):
                pass
    if result.taken:
        catch_up(store, clock)
    return result


def _take(store: Store, d: Definitions, stream: streams.Stream, offsets: list[InputOffset], result: Retried) -> bool:
    """False if somebody else has taken one of the letters meanwhile."""
    table = stream.table_name
    with store.read() as connection:
        counted = dead_letters.counted_at(connection, table, offsets)
        ((_, decoded),) = read_again(connection, d, stream, offsets, store)
    left = {(one.input, one.offset) for one in decoded.rejected}
    # A counted letter's change is a version already. An edit that mends its value rebuilds the table, which reads it.
    earlier = as_frame([at for at, counts in counted.items() if counts])
    new = decoded.versions.join(earlier, on=[INPUT, OFFSET], how="anti", maintain_order="left")
    versions, read = segments.by_shard(new), sorted(counted.keys() - left)
    with store.write() as connection:
        if any(generation.streams.get(table) != stream.id for generation in generations.active(connection)):
            raise ScorestreamError(f"table '{table}' is being recollected; retry once that has ended")
        if dead_letters.counted_at(connection, table, offsets) != counted:
            return False
        if len(new):
            segments.add(connection, stream.id, versions)
        dead_letters.remove(connection, table, read)
        dead_letters.reword(connection, table, decoded.rejected)
    begun = sum(one.counted and not counted[one.input, one.offset] for one in decoded.rejected)
    result.taken += len(read) + begun
    result.left += len(left) - begun
    return True
