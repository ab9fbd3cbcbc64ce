"""Puts each record's versions in order and finds how long each one held."""

import polars as pl

from scorestream.engine.versions import ABSENT, AT, KEY, KIND, LOG, OFFSET, ROW, SEPARATOR, SEQUENCE, Kind

RECORD = "::record"  # numbers the keys within one frame
UNTIL = "::until"  # when the next version or a deletion took over; null if none has
BEGINS = "::begins"  # the record did not exist just before this version
EARLIEST = "::earliest"  # nothing is known of the record before this version

_ENDED = "::ended"  # when a tombstone or truncate removed the record
_POSITION = (LOG, OFFSET, ROW)


def history(versions: pl.DataFrame) -> pl.DataFrame:
    """The versions proper, by record and in order, with partial ones filled in and the columns above added."""
    record = pl.col(KEY).cast(pl.Categorical(pl.Categories.random())).to_physical()
    frame = _apply_removals(versions.with_columns(record.alias(RECORD)))
    frame = _deletions_last(frame.sort(RECORD, AT, SEQUENCE, *_POSITION))

    earliest = pl.col(RECORD).ne_missing(pl.col(RECORD).shift())
    following = pl.when(pl.col(RECORD) == pl.col(RECORD).shift(-1)).then(pl.col(AT).shift(-1))
    deleted = pl.col(KIND) == Kind.DELETE
    gone = deleted | (pl.col(_ENDED).is_not_null() & pl.col(_ENDED).ne_missing(pl.col(_ENDED).shift(-1)))
    frame = frame.with_columns(
        earliest.alias(EARLIEST),
        (earliest | gone.shift()).alias(BEGINS),
        pl.min_horizontal(following, _ENDED).alias(UNTIL),
    )
    return _fill_absent(frame.drop(_ENDED).filter(~deleted))


def _apply_removals(frame: pl.DataFrame) -> pl.DataFrame:
    """Takes out tombstones and truncates, noting on each version the time of the first that ends it."""
    kinds = set(frame[KIND].unique())
    frame = frame.with_columns(pl.lit(None, pl.Int64).alias(_ENDED))
    for kind, order, reach in (
        (Kind.TOMBSTONE, _POSITION, (RECORD, LOG)),
        (Kind.TRUNCATE, (AT, SEQUENCE, *_POSITION), None),
    ):
        if kind in kinds:
            removes = pl.col(KIND) == kind
            next_removal = pl.when(removes).then(AT).backward_fill()
            ended = pl.min_horizontal(_ENDED, next_removal.over(reach) if reach else next_removal)
            frame = frame.sort(order).with_columns(ended.alias(_ENDED)).filter(~removes)
    return frame


def _deletions_last(frame: pl.DataFrame) -> pl.DataFrame:
    """Moves a deletion behind the updates that it ties with, but not behind a later creation."""
    deleted = pl.col(KIND) == Kind.DELETE
    ties = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in (RECORD, AT, SEQUENCE)).fill_null(False)
    if not frame.select((ties & deleted.shift()).any()).item():
        return frame
    return frame.sort((~ties | (pl.col(KIND) == Kind.CREATE)).cum_sum(), deleted, maintain_order=True)


def _fill_absent(frame: pl.DataFrame) -> pl.DataFrame:
    """Gives each absent field its value from the version before, never from before a deletion."""
    if ABSENT not in frame.columns:
        return frame
    lists = frame[ABSENT].drop_nulls().unique()
    filled = []
    for name in set(lists.str.split(SEPARATOR).explode()) & set(frame.columns):
        lacking = lists.filter(lists.str.split(SEPARATOR).list.contains(name)).to_list()
        given = pl.col(BEGINS) | ~pl.col(ABSENT).is_in(lacking).fill_null(False)
        filled.append(pl.col(name).gather(pl.when(given).then(pl.int_range(pl.len())).forward_fill()))
    return frame.with_columns(filled).drop(ABSENT)
