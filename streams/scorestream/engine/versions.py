"""The version frame: one row a change, with the columns below beside the table's typed fields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from functools import cache

import polars as pl

from scorestream.engine.columns import where

KEY = "::key"  # the key's fields as text, joined by SEPARATOR; empty for a truncate
AT = "::at"  # when the change happened, in microseconds
SEQUENCE = "::sequence"  # settles equal times; 0 where there is none
KIND = "::kind"
INPUT = "::log"  # the store's number for a topic's partition or a file
OFFSET = "::offset"  # the message's offset or the file's line
ROW = "::row"  # counts the changes within one message

# The columns from here to OPTIONAL are null, or left out of the frame, where they do not apply.
FLAGS = "::flags"  # a sum of `Flag`
POSITION = "::position"  # in the database's log
STATED_AT = "::stated at"  # the time that the change claimed, where it took its message's instead
DIGEST = "::digest"  # tells a copy from another change of the same instant, where no sequence or position does

# These name fields, joined by SEPARATOR. A field in one of the three that follow ABSENT is in ABSENT too.
ABSENT = "::absent"  # the change has no value for them, so they keep their earlier ones
UNKNOWN = "::unreadable"  # their values did not fit their types
MISSING = "::missing"  # the change's schema or header lacks them
UNCHANGED = "::unchanged"  # the database sent a placeholder that stands for their earlier values
UNKEPT = "::unknown"  # they were not kept at the time; stores have the column under this name
NAME_LISTS = (ABSENT, UNKNOWN, MISSING, UNCHANGED, UNKEPT)

OPTIONAL: dict[str, pl.DataType] = {
    FLAGS: pl.UInt8(),
    POSITION: pl.Int64(),
    STATED_AT: pl.Int64(),
    DIGEST: pl.UInt32(),
    **dict.fromkeys(NAME_LISTS, pl.String()),
}

# Added by the decoder where a key had space around it, and never stored. The first release erased records by it.
PADDED_KEY = "::padded key"
RECORD = "::record"  # added by the engine: numbers the keys within one frame
SEGMENT = "::segment"  # added by the store: the commit that brought the version

SEPARATOR = "\x1f"
LAST_IN_SEQUENCE = 2**63 - 1  # for a deletion, where the sequence is a field of the row that is gone


class Kind(IntEnum):
    CREATE = 0  # only where the envelope says so: it may follow a deletion that it ties with
    UPDATE = 1
    DELETE = 2
    TOMBSTONE = 3
    TRUNCATE = 4
    ERASURE = 5  # the record never was, whatever other versions it has


class Flag(IntFlag):
    LOGGED = 1  # an event of a database's log or snapshot, which may be ordered by that log rather than by its time
    SNAPSHOT = 2  # a snapshot row; it is not LOGGED if the table's `updated_at` dates it
    LOADED = 4  # its time is that of a file's load
    UNDATED = 8  # a SNAPSHOT or LOADED version in a table without `updated_at`
    REKEYED = 16  # the first version under a changed key


@cache
def flagged(flags: Flag) -> pl.Expr:
    """Whether a change has any of the flags. The frame must have FLAGS."""
    return (pl.col(FLAGS).fill_null(0) & int(flags)) > 0


def lists(column: str, names: Iterable[str]) -> pl.Expr:
    """Whether one of the NAME_LISTS has any of the names."""
    padded = pl.concat_str(pl.lit(SEPARATOR), column, pl.lit(SEPARATOR))
    wanted = [f"{SEPARATOR}{name}{SEPARATOR}" for name in names]
    return padded.str.contains_any(pl.lit(wanted, pl.List(pl.String))).fill_null(False)


@cache
def same(*names: str) -> pl.Expr:
    """Whether a row agrees with the one before it."""
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in names)


SCHEMA = pl.Schema(
    {
        KEY: pl.String(),
        AT: pl.Int64(),
        SEQUENCE: pl.Int64(),
        KIND: pl.UInt8(),
        INPUT: pl.Int32(),
        OFFSET: pl.Int64(),
        ROW: pl.Int32(),
    }
)


@dataclass(frozen=True)
class Versions:
    """The whole histories of some records, and by name those of the records that they refer to or roll up."""

    own: pl.DataFrame
    referred: Mapping[str, "Versions"] = field(default_factory=dict)
    # For children: the time of their whole table's earliest undated version, from each of some segments on.
    earliest_undated: Mapping[int, int] = field(default_factory=dict)

    def through(self, segment: int) -> "Versions":
        """As they were once that segment was committed."""
        referred = {name: versions.through(segment) for name, versions in self.referred.items()}
        earliest = {number: at for number, at in self.earliest_undated.items() if number <= segment}
        return Versions(where(self.own, self.own[SEGMENT] <= segment), referred, earliest)


def key_of(fields: Iterable[str]) -> pl.Expr:
    """The key that these fields spell; null if one of them is empty."""
    return pl.map_batches(list(fields), key_text, pl.String, is_elementwise=True)


def gives_part_of(versions: pl.DataFrame, fields: Sequence[str]) -> pl.Series:
    """Whether a version has a value for some of the fields, and leaves another as it was."""
    if len(fields) == 1 or ABSENT not in versions.columns:
        return pl.repeat(False, len(versions), eager=True)
    return versions.select(lists(ABSENT, fields) & pl.any_horizontal(pl.col(fields).is_not_null())).to_series()


def keys_named(versions: pl.DataFrame, fields: Sequence[str]) -> pl.Series:
    """All keys that the fields of these whole histories spell once absent ones are filled in, and perhaps others."""
    keys = versions.select(key_of(fields)).to_series()
    if not (is_partial := gives_part_of(versions, fields)).any():
        return keys
    partial = versions.select(KEY, ABSENT, *fields).filter(is_partial).unique()
    for name in fields:
        lacking, values = lists(ABSENT, [name]), versions.select(KEY, name).unique()
        filled = partial.filter(lacking).drop(name).join(values, on=KEY)
        partial = pl.concat([partial.filter(~lacking), filled], how="diagonal")
    return pl.concat([keys.cast(pl.String), partial.select(key_of(fields)).to_series()])


def key_text(parts: Iterable[pl.Series]) -> pl.Series:
    """KEY from the key's typed fields, or from a reference's; null if any is empty."""
    first, *others = (plain_text(part) for part in parts)
    for other in others:
        first = first + SEPARATOR + other
    return first.alias(KEY)


def trimmed_keys(keys: pl.Series) -> pl.Series:
    """Without the space around each part, unless a part has nothing else."""
    if not keys.str.contains(r"\s").any():
        return keys
    parts = keys.str.split(SEPARATOR).list.eval(pl.element().str.strip_chars())
    return keys.zip_with(parts.list.contains(""), parts.list.join(SEPARATOR))


def plain_text(values: pl.Series) -> pl.Series:
    """One text for each value, however it was spelled, which reads back as that value."""
    if values.dtype == pl.String:
        return values
    if values.dtype.is_decimal():
        return values.cast(pl.String).str.strip_chars_end("0").str.strip_chars_end(".")
    if values.dtype == pl.Datetime:
        return values.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    if values.dtype == pl.Duration:
        return values.dt.to_string("iso")
    return values.list.join(",") if values.dtype == pl.List else values.cast(pl.String)
