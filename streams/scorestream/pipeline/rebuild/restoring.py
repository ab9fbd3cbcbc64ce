"""Fills a new stream from its table's archive, with all that the stream has not read from the topics itself."""

import logging
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import sqlalchemy as sa

from scorestream.connectors.files.opening import FileError
from scorestream.connectors.formats.batches import Rejected
from scorestream.connectors.formats.presence import Presence, merged_presence
from scorestream.engine.exports import KnownRows, lives
from scorestream.engine.versions import INPUT, OFFSET, SEPARATOR, UNKEPT
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.ingest.archiving import PLACE, as_frame
from scorestream.pipeline.ingest.intake import too_many_errors
from scorestream.pipeline.rebuild import retention
from scorestream.pipeline.rebuild.archive_reader import ArchiveReader, Part, outside
from scorestream.pipeline.rebuild.conversion import CONVERTED
from scorestream.pipeline.rebuild.decision import kept_by, read_differently, unread_topics
from scorestream.pipeline.rebuild.letter_review import reads_alike
from scorestream.storage import dead_letters, inputs, loads, segments, streams
from scorestream.storage.archive import Form
from scorestream.storage.database import Store
from scorestream.storage.inputs import Position
from scorestream.storage.streams import Stream

log = logging.getLogger(__name__)

_INHERITED = ("next_offset", "last_offset", "last_digest")
_END = 2**62
_EARLIER_RELEASE = (
    "some versions are as an earlier release read them, and go by their times alone; "
    "collect their files again, if they came from files"
)


@dataclass
class _Restored:
    """What the archive has given so far."""

    letters: list[Rejected] = field(default_factory=list)  # those that are new
    notes: list[str] = field(default_factory=list)
    presence: Mapping[str, Presence] = field(default_factory=dict)
    converted: dict[int, set[int]] = field(default_factory=dict)  # by form, the inputs that it gave versions of
    unkept: set[str] = field(default_factory=set)
    readable: int = 0
    stopped: str | None = None


def restore(store: Store, d: Definitions, stream: Stream, now: int) -> None:
    """Settles the stream, unless another worker does so first. It writes briefly, a segment at a time.

    It stops the stream instead if the definitions would reject most of the archive, or more than max_errors allows.
    """
    attempt = secrets.randbits(63)

    def add(versions: pl.DataFrame) -> bool:
        segment = segments.by_shard(versions, store.shared)
        with store.write() as connection:
            current = streams.find(connection, stream.id)
            return bool(current and not current.settled and segments.add(connection, stream.id, segment, attempt))

    with store.read() as connection:
        parent = streams.find(connection, stream.parent) if stream.parent else None
        own = inputs.newest_inputs(inputs.positions_of(connection, [stream.id]))
        theirs = inputs.positions_of(connection, [parent.id] if parent else [])
        # What lies ahead in a partition is left to the replay, which goes on until the swap.
        topics = d.tables[stream.table_name].qualified_topics
        ahead = {at.input.id: at.next_offset for at in own if at.input.name in topics}
        reader = ArchiveReader(connection, d, stream)
        ends, files = _ends(connection, reader, theirs)
        restored = _read(connection, d, stream, parent, reader, ends | ahead, add)

    with store.write() as connection:
        current = streams.find(connection, stream.id)
        if not current or current.settled:
            return
        outdated = loads.every(connection, stream.table_name) != reader.loads
        if not outdated:
            dead_letters.add(connection, stream.table_name, restored.letters, now)
            if restored.stopped:
                streams.update(connection, stream.id, stopped=restored.stopped)
        if outdated or restored.stopped:
            segments.drop_attempt(connection, stream.id, attempt)
            return
        segments.keep_attempt(connection, stream.id, attempt)
        positions: dict[int, dict[str, Any]] = {
            number: dict.fromkeys(_INHERITED) | {"next_offset": ends[number]} for number in files
        }
        for at in theirs:
            if at.input.partition is not None and at.input.id not in ahead:
                positions[at.input.id] = {name: getattr(at, name) for name in _INHERITED}
        carried = set[int]().union(*restored.converted.values())
        inputs.put(connection, stream.id, {n: given | {"carried": n in carried} for n, given in positions.items()})
        segments.drop_rereads(connection, stream.id)
        presence = merged_presence(restored.presence, current.fields_present)
        streams.update(connection, stream.id, settled=True, presence=presence, unkept=sorted(restored.unkept))
        streams.add_notes(connection, stream.id, restored.notes)
        _note_conversions(connection, current, {n: reader.forms[n] for n in restored.converted}, restored.converted)
        if parent:
            watermark = _watermark(parent, reader, len(positions) > len(files))
            if not current.replay and (unread := unread_topics(connection, parent, d.tables[stream.table_name])):
                watermark, names = 0, ", ".join(unread)
                log.warning(
                    "No score of table '%s' is final until 'scorestream run' has read %s", stream.table_name, names
                )
            _inherit(connection, parent, current, watermark)


def _ends(connection: sa.Connection, reader: ArchiveReader, theirs: list[Position]) -> tuple[dict[int, int], set[int]]:
    """By input, the offset before which the archive counts; and the inputs of the files and pulls that count.

    A partition counts as far as the parent has read it, so a topic that only a dropped generation read does not.
    """
    ends: dict[int, int] = {}
    for spans in reader.spans.values():
        ends |= {number: max(own[-1].stop, ends.get(number, 0)) for number, own in spans.items()}
    files = {number for load in reader.loads if not load.undone_at for number in loads.inputs_of(connection, load)}
    files |= {at.input.id for at in theirs if at.input.is_pull}
    partitions = {at.input.id: at.next_offset for at in theirs if at.input.partition is not None}
    return {number: end if number in files else 0 for number, end in ends.items()} | partitions, files & ends.keys()


