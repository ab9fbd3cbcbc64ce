"""Takes erased records out of a stream where it stands.

First each gets a version of the kind ERASURE, on which the scorers retract all that it ever gave. Once they have, the
segments that hold it are rewritten without it, which changes no score.
"""

import polars as pl
import sqlalchemy as sa

from scorestream.engine.versions import KEY, KIND, SCHEMA, SEGMENT, Kind
from scorestream.storage import erasures, purges, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.schema import next_number
from scorestream.storage.streams import Stream

_ROW = "::row index"


def held_keys(connection: sa.Connection, erased: erasures.Erased) -> pl.Series:
    """The key of each of the stream's versions that belongs to one of the records."""
    found = [pl.Series(KEY, dtype=pl.String)]
    for versions in segments.read(connection, erased.stream.id, [KEY, *erased.columns]):
        if len(others := erased.other_versions(numbered := versions.with_row_index(_ROW))) < len(versions):
            found.append(numbered.join(others, on=_ROW, how="anti")[KEY])
    return pl.concat(found)


def mark(store: Store, stream: int) -> None:
    """Adds the erasures under way to the stream, unless another is asked for meanwhile."""
    with store.read() as connection:
        if not (seen := streams.find(connection, stream)):
            return
        keys = held_keys(connection, erasures.of(connection, seen).under_way).unique()
    values = dict.fromkeys(SCHEMA, 0) | {KIND: Kind.ERASURE, KEY: keys}
    segment = segments.by_shard(pl.DataFrame(values).cast(SCHEMA)) if len(keys) else None
    with store.write() as connection:
        if (now := streams.find(connection, stream)) and now.erasures == seen.erasures:
            number = segments.add(connection, stream, segment) if segment else next_number(connection, "segment")
            erasures.note_marked(connection, now.table_name, number)


def purge(store: Store, stream: Stream, marked: int) -> None:
    """For when every build has scored the segment `marked`. It writes briefly, a segment at a time."""
    after: int | None = 0
    while after is not None:
        after = _purge_after(store, stream, marked, after)


def _purge_after(store: Store, stream: Stream, marked: int, after: int) -> int | None:
    """If a segment changed meanwhile, gives the one up to which it is done, since the latest change all the time.

    The marks go last, so that no scorer sees a record without its mark.
    """
    with store.read() as connection:
        sizes = segments.sizes(connection, stream.id, after)
        if not (last := next((number for number in sizes if number >= marked), None)):
            return None
        marks = segments.whole(connection, stream.id, last)
        keys = marks.filter(pl.col(KIND) == Kind.ERASURE, pl.col(SEGMENT) == marked)[KEY]
        if keys.is_empty():
            return None
        is_erased = pl.col(KEY).is_in(keys.implode()) & (pl.col(KIND) != Kind.TRUNCATE)
        every = zip(filter(sizes.get, sizes), segments.read(connection, stream.id, [KEY, KIND], after), strict=True)
        holders = [number for number, versions in every if len(versions.filter(is_erased))]
        for number in sorted(holders, key=lambda number: number == last):
            left = segments.by_shard(segments.whole(connection, stream.id, number).filter(~is_erased), store.shared)
            with store.write() as writing:
                if not segments.replace(writing, stream.id, {number: sizes[number]}, left):
                    return max((done for done in sizes if done < min(number, last)), default=after)
                for key in keys if number == last else ():
                    purges.add(writing, stream.id, key)
    return None
