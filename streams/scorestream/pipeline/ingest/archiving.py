"""Prepares a batch for the archive, so that intake can store it in the same commit as its offsets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa

from scorestream.connectors.formats import archived
from scorestream.connectors.formats.batches import Decoded, Messages, Rows
from scorestream.connectors.formats.decoder import Decoder
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.model.definitions.table import Table
from scorestream.storage import archive
from scorestream.storage.archive import Kind, Spans
from scorestream.storage.archive_frames import pack, whole_rows, with_references
from scorestream.storage.database import Store
from scorestream.storage.erasures import Erased
from scorestream.storage.frames import Packed
from scorestream.storage.sharding import overlap
from scorestream.storage.streams import READING_VERSION, Stream

PLACE = pl.col(INPUT).cast(pl.Int128) * 2**63 + pl.col(OFFSET)


@dataclass(frozen=True)
class Addition:
    form: int
    file: int | None
    held: Spans
    offered: Mapping[int, range]
    packed: Packed | None

    def follows_on(self, connection: sa.Connection) -> bool:
        """False if another stream of the table has archived some of these very offsets meanwhile.

        Others do not count, or a replay would never get its turn beside the intake of a busy topic.
        """
        return _among(archive.spans_of(connection, self.form, self.offered), self.offered) == _among(
            self.held, self.offered
        )

    def store(self, connection: sa.Connection) -> None:
        archive.cover(connection, self.form, archive.spans_of(connection, self.form, self.offered), self.offered)
        if self.packed:
            archive.add(connection, self.form, self.file, self.packed)


def _among(held: Spans, offered: Mapping[int, range]) -> Spans:
    """The offered offsets that are held, for the inputs that have any."""
    return {
        input_id: both
        for input_id, span in offered.items()
        if (both := [part for one in held.get(input_id, ()) if (part := overlap(one, span))])
    }


class Archiver:
    def __init__(self, store: Store, table: Table, stream: Stream, decoder: Decoder) -> None:
        self._store, self._table, self._stream, self._decoder = store, table, stream, decoder
        self._forms: dict[str, int] = {}
        self._whole: dict[tuple[int, int], pl.DataFrame] = {}

    def additions(
        self, batch: Messages | Rows, decoded: Decoded, offered: Mapping[int, range], erased: Erased, *, whole: bool
    ) -> list[Addition]:
        """What the archive lacks of the batch at the `offered` offsets, less excluded fields and erased records.

        `whole` says that the batch has no other offsets.
        """
        additions, file = [], next(iter(offered)) if isinstance(batch, Rows) or batch.loaded else None
        for kind, settings, frame in self._parts(batch, decoded, erased):
            form = self._form(kind, settings)
            with self._store.read() as connection:
                held = archive.spans_of(connection, form, offered)
            if not whole:
                frame = frame.filter(within({key: [span] for key, span in offered.items()}))
            if known := _among(held, offered):
                frame = frame.filter(~within(known))
            if file and kind in ("messages", "rows") and len(frame):
                frame = with_references(frame, self._whole_rows(form, file))
            additions.append(Addition(form, file, held, offered, pack(kind, frame) if len(frame) else None))
        return additions

    def _parts(
        self, batch: Messages | Rows, decoded: Decoded, erased: Erased
    ) -> Iterator[tuple[Kind, dict[str, Any], pl.DataFrame]]:
        settings: dict[str, Any] = {"excluded": sorted(self._table.exclude)}
        if not self._table.archive:
            yield "versions", kept_as(self._stream), erased.other_versions(decoded.versions)
            if letters := erased.other_letters(decoded.rejected):
                yield "letters", settings, archived.frame_of(archived.messages_of(letters))
            return
        kind: Kind = "messages"
        if isinstance(batch, Rows):
            kind, settings["separator"], batch = "rows", batch.separator, batch.as_given
        else:
            settings["loaded"] = batch.loaded
        frame = archived.frame_of(self._decoder.without_excluded(batch))
        frame, others = without_erased(frame, decoded, erased)
        yield kind, settings, frame
        if len(others):
            yield "versions", kept_as(self._stream), others

    def _whole_rows(self, form: int, file: int) -> pl.DataFrame:
        if (form, file) not in self._whole:
            with self._store.read() as connection:
                self._whole = {(form, file): whole_rows(connection, form)}
        return self._whole[form, file]

    def _form(self, kind: Kind, settings: dict[str, Any]) -> int:
        if (key := f"{kind}{settings}") not in self._forms:
            with self._store.write() as connection:
                self._forms[key] = archive.form_for(connection, self._stream.table_name, kind, settings).id
        return self._forms[key]


def kept_as(stream: Stream) -> dict[str, Any]:
    """The settings of a form that holds versions which the stream's decoder gave."""
    return {"reading": stream.reading, "columns": stream.columns, "reading_version": READING_VERSION, "patchy": False}


def without_erased(frame: pl.DataFrame, decoded: Decoded, erased: Erased) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The messages that name no erased record, and the versions that the others gave of other records."""
    if not erased.keys and not erased.digests:
        return frame, decoded.versions.clear()
    versions = decoded.versions.with_row_index("::index")
    others = erased.other_versions(versions)
    gone = versions.join(others, on="::index", how="anti").select(PLACE).to_series()
    named = [(one.input, one.offset) for one in decoded.rejected if not erased.other_letters([one])]
    touched = PLACE.is_in(pl.concat([gone, as_frame(named).select(PLACE).to_series()]).implode())
    return frame.filter(~touched), others.filter(touched).drop("::index")


def within(spans: Mapping[int, Sequence[range]]) -> pl.Expr:
    """Whether a row's offset is in one of its input's spans."""

    def edge(name: str, index: int) -> pl.Expr:
        edges = {input_id: getattr(own[index], name) for input_id, own in spans.items() if index < len(own)}
        return pl.col(INPUT).replace_strict(edges, default=0, return_dtype=pl.Int64)

    most = max(map(len, spans.values()), default=0)
    tests = (pl.col(OFFSET).is_between(edge("start", at), edge("stop", at), closed="left") for at in range(most))
    return pl.any_horizontal(pl.lit(False), *tests)


def as_frame(offsets: Iterable[tuple[int, int]]) -> pl.DataFrame:
    return pl.DataFrame(list(offsets), schema={INPUT: pl.Int32, OFFSET: pl.Int64}, orient="row")
