"""The archive's blocks as frames. A file's row that an earlier file had too is stored as a reference to that one."""

import zlib
from functools import lru_cache

import polars as pl
import sqlalchemy as sa

from scorestream.connectors.formats.batches import TIME
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.storage import archive, frames, segments
from scorestream.storage.archive import Block, Kind
from scorestream.storage.frames import Packed

HASH = "::hash"  # of a row that is stored whole. Another version of Polars hashes differently, which only costs space.
SAME_BLOCK, SAME_OFFSET = "::same block", "::same offset"  # where the row is stored whole

_PLACE = (INPUT, OFFSET, TIME)


def pack(kind: Kind, frame: pl.DataFrame) -> Packed:
    return segments.pack(frame) if kind == "versions" else frames.pack(frame)


def unpack(kind: Kind, data: bytes, columns: list[str] | None = None) -> pl.DataFrame:
    return segments.unpack(data, columns) if kind == "versions" else frames.unpack(data, columns)


def whole_rows(connection: sa.Connection, form: int) -> pl.DataFrame:
    """Where each distinct row of the form's files is stored, sorted by HASH."""
    found = [pl.DataFrame(schema={HASH: pl.Int128, SAME_BLOCK: pl.Int64, SAME_OFFSET: pl.Int64})]
    for block in archive.blocks_of(connection, [form]):
        if block.file and HASH in (frame := frames.unpack(archive.data_of(connection, block), [HASH, OFFSET])):
            place = pl.lit(block.number, pl.Int64).alias(SAME_BLOCK), pl.col(OFFSET).alias(SAME_OFFSET)
            found.append(frame.drop_nulls().select(HASH, *place))
    return pl.concat(found).sort(HASH)


def with_references(frame: pl.DataFrame, whole: pl.DataFrame) -> pl.DataFrame:
    cells = frame.drop(_PLACE)
    seed = zlib.crc32(repr(cells.columns).encode())
    high, low = (pl.lit(cells.hash_rows(seed + step)).cast(pl.Int128) for step in (0, 1))
    frame = frame.with_columns((high * 2**63 + low // 2).alias(HASH))
    if whole.is_empty() or frame.is_empty():
        return frame
    near = whole[whole[HASH].search_sorted(frame[HASH]).clip(upper_bound=len(whole) - 1)]
    same = near[HASH] == frame[HASH]
    references = frame.select(_PLACE).hstack(near.drop(HASH)).filter(same)
    return pl.concat([frame.filter(~same), references], how="diagonal").sort(OFFSET)


class BlockReader:
    """Gives blocks with their references resolved. One whose row has been erased is left out."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._origin = connection, lru_cache(maxsize=32)(self._whole)

    def read(self, kind: Kind, block: Block) -> pl.DataFrame:
        return self.resolved(block.form, unpack(kind, archive.data_of(self._connection, block)))

    def resolved(self, form: int, stored: pl.DataFrame) -> pl.DataFrame:
        stored = stored.drop(HASH, strict=False)
        if SAME_BLOCK not in stored:
            return stored
        parts = [stored.filter(pl.col(SAME_BLOCK).is_null()).drop(SAME_BLOCK, SAME_OFFSET)]
        for (number,), references in stored.select(*_PLACE, SAME_BLOCK, SAME_OFFSET).drop_nulls().group_by(SAME_BLOCK):
            parts.append(references.join(self._origin(form, number), on=SAME_OFFSET).drop(SAME_BLOCK, SAME_OFFSET))
        return pl.concat(parts, how="diagonal").sort(OFFSET)

    def _whole(self, form: int, number: int) -> pl.DataFrame:
        data = archive.find_data(self._connection, form, number)
        frame = frames.unpack(data) if data else pl.DataFrame(schema={OFFSET: pl.Int64})
        return frame.drop(INPUT, TIME, HASH, SAME_BLOCK, SAME_OFFSET, strict=False).rename({OFFSET: SAME_OFFSET})
