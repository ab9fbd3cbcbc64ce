"""Guessing the fields that identify a record, and the time that orders the rows that share them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from scorestream.errors import ScorestreamError
from scorestream.features.starter.names import has_word, listed, named, singular, squeezed
from scorestream.features.starter.sample import FILE, PAGE_HINT, Sample
from scorestream.features.starter.times import Times
from scorestream.features.starter.types import Typing

_ID = "(id|uuid|key|number|num|no|nr|nummer|numero|ref|reference)"
_THINGS = "(issue|ticket|case|incident|record|request|servicerequest|sr|workitem|vorgangs?)"
_KEYS = (f"{_THINGS}{_ID}|uniquekey|clavedeincidencia|vorgangsschlussel", "number|key|no|nr|nummer|numero")
_ID_LIKE = f".*({_ID}|code|sku|guid)|id(de)?.+"
_OF_A_CHANGE = f"(event|change|audit|history|log|version|message){_ID}"
_LINES = (rf".*(line|item|position|pos|detail){_ID}?", rf"(lineitem)?(product|sku|article|stock|variant)(code|{_ID})?")
_MEASURES = "price|amount|total|cost|value|quantity|qty|count|sum|discount|tax|weight|hours|minutes|sales|revenue"
_MOST_TRIED = 10  # fields, in every combination
_MOST_IN_KEY = 4


@dataclass(frozen=True)
class Key:
    fields: tuple[str, ...]
    reason: str
    updated_at: str | None  # the one that the names gave, or one that the repeats of this key show
    doubt: str | None = None


def guess_key(sample: Sample, typing: Typing, times: Times, state: str | None) -> Key:
    """A key may repeat within a file only where something dates its rows, or else they would hide each other."""
    if sample.key:
        return Key(sample.key, "the messages name it", times.updated_at)
    rows = _Rows(sample, typing, times, state)
    for fields, is_sure in rows.candidates():
        if rows.are_distinct(fields):
            reason = "it differs in every record" if len(fields) == 1 else "together they differ in every record"
            return Key(fields, reason, times.updated_at, None if is_sure else rows.doubt(fields))
        if len(fields) == 1 and rows.line_within(fields[0]):
            continue
        updated_at = rows.time_of_change(fields) if is_sure else None
        if is_sure and (updated_at or sample.has_changes) and rows.are_versions(fields, updated_at):
            return Key(fields, "rows that share it count as versions of one record", updated_at)
    way_on = PAGE_HINT if typing.cells.height == 1 else "add a row number"
    raise ScorestreamError(
        f"no field of {sample.origin}, and no {_MOST_IN_KEY} together, tell its records apart; {way_on}"
    )


class _Rows:
    def __init__(self, sample: Sample, typing: Typing, times: Times, state: str | None) -> None:
        self._sample, self._typing, self._times, self._state = sample, typing, times, state
        self._cells = cells = typing.cells.filter(typing.cells.hash_rows().is_first_distinct())
        usable = [name for name in typing.own if typing.types.get(name) != "list"]
        self._full = [name for name in usable if not cells[name].has_nulls()]
        # A row that lacks its key is a fault of that row, so a few do not rule a well-named field out.
        self._mostly_full = [name for name in usable if cells[name].null_count() <= cells.height / 4]

    def candidates(self) -> Iterator[tuple[tuple[str, ...], bool]]:
        """The likeliest first, each with whether its name says that it identifies something."""
        sample, types = self._sample, self._typing.types
        stem = re.sub(r"\d", "", squeezed(sample.name.replace(".", " ")))
        own = f"({re.escape(singular(stem))}|{re.escape(stem)}){_ID}"
        plain = [name for name in self._full if types.get(name, "text") in ("text", "integer")]
        plain = [name for name in plain if not (name in types and has_word(_MEASURES, name))]
        ids = named([_ID_LIKE], plain)
        ids.sort(key=lambda name: bool(re.fullmatch(_OF_A_CHANGE, squeezed(name))) and bool(self._state))
        # A first column is mostly the key, whatever it is called.
        first = [name for name in plain[:1] if name == self._cells.columns[0] and name != self._state]
        certain = [*named(("sysid", "id|uuid", own, *_KEYS), self._mostly_full), *filter(None, [sample.likely_key])]
        for name in dict.fromkeys([*certain, *(first if set(first) & set(ids) else ids[:1])]):
            yield (name,), True
            if line := self.line_within(name):
                yield (name, line), True
        yield from (((name,), True) for name in ids if self.are_distinct((name,)))
        yield from (((name,), True) for name in first if self._state and not ids and not certain)
        codes = [name for name in plain if name not in types and not self._cells[name].str.contains(" ").any()]
        dates = [name for name in self._full if types.get(name) in ("date", "datetime")]
        yield from (((name,), False) for name in dict.fromkeys([*first, *codes]))
        leading = [name for name in certain if name in self._full]
        for among in ([*leading, *ids], [*leading, *ids, *dates[:1], *plain, *dates], [*ids, *dates, *self._full]):
            tried = list(dict.fromkeys(among))[:_MOST_TRIED]
            if tried and self.are_distinct(tried):
                sizes = range(1, _MOST_IN_KEY + 1)
                yield from ((fields, False) for size in sizes for fields in combinations(tried, size))

    def are_distinct(self, fields: Sequence[str]) -> bool:
        keys = self._cells.select(FILE, *fields).drop_nulls()
        return keys.n_unique() == keys.height

    def line_within(self, name: str) -> str | None:
        """A field that numbers the rows which share a value of this one, as an order's lines are."""
        lines = [line for line in named(_LINES, self._full) if line != name]
        return next((line for line in lines if self._varies(line, (FILE, name)) >= 0.8), None)

    def time_of_change(self, fields: tuple[str, ...]) -> str | None:
        times = self._times
        if times.updated_at or self._sample.is_from_database:
            return times.updated_at
        # A date beside a customer's id dates a purchase. It dates a change only if the rows look like one record's.
        is_one_record = (self._state and self._varies(self._state, fields)) or any(
            not self._varies(name, fields) for name in times.always_given
        )
        likely = [*times.maybe_updated_at, *(times.unexplained if is_one_record else ())]
        return next((name for name in likely if self._varies(name, fields) > 0.5), None)

    def are_versions(self, fields: tuple[str, ...], updated_at: str | None) -> bool:
        if self._times.created_at and self._varies(self._times.created_at, fields) > 0.5:
            return False
        if self._sample.has_changes or (self._state and self._varies(self._state, fields)):
            return True
        return bool(updated_at and self._varies(updated_at, fields) > 0.5)

    def doubt(self, fields: tuple[str, ...]) -> str:
        copies = self._typing.cells.height - self._cells.height
        once = f", but for {copies:,} that repeat another in every field and so count once" if copies else ""
        return f"no field is plainly the key, so it is {listed(fields)}, in which the sample's rows differ{once}"

    def _varies(self, name: str, fields: tuple[str, ...]) -> float:
        """The share of the keys with several rows in which the field has several values."""
        groups = self._cells.group_by(fields).agg(pl.len().alias("::rows"), pl.col(name).n_unique().alias("::values"))
        return groups.filter(pl.col("::rows") > 1).select((pl.col("::values") > 1).mean()).item() or 0.0
