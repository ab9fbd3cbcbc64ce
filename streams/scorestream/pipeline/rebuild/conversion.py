"""Archived versions as another way of reading its table would have given them, as far as that can be known."""

from collections.abc import Iterable, Mapping

import polars as pl

from scorestream.connectors.formats.faults import MAX_SKEW
from scorestream.connectors.formats.values.fields import type_field, unless_empty
from scorestream.engine.history import with_names
from scorestream.engine.periods import Periods
from scorestream.engine.versions import (
    ABSENT,
    AT,
    FLAGS,
    INPUT,
    KEY,
    KIND,
    NAME_LISTS,
    OPTIONAL,
    SEPARATOR,
    STATED_AT,
    UNKEPT,
    UNKNOWN,
    Flag,
    Kind,
    flagged,
    key_text,
    plain_text,
    trimmed_keys,
)
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import DTYPES
from scorestream.pipeline.rebuild.decision import read_differently
from scorestream.storage.streams import Stream

CONVERTED = {"key", "updated_at", "keep", "exclude", "the day's start"}  # settings that kept versions can follow

_OTHERS = "::other fields"  # stands in UNKEPT for all that `keep: all` would have kept
_IS_VERSION = pl.col(KIND) <= Kind.UPDATE


def with_loads_marked(frame: pl.DataFrame, loads: Mapping[int, int], stream: Stream) -> pl.DataFrame:
    """The first way of reading set no flags. `loads` has the time of each file that it read, by input."""
    loaded = pl.col(AT) == pl.col(INPUT).replace_strict(loads, default=None, return_dtype=pl.Int64)
    undated = _IS_VERSION & ("updated_at" not in stream.reading)
    flags = pl.when(loaded & undated).then(Flag.LOADED | Flag.UNDATED).when(loaded).then(Flag.LOADED)
    return _tidied(_widened(frame).with_columns(pl.coalesce(FLAGS, flags.cast(pl.UInt8))))


def trimmed(frame: pl.DataFrame, table: Table) -> pl.DataFrame:
    """The first way of reading left the space around a message's texts, and so around its key."""
    texts = [one for one in frame if one.dtype == pl.String and not one.name.startswith("::")]
    # Only what had such space is judged again, since `null_values` may have changed.
    bare = (one.zip_with(one == one.str.strip_chars(), *unless_empty(one.to_frame(), table)) for one in texts)
    return frame.with_columns(*bare, trimmed_keys(frame[KEY]))


def converted(frame: pl.DataFrame, parent: Stream, stream: Stream, d: Definitions) -> pl.DataFrame:
    """What was not kept is named in UNKEPT, and what does not fit a new type in UNKNOWN."""
    table, frame = d.tables[stream.table_name], _widened(frame)
    frame, former = _renamed(frame, parent, table)
    spare = [
        name for name in frame.columns if name.startswith("::") or (table.keep == "all" and name not in table.exclude)
    ]
    columns, unkept, unknown = {name: frame[name] for name in spare}, {}, {}
    for name, kind in stream.columns.items():
        kept_as = parent.type_of(former.get(name, name))
        if name not in frame.columns or not kept_as:
            columns[name] = pl.Series(dtype=DTYPES[kind]).clear(len(frame))
        elif kept_as == kind:
            columns[name] = frame[name]
        else:
            columns[name], misfits = type_field(plain_text(frame[name]), table, name, kind)
            unknown[name] = pl.lit(misfits)
        unkept[name] = pl.lit(not kept_as)
        if former.get(name, name) not in parent.columns:
            unkept[name] |= pl.col(UNKEPT).str.contains(_OTHERS, literal=True)
    frame = pl.DataFrame(columns)

    # A version whose record or time cannot be told any more says nothing sure about any field.
    lost = pl.lit(False)
    if stream.reading["key"] != parent.reading["key"]:
        key = key_text(frame[name] for name in table.key)
        lost |= pl.lit(key.is_null())
        frame = frame.with_columns(pl.coalesce(key, KEY).alias(KEY))
        # A change of the old key need not be one of the new.
        if not {*parent.reading["key"]} <= {former.get(name, name) for name in table.key}:
            frame = frame.with_columns(_without(Flag.REKEYED, pl.lit(True)))
    if table.updated_at and {"updated_at", "the day's start"} & {*read_differently(parent.reading, stream.reading)}:
        at = pl.col(table.updated_at)
        at = Periods.from_definitions(d, "daily").dawns(at) if "the day's start" in stream.reading else at.to_physical()
        lost |= at.is_null()
        frame = _dated(frame, at)

    unkept = {name: lost | lacking for name, lacking in unkept.items()}
    unkept[_OTHERS] = pl.lit("keep" in stream.reading and "keep" not in parent.reading)
    return _tidied(frame.with_columns(_naming(UNKEPT, unkept), _naming(UNKNOWN, unknown), _naming(ABSENT, unknown)))


def with_unkept(frame: pl.DataFrame, fields: Iterable[str]) -> pl.DataFrame:
    """Says of each version that those fields were not kept, as they are not while the table excludes them."""
    return _tidied(_widened(frame).with_columns(_naming(UNKEPT, dict.fromkeys(sorted(fields), pl.lit(True)))))


def _renamed(frame: pl.DataFrame, parent: Stream, table: Table) -> tuple[pl.DataFrame, dict[str, str]]:
    """Gives a field that was kept under its upstream name its new one. Also returns the old names, by the new."""
    renames = {old: new for old, new in table.renamed.items() if old in frame.columns and new not in frame.columns}
    former = {new: old for old, new in renames.items() if old not in parent.reading.get("renamed", ())}
    if not former:
        return frame, former
    renames = {old: new for new, old in former.items()}
    lists = pl.col(NAME_LISTS).str.split(SEPARATOR).list.eval(pl.element().replace(renames)).list.join(SEPARATOR)
    return frame.rename(renames).with_columns(lists), former


def _dated(frame: pl.DataFrame, at: pl.Expr) -> pl.DataFrame:
    """By another field. Its message's time is known only for a version that had taken it, and that may keep it."""
    dated = _IS_VERSION & at.is_not_null()
    ahead = pl.col(STATED_AT).is_not_null() & (at - pl.col(AT) > MAX_SKEW)
    frame = frame.with_columns(_without(Flag.LOGGED, dated & flagged(Flag.SNAPSHOT)))
    return frame.with_columns(
        pl.when(dated & ~ahead).then(at).otherwise(AT).alias(AT),
        pl.when(~dated).then(STATED_AT).when(ahead).then(at).alias(STATED_AT),
        _without(Flag.LOADED | Flag.UNDATED, dated),
    )


def _without(flags: Flag, where: pl.Expr) -> pl.Expr:
    left = pl.when(where).then(pl.col(FLAGS) & (0xFF ^ int(flags))).otherwise(FLAGS)
    return pl.when(left > 0).then(left).alias(FLAGS)


def _naming(column: str, fields: Mapping[str, pl.Expr]) -> pl.Expr:
    """The list of names with each of the fields added, for the versions that meet its condition."""
    return with_names(column, *(pl.when(_IS_VERSION & holds).then(pl.lit(name)) for name, holds in fields.items()))


def _widened(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.lit(None, kind).alias(name) for name, kind in OPTIONAL.items() if name not in frame)


def _tidied(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.drop(name for name in OPTIONAL if frame[name].null_count() == len(frame))