def _read(
    connection: sa.Connection,
    d: Definitions,
    stream: Stream,
    parent: Stream | None,
    reader: ArchiveReader,
    ends: Mapping[int, int],
    add: Callable[[pl.DataFrame], bool],
) -> _Restored:
    """Gives the versions to `add`, until that wants no more."""
    restored, table = _Restored(), stream.table_name
    reread = pl.concat([as_frame([]), *segments.reread(connection, stream.id)]).select(PLACE).to_series().sort()
    behind = pl.col(OFFSET) < pl.col(INPUT).replace_strict(ends, default=_END, return_dtype=pl.Int64)
    # Read alike, the archive rejects only what was a dead letter before, and may have been cleaned since.
    edited = not parent or not reads_alike(parent, stream)
    room = d.limits.max_errors

    def tallied(part: Part) -> pl.DataFrame:
        form, _, decoded = part
        restored.notes += [note for note in decoded.notes if note not in restored.notes]
        restored.presence = merged_presence(restored.presence, decoded.presence)
        if form.kind == "versions" and len(decoded.versions):
            restored.converted.setdefault(form.id, set()).update(decoded.versions[INPUT].unique())
        if edited or (parent and parent.stale):
            restored.letters += dead_letters.unheard_of(connection, table, decoded.rejected)
        if edited and len(restored.letters) > room:
            raise FileError(too_many_errors(room, restored.letters[room]))
        restored.readable += len(decoded.versions)
        return decoded.versions

    keep = retention.carried(connection, d, parent, stream) if parent and not parent.stale else None
    try:
        for versions in _versions(reader, stream, behind, reread, tallied):
            if len(versions := keep(versions) if keep else versions) and not add(versions):
                break
            for names in versions[UNKEPT].drop_nulls().unique() if UNKEPT in versions.columns else ():
                restored.unkept.update(names.split(SEPARATOR))
    except FileError as error:
        restored.stopped, restored.letters = str(error), restored.letters[:room]
    lost = [letter for letter in restored.letters if not letter.counted]
    if edited and not restored.stopped and len(lost) > restored.readable + len(reread):
        restored.stopped = (
            f"these definitions reject most of its archive ({len(lost):,} records), such as: {lost[0].reason}"
        )
    return restored


def _versions(
    reader: ArchiveReader, stream: Stream, wanted: pl.Expr, reread: pl.Series, tallied: Callable[[Part], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Those of topics and dumps, and then what each load adds to them."""
    dated, deletes = "updated_at" in stream.reading, stream.reading.get("deletes") != "ignore"
    counted = [load for load in reader.loads if not load.undone_at]
    known, snapshots, every = KnownRows(dated), loads.snapshots(counted) if deletes else [], []

    def remembered(versions: pl.DataFrame) -> pl.DataFrame:
        if snapshots:
            every.append(lives([versions]))
        return versions

    for part in reader.parts([block for block in reader.blocks if block.file is None], wanted):
        versions = remembered(tallied(part))
        if counted:
            known.add(versions)
        yield outside(versions, reread)
    # A row without a time of its own is compared with what was known at its load's time, deletions included.
    for load in counted if dated else sorted(counted, key=lambda one: one.time):
        known.begin_file()
        for part in reader.parts(reader.blocks_of(load)):
            yield remembered(known.changed(tallied(part)))
        for snapshot in snapshots:
            if not dated and snapshot[-1] == load:
                for versions in reader.implied_by(snapshot, lives(every)) or ():
                    known.add(versions)
                    yield remembered(versions)
    for snapshot in snapshots if dated else ():
        yield from map(remembered, reader.implied_by(snapshot, lives(every)) or ())


def _note_conversions(
    connection: sa.Connection, stream: Stream, forms: Mapping[int, Form], given: Mapping[int, set[int]]
) -> None:
    """Says what the stream lacks because the archive has only versions of some of its input."""
    keepers, notes = {number: kept_by(form, stream) for number, form in forms.items()}, []
    outdated = {n: keeper.reading_version for form, keeper in keepers.items() if keeper.outdated for n in given[form]}
    inputs.mark_outdated(connection, stream.id, outdated)
    if outdated and not stream.outdated:
        notes.append(_EARLIER_RELEASE)
    changed = {name for keeper in keepers.values() for name in read_differently(keeper.reading, stream.reading)}
    if settings := ", ".join(sorted(changed - CONVERTED)):
        notes.append(f"some versions are as they were read before {settings} changed; collect their files again")
    streams.add_notes(connection, stream.id, notes)
    patchy = "keep" in stream.reading and any(one.patchy or "keep" not in one.reading for one in keepers.values())
    streams.update(connection, stream.id, patchy=patchy)


def _watermark(parent: Stream, reader: ArchiveReader, reads_topics: bool) -> int:
    """The parent's. Once its only load is undone, nothing says that a table was empty, until that is restored."""
    if reads_topics or parent.pulled_until or not parent.stale:
        return parent.watermark
    loaded = [load.loaded_at for load in reader.loads if load.complete and not load.undone_at]
    return (parent.watermark or max(loaded)) if loaded else 0


def _inherit(connection: sa.Connection, parent: Stream, stream: Stream, watermark: int) -> None:
    """Notes on what was read are left to the archive, which gives them again where they still hold."""
    same = reads_alike(parent, stream) and not parent.stale
    notes = [note for note in parent.notes if "topic" in note or (same and not note.startswith("some versions"))]
    streams.add_notes(connection, stream.id, notes)
    if not stream.replay:  # it stands exactly where its parent stood
        streams.advance_watermark(connection, stream.id, watermark)
        streams.advance_pulled(connection, stream.id, parent.pulled_until)
        streams.update(connection, stream.id, stopped=parent.stopped, lost=parent.lost)
