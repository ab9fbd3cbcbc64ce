"""Puts the guesses about one table together: its settings, sources and breakdowns, and what is left in doubt."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from scorestream.errors import ScorestreamError
from scorestream.features.starter.keys import Key, guess_key
from scorestream.features.starter.names import has_word, listed, named
from scorestream.features.starter.sample import MESSAGE_KEY, Sample
from scorestream.features.starter.sources import Source, first_seen, guess_sources
from scorestream.features.starter.states import STATES, State, guess_state, state_field
from scorestream.features.starter.times import Times, times_by_name, times_by_value
from scorestream.features.starter.types import Typing, guess_types
from scorestream.model.definitions.table import FieldType

_SEQUENCE = "sysmodcount|revision|sequence|seq|rowversion|lockversion"
_BREAKDOWNS = (
    "priority|severity|prioridad|prioritat|priorite",
    ".*(group|team|queue)|agency|department",
    f"{STATES}|incidentstate",
    "category",
    ".*type",
    "region|country|borough|channel|origin",
)
_MOST_BREAKDOWNS = 4
_MOST_ELEMENTS = 100
_FEW_ROWS = 20  # in so few, a field with one value may well have more


@dataclass
class Draft:
    name: str
    sample: Sample
    typing: Typing
    key: Key
    times: Times
    state: State | None
    sequence: str | None
    fields: dict[str, FieldType]  # those to declare
    breakdowns: list[str]  # paths
    doubts: list[str]
    sources: list[Source]
    references: dict[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)  # the table and the fields


def draft_table(name: str, sample: Sample, now: int, date_order: str | None) -> Draft:
    typing = guess_types(sample, now, date_order)
    if not typing.own:
        raise ScorestreamError(f"the records of {sample.origin} have no fields to learn from")
    state, times = guess_state(typing), times_by_name(sample, typing)
    key = guess_key(sample, typing, times, state.field if state else state_field(typing))
    times = times.beside(key.fields, key.updated_at, typing.cells)
    last = _last_rows(typing, key.fields, times.updated_at)
    state = state.of_rows(last) if state and state.field not in key.fields else None
    values = typing.times[last] if typing.times.width else typing.times
    times = times_by_value(times, values, state)
    sources, unsure = guess_sources(times, values, state, first_seen(sample, typing, times, now))
    fields = typing.types | {name: typing.types.get(name, "datetime") for name in times.ended_at}
    doubts = [*filter(None, [key.doubt]), *typing.doubts, *times.doubts, *unsure]
    sequence, breakdowns = _sequence(typing, times), _breakdowns(typing, key)
    draft = Draft(name, sample, typing, key, times, state, sequence, fields, breakdowns, doubts, sources)
    draft.doubts += _other_doubts(draft)
    return draft


def _sequence(typing: Typing, times: Times) -> str | None:
    counters = [name for name in named([_SEQUENCE], typing.own) if typing.types.get(name) == "integer"]
    usable = (name for name in counters if name not in times.key and not typing.cells[name].has_nulls())
    return next(usable, None) if times.updated_at else None


def _last_rows(typing: Typing, key: tuple[str, ...], updated_at: str | None) -> pl.Series:
    """The index of each record's last row."""
    rows = typing.cells.select(key).with_row_index("::row")
    rows = rows.sort(typing.times[updated_at], maintain_order=True) if updated_at else rows
    return rows.unique(key, keep="last", maintain_order=True)["::row"]


def _other_doubts(draft: Draft) -> Iterator[str]:
    sample, times = draft.sample, draft.times
    if isinstance(sample.envelope, dict):
        deleting = listed(sample.envelope["deletes"]) or "no word in the sample"
        yield f"the records are taken from {sample.envelope['row']!r} in each message, and {deleting} deletes one"
    if len(sample.tables) > 1:
        yield f"only {sample.tables[0]!r} is read; copy the table for {listed(sample.tables[1:])}"
    if not times.updated_at and not sample.has_changes and not sample.is_whole:
        yield f"the key {listed(draft.key.fields)} was tried on the first rows only; a later repeat would hide a record"
    if not times.created_at and not times.updated_at and not sample.has_changes:
        yield "no time says when a record began or changed, so `records` is estimated before the day it is collected"
    if not times.updated_at and not sample.has_changes and len(sample.paths) > 1:
        yield "no time says when a record changed; if the files are from different days, collect each with --snapshot"
    has_open = any(source.name == "open" for source in draft.sources)
    if not has_open and not draft.state and (state := state_field(draft.typing)):
        yield f"it is not plain which values of {state!r} end a record, so there is no `open`"
    if times.created_at and (gaps := draft.typing.times[times.created_at].null_count()):
        yield f"{times.created_at!r} has no time in {gaps:,} of the rows, which count only from when they were seen"
    shared = nulls if isinstance(nulls := draft.typing.settings["null_values"], list) else []
    nulls = [word for word in shared if word.isalpha() and word.lower() != "null"]
    for name in (*draft.key.fields, *draft.breakdowns):
        if words := [word for word in nulls if word in sample.cells[name]]:
            yield f"{listed(words)} is in null_values, so it means no value in {name!r} too"


def _breakdowns(typing: Typing, key: Key) -> list[str]:
    cells, types = typing.cells, typing.types

    def is_usable(name: str) -> bool:
        if name in (*key.fields, MESSAGE_KEY) or types.get(name, "text") not in ("text", "integer", "list"):
            return False
        values = cells[name].drop_nulls().unique()
        # A text with such commas may be several columns of one name.
        unfit = r"(?s)^(https?:|.{81})" + ("" if types.get(name) == "list" else r"|\S,\S")
        fewest = 1 if cells.height < _FEW_ROWS else 2
        return fewest <= len(values) <= _MOST_ELEMENTS and not values.str.contains(unfit).any()

    usable = list(filter(is_usable, typing.own))
    known = [found[0] for pattern in _BREAKDOWNS if (found := named([pattern], usable))]
    lists = [name for name in usable if types.get(name) == "list"]
    repeating = [n for n in usable if n not in types and 1 < cells[n].drop_nulls().n_unique() <= cells[n].count() / 2]
    repeating.sort(key=lambda name: has_word("id|by|code", name))
    chosen = list(dict.fromkeys(known + lists + repeating))[:_MOST_BREAKDOWNS]
    return [f"{name}.display_value" if f"{name}.display_value" in cells else name for name in chosen]
