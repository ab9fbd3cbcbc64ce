"""Copies into a new stream the versions that it could not read again: expired, compacted, or loaded from files."""

from collections.abc import Collection, Iterator, Mapping

import polars as pl
import sqlalchemy as sa

from scorestream.connectors.formats.field_tracker import merged_presence
from scorestream.engine.versions import INPUT, OFFSET, SEGMENT
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.rebuild import retention
from scorestream.pipeline.rebuild.conversion import CONVERTED, converted, with_loads_marked
from scorestream.pipeline.rebuild.decision import read_differently
from scorestream.pipeline.rebuild.letter_review import as_frame, read_again, reads_alike
from scorestream.storage import dead_letters, erasures, inputs, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.inputs import Position
from scorestream.storage.streams import Stream

_INHERITED = ("next_offset", "last_offset", "last_digest")
_INPUT_OFFSET = pl.col(INPUT).cast(pl.Int128) * 2**63 + pl.col(OFFSET)
_EARLIER_RELEASE = (
    "some versions are as an earlier release read them, and go by their times alone; "
    "collect their files again, if they came from files"
)


def carry_over(store: Store, definitions: Definitions, stream: Stream) -> None:
    """Settles the stream in one transaction, unless another worker does so first."""
    table = definitions.tables[stream.table_name]
    with store.read() as connection:
        parent = streams.find(connection, stream.parent) if stream.parent else None
        own = {position.input.id: position for position in inputs.positions_of(connection, [stream.id])}
        theirs = inputs.positions_of(connection, [parent.id] if parent else [])
        # What lies ahead in a partition is left to the replay, which goes on until the swap.
        ahead = {
            at.input.id: at.next_offset for at in inputs.newest_inputs([*own.values()]) if at.input.name in table.topics
        }
        packed, carried_inputs = [], set[int]()
        if parent:
            for frame, from_letters in _unread(connection, definitions, parent, stream, theirs, ahead):
                packed.append(segments.pack(frame))
                carried_inputs.update(() if from_letters else frame[INPUT].unique())
    inherited = {
        at.input.id: {name: getattr(at, name) for name in _INHERITED} | {"carried": True}
        for at in theirs
        if at.input.id not in ahead and (at.input.id not in own or own[at.input.id].next_offset < at.next_offset)
    }
    outdated = {at.input.id: at.reading_version for at in theirs if at.outdated and at.input.id in carried_inputs}

    with store.write() as connection:
        current = streams.find(connection, stream.id)
        files = {input_id: at.next_offset for input_id, at in own.items() if input_id not in ahead}
        now = {
            input_id: offset
            for input_id, offset in inputs.offsets(connection, stream.id).items()
            if input_id not in ahead
        }
        if current and not current.settled and now == files:
            for versions in packed:
                segments.add(connection, stream.id, versions)
            inputs.put(connection, stream.id, inherited)
            inputs.mark_outdated(connection, stream.id, outdated)
            segments.drop_rereads(connection, stream.id)
            streams.update(connection, stream.id, settled=True)
            if parent:
                _inherit(connection, parent, current, bool(carried_inputs), bool(outdated))


def _unread(
    connection: sa.Connection,
    d: Definitions,
    parent: Stream,
    stream: Stream,
    theirs: Collection[Position],
    ahead: Mapping[int, int],
) -> Iterator[tuple[pl.DataFrame, bool]]:
    """The versions of the messages that the stream has not read, and whether they are read from dead letters."""
    reread = pl.concat([as_frame([]), *segments.reread(connection, stream.id)]).select(_INPUT_OFFSET).to_series().sort()
    behind = pl.col(OFFSET) < pl.col(INPUT).replace_strict(ahead, default=2**62, return_dtype=pl.Int64)

    if not reads_alike(parent, stream):
        # A rejected change waits for a retry, unless it was an earlier release that rejected it.
        offsets = dead_letters.offsets(connection, stream.table_name, counted=True)
        if parent.outdated:
            offsets += dead_letters.offsets(connection, stream.table_name, counted=False, dismissed=False)
        read_to = {at.input.id: at.next_offset for at in theirs}
        letters = as_frame([(input_id, offset) for input_id, offset in offsets if offset < read_to.get(input_id, 0)])
        letters = _outside(letters.filter(behind), reread)
        erased = erasures.of(connection, stream)
        for _, decoded in read_again(connection, d, stream, letters.rows()):
            if len(versions := erased.other_versions(decoded.versions)):
                yield versions, True
        reread = pl.concat([reread, letters.select(_INPUT_OFFSET).to_series()]).sort()

    loads = {at.input.id: at.input.first_seen for at in theirs if at.outdated and at.input.partition is None}
    keep = retention.carried(connection, d, parent, stream)
    for frame in segments.read(connection, parent.id):
        if len(frame := keep(_outside(frame.filter(behind), reread))):
            frame = with_loads_marked(frame, loads, parent) if loads else frame
            yield converted(frame.drop(SEGMENT), parent, stream, d), False


def _inherit(connection: sa.Connection, parent: Stream, stream: Stream, carried: bool, outdated: bool) -> None:
    notes = [note for note in parent.notes if carried or not note.startswith("some versions")]
    notes = [note for note in notes if note != _EARLIER_RELEASE] + [_EARLIER_RELEASE] * (
        outdated and not stream.outdated
    )
    if carried and (settings := sorted({*read_differently(parent.reading, stream.reading)} - CONVERTED)):
        notes.append(
            f"some versions are as they were read before {', '.join(settings)} changed; collect their files again"
        )
    streams.add_notes(connection, stream.id, notes)
    patchy = carried and "keep" in stream.reading and (parent.patchy or "keep" not in parent.reading)
    streams.update(connection, stream.id, patchy=patchy)
    if not stream.replay:  # it stands exactly where its parent stood
        streams.advance_watermark(connection, stream.id, parent.watermark)
        streams.update(connection, stream.id, stopped=parent.stopped, lost=parent.lost)
        if stream.reading == parent.reading:
            earlier = {name: one for name, one in parent.fields_present.items() if name in stream.columns}
            streams.update(connection, stream.id, presence=merged_presence(earlier, stream.fields_present))


def _outside(frame: pl.DataFrame, ordered: pl.Series) -> pl.DataFrame:
    """The rows that are at none of those offsets."""
    offsets = frame.select(_INPUT_OFFSET).to_series()
    return frame.filter(ordered.search_sorted(offsets) == ordered.search_sorted(offsets, side="right"))
