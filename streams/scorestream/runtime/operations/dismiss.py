"""Dismissing dead letters."""

from collections.abc import Collection

from scorestream.errors import UsageError
from scorestream.pipeline.materialize.materializer import collect_notes
from scorestream.query.snapshot import Reader
from scorestream.runtime.operations.letters import place_of
from scorestream.storage import dead_letters, generations
from scorestream.suggest import known


def dismiss(
    reader: Reader, table: str | None = None, cause: str | None = None, ids: Collection[str] = (), every: bool = False
) -> int:
    """Takes letters out of the notes, lists and counts, and says how many. They stay, so no replay adds them again."""
    if not (table or cause or ids or every):
        raise UsageError("say which dead letters to dismiss: by id, table or cause, or all")
    with reader.store.write() as connection:
        name = known("table", table, generations.served(connection).streams) if table else None
        chosen: dict[str, object] = {"table_name": name, "cause": cause or None}
        wanted = [chosen | {"log": log, "offset": offset} for log, offset in map(place_of, ids)]
        for letter_id, one in zip(ids, wanted, strict=True):
            if not dead_letters.latest(connection, 1, 0, **one):
                raise UsageError(
                    f"there is no dead letter {letter_id}; 'scorestream dead-letters list' gives their ids"
                )
        count = sum(dead_letters.dismiss(connection, **one) for one in wanted or [chosen])
    collect_notes(reader)
    return count
