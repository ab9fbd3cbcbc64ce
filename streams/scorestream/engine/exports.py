"""What repeated exports of a table add to its versions: the rows that changed, and for a snapshot what it lacks."""

import zlib
from collections.abc import Iterable

import numpy as np
import polars as pl

from scorestream.engine.versions import (
    AT,
    DIGEST,
    FLAGS,
    INPUT,
    KEY,
    KIND,
    LAST_IN_SEQUENCE,
    OFFSET,
    PADDED_KEY,
    ROW,
    SCHEMA,
    SEGMENT,
    SEQUENCE,
    Flag,
    Kind,
    flagged,
)

_GROUP, _CONTENT = "::group", "::content"
_NOT_CONTENT = {AT, INPUT, OFFSET, ROW, DIGEST, SEGMENT, PADDED_KEY}
_ORDER = (AT, SEQUENCE, INPUT, OFFSET, ROW)
_LEFT_OUT, _CHANGED = 1, 2
_NO_LINE = 0  # the offset of a deletion that a snapshot implies; a file's lines count from 1


class KnownRows:
    """Tells which of a file's rows say only what is known already.

    In a `dated` table, that is a row equal to the last one for its record and instant. Otherwise it is a row equal to
    its record's latest version. Rows that tie with one that differs are kept with it, since their order decides.
    """

    def __init__(self, dated: bool) -> None:
        self._group = (KEY, AT, SEQUENCE) if dated else (KEY,)
        self._added: list[pl.DataFrame] = []
        self._known = self._hashed(SCHEMA.to_frame())
        self._met = np.zeros(0, np.uint8)  # for each known row, what became of the file's rows for it, if it had any

    def add(self, versions: pl.DataFrame) -> None:
        """They are known from the next file on."""
        self._added.append(self._hashed(versions))

    def begin_file(self) -> None:
        if self._added:
            every = pl.concat([self._known, *self._added]).sort(_GROUP, *_ORDER)
            self._known, self._added = every.filter(pl.col(_GROUP).ne_missing(pl.col(_GROUP).shift(-1))), []
        self._met = np.zeros(len(self._known), np.uint8)

    def changed(self, versions: pl.DataFrame) -> pl.DataFrame:
        """The versions, of one batch of the file, that add something. An event of a database's log always does."""
        rows = self._hashed(versions)
        keep = pl.repeat(True, len(rows), eager=True)
        if len(self._known) and len(rows):
            at = self._known[_GROUP].search_sorted(rows[_GROUP]).clip(upper_bound=len(self._known) - 1)
            known = self._known[at]
            found = known[_GROUP] == rows[_GROUP]
            same = found & (known[_CONTENT] == rows[_CONTENT]) & (known[AT] <= rows[AT])
            met = pl.Series(self._met[at.to_numpy()])
            keep = rows[_GROUP].is_in(rows[_GROUP].filter(~same).implode()) | (met == _CHANGED)
            # Such a row would have lost its tie with the one that an earlier batch left out.
            keep &= ~(found & (met == _LEFT_OUT) & (rows[SEQUENCE] < known[SEQUENCE]))
            self._met[at.filter(found).to_numpy()] = np.where(keep.filter(found).to_numpy(), _CHANGED, _LEFT_OUT)
            if FLAGS in versions:
                keep |= versions.select(flagged(Flag.LOGGED)).to_series()
        self._added.append(rows.filter(keep))
        return versions.filter(keep)

    def _hashed(self, versions: pl.DataFrame) -> pl.DataFrame:
        group, content = _hash(versions.select(self._group)), _hash(versions.drop(_NOT_CONTENT, strict=False))
        return versions.select(_ORDER).with_columns(group.alias(_GROUP), content.alias(_CONTENT))


def _hash(frame: pl.DataFrame) -> pl.Series:
    """It does not depend on the order of the columns, nor on those that are empty in a row."""
    total = np.zeros(len(frame), np.uint64)
    for column in frame:
        own = column.hash(zlib.crc32(column.name.encode())).to_numpy()
        total += np.where(column.is_null().to_numpy(), np.uint64(0), own)
    return pl.Series(total)


def lives(versions: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The columns of the versions that `reconciled` reads."""
    return pl.concat([SCHEMA.to_frame(), *(frame.select(SCHEMA.names()) for frame in versions)])


def _last_changes(changes: pl.DataFrame) -> pl.DataFrame:
    """Each record's last, unless a tombstone follows that in its partition."""
    changes, is_tombstone = changes.sort(_ORDER), pl.col(KIND) == Kind.TOMBSTONE
    last = changes.filter(~is_tombstone).unique(KEY, keep="last")
    tombstones = changes.filter(is_tombstone).join(last.select(KEY, INPUT, before=OFFSET), on=(KEY, INPUT))
    return last.join(tombstones.filter(pl.col(OFFSET) > pl.col("before")), on=KEY, how="anti")


def reconciled(
    known: pl.DataFrame, snapshot: Iterable[tuple[pl.DataFrame, pl.Series]], at: int, input_id: int
) -> list[pl.DataFrame] | None:
    """The versions that make the table what the snapshot says it was `at` that instant.

    The snapshot comes as batches of its versions, each with the keys of its rows that could not be read. A record that
    it lacks is deleted then, and one that it holds, though deleted by an earlier one, comes back then. If an
    unreadable row has no key, it may be any record, and the result is None.
    """
    last = _last_changes(known.filter(pl.col(AT) <= at, pl.col(KIND) != Kind.TRUNCATE))
    implied = last.filter(pl.col(KIND) == Kind.DELETE, pl.col(OFFSET) == _NO_LINE)[KEY].implode()
    held, back = [last[KEY].clear()], []
    for versions, unreadable in snapshot:
        versions = versions.filter(pl.col(KIND) <= Kind.UPDATE)
        held += [versions[KEY], unreadable]
        if len(returned := versions.filter(pl.col(KEY).is_in(implied), pl.col(AT) <= at)):
            back.append(returned)
    if (keys := pl.concat(held)).has_nulls():
        return None
    found = []
    if back:
        returned = pl.concat(back, how="diagonal").sort(_ORDER).unique(KEY, keep="last", maintain_order=True)
        flags = pl.col(FLAGS).fill_null(0) if FLAGS in returned else pl.lit(0, pl.UInt8)
        found.append(returned.with_columns(pl.lit(at, pl.Int64).alias(AT), (flags | int(Flag.LOADED)).alias(FLAGS)))
    lacking = last.filter(pl.col(KIND) <= Kind.UPDATE, ~pl.col(KEY).is_in(keys.implode())).sort(KEY)
    if len(lacking):
        own = {AT: at, SEQUENCE: LAST_IN_SEQUENCE, KIND: Kind.DELETE, INPUT: input_id, OFFSET: _NO_LINE, ROW: 0}
        deletions = lacking.with_columns(pl.lit(int(value), SCHEMA[name]).alias(name) for name, value in own.items())
        found.append(deletions.with_columns(pl.lit(int(Flag.LOADED), pl.UInt8).alias(FLAGS)))
    return found
