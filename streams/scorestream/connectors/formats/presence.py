"""Notices a field that the messages of a feed without a schema always had, and now lack."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from scorestream.connectors.formats.batches import TIME
from scorestream.connectors.formats.renaming import upstream_names
from scorestream.engine.versions import LOG, OFFSET

_ARRIVAL = (TIME, LOG, OFFSET)


class Presence(NamedTuple):
    """Of one field, as arrivals: a time, a log and an offset. Each is empty if there was no such message."""

    last_with: list[int]
    first_without: list[int]

    @property
    def vanished(self) -> bool:
        return bool(self.last_with) and self.last_with < self.first_without

    @property
    def optional(self) -> bool:
        """The feed leaves it out now and then, so that its absence says nothing."""
        return bool(self.first_without) and self.first_without < self.last_with


def presence_in(
    changes: pl.DataFrame, texts: pl.Series, fields: Iterable[str], renamed: Mapping[str, str]
) -> dict[str, Presence]:
    """`changes` are whole versions with their arrivals, and `texts` their messages, row for row."""
    found, arrivals = {}, changes.select(_ARRIVAL)
    whole = Presence(_edge(arrivals, last=True), [])
    for field in fields:
        rows = changes[field].is_null().arg_true()
        for name in upstream_names(renamed, field):
            rows = rows.filter(~texts.gather(rows).bin.contains(f'{name.rpartition(".")[2]}"'.encode()))
        if rows.is_empty():
            found[field] = whole
        else:
            others = arrivals.filter(pl.repeat(True, len(arrivals), eager=True).scatter(rows, False))
            found[field] = Presence(_edge(others, last=True), _edge(arrivals[rows], last=False))
    return found


def merged_presence(known: Mapping[str, Presence], new: Mapping[str, Presence]) -> dict[str, Presence]:
    """It leaves a field as it is while there is no doubt about it, so that most batches need not store anything."""
    result = dict(known)
    for field, (last_with, first_without) in new.items():
        old = known.get(field, Presence([], []))
        if not old.optional and (old.first_without or first_without or not old.last_with):
            lacks = filter(None, (old.first_without, first_without))
            result[field] = Presence(max(old.last_with, last_with), min(lacks, default=[]))
    return result


def _edge(arrivals: pl.DataFrame, *, last: bool) -> list[int]:
    for column in _ARRIVAL if len(arrivals) else ():
        arrivals = arrivals.filter(arrivals[column] == (arrivals[column].max() if last else arrivals[column].min()))
    return list(arrivals.row(0)) if len(arrivals) else []
