"""Reads a table's dead letters again when its settings change, since their messages may now be readable."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from scorestream.connectors.formats.archived import messages_of
from scorestream.connectors.formats.batches import Decoded, Messages, Rejected
from scorestream.connectors.formats.faults import RAGGED_ROW
from scorestream.connectors.formats.headers import (
    FILE_RECORD,
    LOADED,
)
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.ingest.intake import decoder_for
from scorestream.storage import dead_letters, generations, inputs, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.dead_letters import InputOffset
from scorestream.storage.generations import Generation
from scorestream.storage.streams import Stream

AT_ONCE = 500


@dataclass
class Review:
    """What becomes of one table's letters."""

    table: str
    gone: list[InputOffset] = field(default_factory=list)
    reworded: list[Rejected] = field(default_factory=list)

    def apply(self, connection: sa.Connection) -> None:
        dead_letters.remove(connection, self.table, self.gone)
        dead_letters.reword(connection, self.table, self.reworded)


def review(connection: sa.Connection, generation: Generation) -> list[Review]:
    """For when the generation is the only one left. A letter goes if its message is a version without a bad value."""
    every, found = streams.every(connection), []
    others = [other.streams for other in generations.active(connection) if other.id != generation.id]
    for table, number in generation.streams.items():
        stream, outcome = every[number], Review(table)
        letters = dead_letters.offsets(connection, table)
        held = segments.held(connection, number, letters)
        if all(reads_alike(every[other.get(table, number)], stream) for other in others):
            outcome.gone += sorted(held.difference(dead_letters.offsets(connection, table, counted=True)))
        else:
            # No edit makes a row fit its header, and as a message it would fail for another reason.
            ragged = set(dead_letters.offsets(connection, table, cause=RAGGED_ROW))
            for offsets, decoded in read_again(connection, generation.definitions, stream, sorted({*letters} - ragged)):
                # A row's letter has the names that its cells were given then, so the archive may have read it better.
                left = [one for one in decoded.rejected if one.counted or (one.input, one.offset) not in held]
                outcome.gone += sorted({*offsets} - {(letter.input, letter.offset) for letter in left})
                outcome.reworded += left
        found.append(outcome)
    return found


def reads_alike(one: Stream, other: Stream) -> bool:
    """Whether they have the same dead letters."""
    same = (one.reading, one.columns) == (other.reading, other.columns)
    return one.id == other.id or (same and not one.outdated and not other.outdated)


def read_again(
    connection: sa.Connection,
    d: Definitions,
    stream: Stream,
    offsets: Sequence[InputOffset],
    store: Store | None = None,
) -> Iterator[tuple[Sequence[InputOffset], Decoded]]:
    """What the letters at those offsets give, some at a time. With `store`, any schemas that are fetched are saved."""
    decoder, files = decoder_for(d, stream, store or connection), inputs.plain_files(connection)
    for start in range(0, len(offsets), AT_ONCE):
        letters = dead_letters.originals(connection, stream.table_name, some := offsets[start : start + AT_ONCE])
        yield some, decoder.decode(as_messages(letters, files))


def as_messages(letters: Sequence[Rejected], files: Container[int]) -> Messages:
    """`files` are the inputs that are plain files."""
    # The first release did not mark a file's letters as such.
    headers = [one.headers or ([(LOADED, FILE_RECORD)] if one.input in files else None) for one in letters]
    return replace(messages_of(letters), headers=headers)
