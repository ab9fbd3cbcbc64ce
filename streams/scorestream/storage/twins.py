"""A version's key, time and sequence are mostly fields of the record too, and its position is mostly its sequence.

A segment stores those only once. Such a field is stored as an empty column of its type, with SEPARATOR after its
name. The type says what it copies.
"""

from collections.abc import Sequence

import polars as pl

from scorestream.engine.versions import AT, KEY, KIND, POSITION, SEPARATOR, SEQUENCE, Kind
from scorestream.storage import frames
from scorestream.storage.frames import Packed

_TWINS = {pl.String(): KEY, pl.Datetime("us"): AT, pl.Int64(): SEQUENCE}  # by the type of the field


def pack(versions: pl.DataFrame) -> Packed:
    fields = {
        name: kind
        for name, kind in versions.schema.items()
        if name == POSITION or (kind in _TWINS and not name.startswith("::"))
    }
    if not fields or versions.is_empty():
        return frames.pack(versions)
    same = versions.select(pl.col(name).eq_missing(_copy(name, kind)).all() for name, kind in fields.items()).row(0)
    copies = {name: kind for (name, kind), is_copy in zip(fields.items(), same, strict=True) if is_copy}
    emptied = versions.with_columns(pl.lit(None, kind).alias(name) for name, kind in copies.items())
    return frames.pack(emptied.rename({name: name + SEPARATOR for name in copies}))


def unpack(data: bytes, columns: Sequence[str] | None) -> pl.DataFrame:
    """With `columns`, only those of them that the segment has."""
    scan = pl.scan_parquet(data)
    stored = {name.removesuffix(SEPARATOR): (name, kind) for name, kind in scan.collect_schema().items()}
    wanted = stored if columns is None else {name: stored[name] for name in columns if name in stored}
    return scan.select(
        pl.col(name) if name == held else _copy(name, kind).alias(name) for name, (held, kind) in wanted.items()
    ).collect()


def _copy(name: str, kind: pl.DataType) -> pl.Expr:
    """A deletion has its key's field, and no other."""
    if name == POSITION:
        return pl.when(pl.col(SEQUENCE) != 0).then(SEQUENCE)
    twin = pl.col(_TWINS[kind])
    return twin if _TWINS[kind] == KEY else pl.when(pl.col(KIND) <= Kind.UPDATE).then(twin.cast(kind))
