"""Reads a table's archive as one of its streams would have read the same input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from scorestream.connectors.files.numbers import DecimalMarks
from scorestream.connectors.files.reader import rows_as_read
from scorestream.connectors.formats import archived
from scorestream.connectors.formats.batches import TIME, Decoded, Messages, Rows
from scorestream.engine.exports import reconciled
from scorestream.engine.versions import AT, FLAGS, INPUT, OFFSET, SEGMENT, Flag, flagged
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.ingest.archiving import PLACE, as_frame
from scorestream.pipeline.ingest.intake import decoder_for
from scorestream.pipeline.rebuild.conversion import converted, trimmed, with_loads_marked, with_unkept
from scorestream.pipeline.rebuild.decision import kept_by, shortfall
from scorestream.storage import archive, archive_frames, erasures, loads
from scorestream.storage.archive import Block, Form
from scorestream.storage.archive_frames import BlockReader
from scorestream.storage.loads import Load
from scorestream.storage.seen_time import SKEW
from scorestream.storage.streams import Stream


class Part(NamedTuple):
    form: Form
    batch: Messages | Rows | None  # None where the archive has only versions
    decoded: Decoded


class ArchiveReader:
    """Where several forms hold an offset, it is read from the one that kept the most."""

    def __init__(self, connection: sa.Connection, d: Definitions, stream: Stream) -> None:
        self._connection, self._definitions, self._stream = connection, d, stream
        self.decoder, self.frames = decoder_for(d, stream, connection), BlockReader(connection)
        self.erased = erasures.of(connection, stream)
        self.forms = {form.id: form for form in sorted(archive.forms_of(connection, stream.table_name), key=self._rank)}
        self.spans = {form: archive.spans_of(connection, form) for form in self.forms}
        self.blocks = archive.blocks_of(connection, self.forms)
        self.loads = loads.every(connection, stream.table_name)
        self._better: dict[int, pl.Series] = {}

    def parts(self, blocks: Sequence[Block], wanted: pl.Expr | None = None) -> Iterator[Part]:
        """Without erased records. It raises `FileError` if the definitions leave a file's numbers ambiguous."""
        marks: dict[int | None, DecimalMarks] = {}
        for block in blocks:
            form = self.forms[block.form]
            frame = self._redated(self.frames.read(form.kind, block), form, block)
            if len(frame := outside(frame if wanted is None else frame.filter(wanted), self._held_better(form))):
                if block.file not in marks and form.settings.get("separator"):
                    marks = {block.file: DecimalMarks(form.settings["separator"])}
                _, batch, decoded = self.decode(form, frame, marks.get(block.file))
                versions, letters = self.erased.other_versions(decoded.versions), decoded.rejected
                yield Part(
                    form, batch, replace(decoded, versions=versions, rejected=self.erased.other_letters(letters))
                )

    def decode(self, form: Form, frame: pl.DataFrame, marks: DecimalMarks | None = None) -> Part:
        stream, table = self._stream, self._definitions.tables[self._stream.table_name]
        if form.kind == "versions":
            keeper, frame = kept_by(form, stream), frame.drop(SEGMENT, strict=False)
            frame = self.erased_from(form).other_versions(frame)
            if keeper.outdated:
                frame = with_loads_marked(frame, {load.input: load.time for load in self.loads}, keeper)
                frame = trimmed(frame, table)
            return Part(form, None, Decoded(converted(frame, keeper, stream, self._definitions)))
        batch: Messages | Rows
        if form.kind == "rows":
            batch = rows_as_read(archived.rows_in(frame), table, stream.columns, marks)
        else:
            batch = archived.messages_in(frame, form.settings.get("loaded", False))
        decoded = self.decoder.decode(batch)
        if unkept := stream.columns.keys() & form.settings["excluded"]:
            decoded = replace(decoded, versions=with_unkept(decoded.versions, unkept))
        return Part(form, batch, decoded)

    def erased_from(self, form: Form) -> erasures.Erased:
        """For a form of versions, whose KEY may be of other fields than the stream's."""
        return replace(self.erased, stream=kept_by(form, self._stream))

    def blocks_of(self, load: Load) -> list[Block]:
        return [block for block in self.blocks if block.file == load.input]

    def implied_by(self, snapshot: Sequence[Load], known: pl.DataFrame) -> list[pl.DataFrame] | None:
        """The deletions and returns that the snapshot's files imply, given the `lives` of the table's versions."""

        def batches() -> Iterator[tuple[pl.DataFrame, pl.Series]]:
            for _, batch, decoded in self.parts([block for load in snapshot for block in self.blocks_of(load)]):
                keys = pl.Series(dtype=pl.String)
                if batch and (unread := [letter.offset for letter in decoded.rejected if not letter.counted]):
                    keys = self.decoder.record_keys(batch).filter(batch.offsets[OFFSET].is_in(unread))
                yield decoded.versions, keys

        return reconciled(known, batches(), snapshot[-1].time, snapshot[-1].input)

    def _redated(self, frame: pl.DataFrame, form: Form, block: Block) -> pl.DataFrame:
        """A load that was made under a clock that was ahead has since been given an earlier time."""
        load = next((one for one in self.loads if one.input == block.file), None)
        if load is None or (form.kind == "versions" and FLAGS not in frame):
            return frame
        name, by_load = (AT, flagged(Flag.LOADED)) if form.kind == "versions" else (TIME, pl.lit(True))
        ahead = by_load & (pl.col(name) > max(load.loaded_at, load.time) + SKEW)
        return frame.with_columns(pl.when(ahead).then(load.time).otherwise(name).alias(name))

    def _rank(self, form: Form) -> tuple[bool, bool, int, int]:
        """Whole messages come first, and then the versions that lack the least."""
        if form.kind != "versions":
            return False, False, len(self._stream.columns.keys() & form.settings["excluded"]), -form.id
        keeper = kept_by(form, self._stream)
        lacking = sum(not keeper.type_of(name) for name in self._stream.columns)
        return True, keeper.outdated, lacking + bool(shortfall(keeper, self._definitions)), -form.id

    def _held_better(self, form: Form) -> pl.Series:
        """The places, in order, that a better form holds of this one's inputs."""
        if form.id not in self._better:
            better, own = list(self.forms)[: list(self.forms).index(form.id)], self.spans[form.id].keys()
            # Versions from store format 0001 may be of inputs that have no span.
            rivals = [other for other in better if own & self.spans[other].keys() or form.kind == "versions"]
            places = (
                archive_frames.unpack(self.forms[block.form].kind, archive.data_of(self._connection, block), _PLACES)
                for block in self.blocks
                if block.form in rivals and (block.file is None or block.file in own)
            )
            self._better[form.id] = pl.concat([as_frame([]), *places]).select(PLACE).to_series().sort()
        return self._better[form.id]


_PLACES = [INPUT, OFFSET]


def outside(frame: pl.DataFrame, ordered: pl.Series) -> pl.DataFrame:
    """The rows that are at none of those places."""
    if ordered.is_empty():
        return frame
    places = frame.select(PLACE).to_series()
    return frame.filter(ordered.search_sorted(places) == ordered.search_sorted(places, side="right"))
