"""A new stream takes over from its parent every version that it could not read again: expired, compacted or filed."""

import polars as pl
import sqlalchemy as sa

from scorestream.changes.fields import type_field
from scorestream.definitions.model import Definitions
from scorestream.engine.periods import Periods
from scorestream.engine.versions import (
    AT,
    KEY,
    KIND,
    LOG,
    OFFSET,
    SEGMENT,
    SEPARATOR,
    UNKEPT,
    Kind,
    key_text,
    plain_text,
)
from scorestream.expressions.tree import DTYPES
from scorestream.pipeline import leaving_out
from scorestream.pipeline.rebuilding import read_differently
from scorestream.store import logs, segments, streams, twins
from scorestream.store.database import Store
from scorestream.store.streams import Stream

_OTHERS = "::other fields"  # stands in UNKEPT for all that `keep: all` would have kept
_INHERITED = ("next_offset", "last_offset", "last_digest")
_CONVERTED = {"key", "updated_at", "keep", "exclude", "the day's start"}  # settings that kept versions can follow


def carry_over(store: Store, definitions: Definitions, stream: Stream) -> None:
    """Settles the stream in one transaction, unless another worker does so first."""
    table = definitions.tables[stream.table_name]
    with store.read() as connection:
        parent = streams.find(connection, stream.parent) if stream.parent else None
        own = {position.log.id: position for position in logs.positions_of(connection, [stream.id])}
        # What lies ahead in a partition is left to the replay, which goes on until the swap.
        ahead = {at.log.id: at.next_offset for at in logs.newest_logs([*own.values()]) if at.log.name in table.topics}
        carried, inherited = [], {}
        if parent:
            reread = pl.concat(
                [pl.DataFrame(schema={LOG: pl.Int32, OFFSET: pl.Int64}), *segments.reread(connection, stream.id)]
            )
            places = reread.select(_PLACE).to_series().sort()
            limit = pl.col(LOG).replace_strict(ahead, default=2**62, return_dtype=pl.Int64)
            keep = leaving_out.carried(connection, definitions, parent, stream)
            for frame in segments.read(connection, parent.id):
                frame = keep(frame.filter(pl.col(OFFSET) < limit, ~_among(frame.select(_PLACE).to_series(), places)))
                if len(frame):
                    carried.append(twins.pack(converted(frame.drop(SEGMENT), parent, stream, definitions)))
            for at in logs.positions_of(connection, [parent.id]):
                if at.log.id not in ahead and (at.log.id not in own or own[at.log.id].next_offset < at.next_offset):
                    inherited[at.log.id] = {name: getattr(at, name) for name in _INHERITED} | {"carried": True}

    with store.write() as connection:
        current = streams.find(connection, stream.id)
        files = {log: at.next_offset for log, at in own.items() if log not in ahead}
        now = {log: offset for log, offset in logs.offsets(connection, stream.id).items() if log not in ahead}
        if current and not current.settled and now == files:
            for versions in carried:
                segments.add(connection, stream.id, versions)
            logs.put(connection, stream.id, inherited)
            segments.drop_rereads(connection, stream.id)
            streams.update(connection, stream.id, settled=True)
            if parent:
                _inherit(connection, parent, stream, sum(versions.rows for versions in carried))


def _inherit(connection: sa.Connection, parent: Stream, stream: Stream, carried: int) -> None:
    notes = [note for note in parent.notes if carried or not note.startswith("some versions")]
    if carried and (settings := sorted({*read_differently(parent.reading, stream.reading)} - _CONVERTED)):
        notes.append(
            f"some versions are as they were read before {', '.join(settings)} changed; collect their files again"
        )
    streams.add_notes(connection, stream.id, notes)
    patchy = bool(carried) and "keep" in stream.reading and (parent.patchy or "keep" not in parent.reading)
    streams.update(connection, stream.id, patchy=patchy)
    if not stream.replay:  # it stands exactly where its parent stood
        streams.mark_read(connection, stream.id, parent.read_until)
        streams.update(connection, stream.id, stopped=parent.stopped, lost=parent.lost)


def converted(frame: pl.DataFrame, parent: Stream, stream: Stream, d: Definitions) -> pl.DataFrame:
    """The parent's versions as the new stream would hold them. What cannot be known is named in UNKEPT."""
    table = d.tables[stream.table_name]
    spare = [
        name for name in frame.columns if name.startswith("::") or (table.keep == "all" and name not in table.exclude)
    ]
    columns, unknown = {name: frame[name] for name in spare}, {}
    for name, kind in stream.columns.items():
        if name not in frame.columns or not parent.type_of(name):
            columns[name] = pl.Series(dtype=DTYPES[kind]).clear(len(frame))
            unknown[name] = pl.lit(not parent.type_of(name))
        elif parent.type_of(name) == kind:
            columns[name] = frame[name]
        else:
            columns[name], misfits = type_field(plain_text(frame[name]), table, name, kind)
            unknown[name] = pl.lit(misfits)
        if name not in parent.columns and UNKEPT in frame.columns:
            unknown[name] = unknown.get(name, pl.lit(False)) | pl.col(UNKEPT).str.contains(_OTHERS, literal=True)
    frame = pl.DataFrame(columns)
    is_version = pl.col(KIND) <= Kind.UPDATE

    # A version whose record or time cannot be told any more says nothing sure about any field.
    lost = pl.lit(False)
    if stream.reading["key"] != parent.reading["key"]:
        key = pl.lit(key_text(frame[name] for name in table.key))
        lost |= key.is_null()
        frame = frame.with_columns(pl.coalesce(key, KEY).alias(KEY))
    if table.updated_at and {"updated_at", "the day's start"} & {*read_differently(parent.reading, stream.reading)}:
        at = pl.col(table.updated_at)
        at = Periods.from_definitions(d, "daily").dawns(at) if "the day's start" in stream.reading else at.to_physical()
        lost |= at.is_null()
        frame = frame.with_columns(pl.coalesce(pl.when(is_version).then(at), AT).alias(AT))

    names: list[pl.Expr] = [pl.when(lost | unknown.get(name, False)).then(pl.lit(name)) for name in stream.columns]
    names += [pl.col(UNKEPT)] if UNKEPT in frame.columns else []
    names += [pl.lit(_OTHERS)] if "keep" in stream.reading and "keep" not in parent.reading else []
    listed = pl.concat_str(names, separator=SEPARATOR, ignore_nulls=True)
    frame = frame.with_columns(pl.when(is_version & (listed != "")).then(listed).alias(UNKEPT))
    return frame if frame[UNKEPT].null_count() < len(frame) else frame.drop(UNKEPT)


_PLACE = pl.col(LOG).cast(pl.Int128) * 2**63 + pl.col(OFFSET)


def _among(places: pl.Series, ordered: pl.Series) -> pl.Series:
    return ordered.search_sorted(places) != ordered.search_sorted(places, side="right")
