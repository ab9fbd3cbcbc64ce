"""Takes out of the archive what must go: erased records, cleaned versions and fields that are now excluded."""

from collections.abc import Callable
from functools import partial

import polars as pl

from scorestream.connectors.formats import archived
from scorestream.connectors.formats.batches import Decoded
from scorestream.engine.versions import OFFSET
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.compact import tidy_archive
from scorestream.pipeline.ingest.archiving import PLACE, kept_as, without_erased
from scorestream.pipeline.rebuild import retention
from scorestream.pipeline.rebuild.archive_reader import ArchiveReader
from scorestream.storage import archive, archive_frames, generations, segments, streams
from scorestream.storage.archive import Block, Form
from scorestream.storage.archive_frames import HASH, SAME_BLOCK, SAME_OFFSET
from scorestream.storage.database import Store
from scorestream.storage.streams import Stream

# From a block as it is stored, the same with less in it, and any versions that are to be archived in its place.
Edit = Callable[[ArchiveReader, Form, Block, pl.DataFrame], tuple[pl.DataFrame, pl.DataFrame | None]]


def drop_erased(store: Store, d: Definitions, stream: Stream) -> None:
    """Of a message that also changed other records, their versions stay."""

    def edit(
        reader: ArchiveReader, form: Form, block: Block, stored: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        if form.kind == "versions":
            return reader.erased_from(form).other_versions(stored), None
        # Only the rows that are stored whole are read: a reference to one that is gone gives nothing.
        whole = stored.filter(pl.col(SAME_BLOCK).is_null()) if SAME_BLOCK in stored else stored
        decoded = reader.decode(form, reader.frames.resolved(form.id, whole)).decoded
        return without_erased(stored, decoded, reader.erased)

    _rewrite(store, d, stream, edit)


def drop_cleaned(store: Store, d: Definitions, stream: Stream) -> None:
    """A message goes once none of its versions is needed, and no later file's row refers to it."""
    with store.read() as connection:
        needed = retention.archived(connection, d, stream)
    referred: dict[int, list[pl.Series]] = {}

    def edit(reader: ArchiveReader, form: Form, block: Block, stored: pl.DataFrame) -> tuple[pl.DataFrame, None]:
        decoded: Decoded = reader.decode(form, reader.frames.resolved(form.id, stored)).decoded
        every, kept = (
            frame.select(PLACE).to_series().implode() for frame in (decoded.versions, needed(decoded.versions))
        )
        origins = pl.concat([stored[OFFSET].clear(), *referred.get(block.number, ())]).implode()
        stored = stored.filter(~PLACE.is_in(every) | PLACE.is_in(kept) | pl.col(OFFSET).is_in(origins))
        if SAME_BLOCK in stored:
            for (number,), references in stored.select(SAME_BLOCK, SAME_OFFSET).drop_nulls().group_by(SAME_BLOCK):
                referred.setdefault(number, []).append(references[SAME_OFFSET].unique())
        return stored, None

    _rewrite(store, d, stream, edit)


def drop_excluded(store: Store) -> bool:
    """Follows the served definitions, so a dry run takes nothing away. False if nothing was due."""
    with store.read() as connection:
        due = [
            (served.definitions, stream, forms)
            for served in generations.active(connection)[:1]
            for name, table in served.definitions.tables.items()
            if table.exclude
            if (forms := [one for one in archive.forms_of(connection, name) if {*table.exclude} - {*_excluded(one)}])
            if (stream := streams.find(connection, served.streams[name]))
        ]
    for d, stream, forms in due:
        exclude = d.tables[stream.table_name].exclude
        _rewrite(store, d, stream, partial(_narrowed, exclude), {form.id for form in forms})
        with store.write() as connection:
            for form in forms:
                archive.update_form(connection, form.id, _excluding(form, exclude))
    return bool(due)


def _narrowed(
    exclude: tuple[str, ...], reader: ArchiveReader, form: Form, block: Block, stored: pl.DataFrame
) -> tuple[pl.DataFrame, None]:
    if form.kind == "versions":
        return stored.drop(exclude, strict=False), None
    references = stored.select(pl.selectors.by_name(SAME_BLOCK, SAME_OFFSET, require_all=False))
    own = stored.drop(HASH, SAME_BLOCK, SAME_OFFSET, strict=False)
    batch = (
        archived.rows_in(own) if form.kind == "rows" else archived.messages_in(own, form.settings.get("loaded", False))
    )
    return archived.frame_of(reader.decoder.without_excluded(batch)).hstack(references.get_columns()), None


def _excluded(form: Form) -> list[str]:
    found: list[str] = (
        form.settings["reading"].get("exclude", []) if form.kind == "versions" else form.settings["excluded"]
    )
    return found


def _excluding(form: Form, exclude: tuple[str, ...]) -> dict[str, object]:
    excluded = sorted({*_excluded(form), *exclude})
    if form.kind != "versions":
        return form.settings | {"excluded": excluded}
    columns = {name: kind for name, kind in form.settings["columns"].items() if name not in exclude}
    return form.settings | {"reading": form.settings["reading"] | {"exclude": excluded}, "columns": columns}


def _rewrite(store: Store, d: Definitions, stream: Stream, edit: Edit, among: set[int] | None = None) -> None:
    """Goes from the newest block to the oldest, a transaction each, and begins again if one changes meanwhile."""
    tidy_archive(store)
    while True:
        with store.read() as connection:
            reader = ArchiveReader(connection, d, stream)
            blocks = [block for block in reversed(reader.blocks) if among is None or block.form in among]
            if all(
                _rewritten(store, stream, reader, block, archive.data_of(connection, block), edit) for block in blocks
            ):
                return


def _rewritten(store: Store, stream: Stream, reader: ArchiveReader, block: Block, data: bytes, edit: Edit) -> bool:
    form = reader.forms[block.form]
    stored = archive_frames.unpack(form.kind, data)
    left, versions = edit(reader, form, block, stored)
    if left.equals(stored):
        return True
    packed = archive_frames.pack(form.kind, left)
    with store.write() as connection:
        if not archive.replace(connection, {block: data}, packed):
            return False
        if versions is not None and len(versions):
            others = archive.form_for(connection, stream.table_name, "versions", kept_as(stream))
            archive.add(connection, others.id, block.file, segments.pack(versions))
    return True
