"""Puts the guesses about one table together: its settings, sources and breakdowns, and what is left in doubt."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from scorestream.clock import to_datetime
from scorestream.errors import ScorestreamError
from scorestream.features.starter.keys import Key, guess_key
from scorestream.features.starter.names import has_word, listed, named
from scorestream.features.starter.quoting import sql_name
from scorestream.features.starter.sample import FILE, MESSAGE_KEY, Sample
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


@dataclass(frozen=True)
class Source:
    name: str
    where: str | None = None
    reason: str = ""
    complete_from: date | None = None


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
    sources: list[Source] = field(default_factory=list)
    references: dict[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)  # the table and the fields


def draft_table(name: str, sample: Sample, now: int, date_order: str | None) -> Draft:
    typing = guess_types(sample, now, date_order)
    if not typing.own:
        raise ScorestreamError(f"the records of {sample.origin} have no fields to learn from")
    state, times = guess_state(typing), times_by_name(sample, typing)
    key = guess_key(sample, typing, times, state.field if state else state_field(typing))
    times = times.beside(key.fields, key.updated_at)
    last = _last_rows(typing, key.fields, times.updated_at)
    state = state.of_rows(last) if state and state.field not in key.fields else None
    times = times_by_value(times, _rows(typing.times, last), state)
    counters = [name for name in named([_SEQUENCE], typing.own) if typing.types.get(name) == "integer"]
    sequence = next(
        (n for n in counters if times.updated_at and n not in key.fields and not typing.cells[n].has_nulls()), None
    )
    breakdowns = _breakdowns(typing, key)
    fields = typing.types | {name: typing.types.get(name, "datetime") for name in times.ended_at}
    doubts = [*filter(None, [key.doubt]), *typing.doubts, *times.doubts]
    draft = Draft(name, sample, typing, key, times, state, sequence, fields, breakdowns, doubts)
    draft.sources = list(_sources(draft, last))
    draft.doubts += _other_doubts(draft)
    return draft


def _last_rows(typing: Typing, key: tuple[str, ...], updated_at: str | None) -> pl.Series:
    """The index of each record's last row."""
    rows = typing.cells.select(key).with_row_index("::row")
    rows = rows.sort(typing.times[updated_at], maintain_order=True) if updated_at else rows
    return rows.unique(key, keep="last", maintain_order=True)["::row"]


def _rows(frame: pl.DataFrame, indexes: pl.Series) -> pl.DataFrame:
    return frame[indexes] if frame.width else frame


def _sources(draft: Draft, last: pl.Series) -> Iterator[Source]:
    times, state, values = draft.times, draft.state, _rows(draft.typing.times, last)
    # Without its creation, a record counts only from the one change of it that an export shows.
    unborn = None if times.created_at or not times.updated_at else _first_seen(draft)
    yield Source("records", complete_from=unborn)
    if times.created_at:
        yield Source("new", within_period(sql_name(times.created_at)), "created in the period")
    ends = [*times.ended_at, *filter(None, [times.cancelled_at])]
    is_resolved = any(values[name].count() for name in times.ended_at)
    if is_resolved or (ends and not (state and state.is_ended.any())):
        end, has_no_end = _first_of(ends), values.select(pl.coalesce(ends).is_null()).to_series()
        if not state or not (undated := (state.is_ended & has_no_end).sum()):
            yield Source("open", f"{end} IS NULL OR {end} >= period_end", "not resolved by the period's end", unborn)
        else:
            where, since = f"{end} >= period_end OR ({end} IS NULL AND {state.condition})", _first_seen(draft)
            yield Source("open", where, "not resolved by the period's end, by its time or else its state", since)
            if since:
                draft.doubts.append(
                    f"{undated:,} of the records have ended by their {state.field!r} and have no {listed(ends)}, so "
                    f"`open` is estimated before {since}"
                )
    elif state and (since := _first_seen(draft)) and state.is_ended.all():
        draft.doubts.append("every record has ended and nothing says when, so there is no `open`")
    elif state:
        yield Source("open", state.condition, "these values end a record", since := _first_seen(draft))
        draft.doubts += filter(None, [state.doubt])
        if since and state.is_ended.any():
            draft.doubts.append(
                f"no time says when a record ended, so `open` rests on {state.field!r} and is estimated before {since}"
            )
    elif other := state_field(draft.typing):
        draft.doubts.append(f"it is not plain which values of {other!r} end a record, so there is no `open`")
    if is_resolved:
        yield Source("resolved", within_period(_first_of(list(times.ended_at))), "resolved in the period")


def _first_seen(draft: Draft) -> date | None:
    """The day of the first export, where the sample shows each record only as it was then."""
    sample, times, cells = draft.sample, draft.times, draft.typing.cells
    if sample.is_log or cells.select(FILE, *draft.key.fields).n_unique() < 0.9 * cells.height:
        return None
    if not times.updated_at and sample.last_sent:
        return to_datetime(sample.last_sent).date()
    if not (names := list(filter(None, (times.updated_at, times.created_at, *times.ended_at)))):
        return None
    latest = draft.typing.times.select(day=pl.max_horizontal(names).dt.date(), file=cells[FILE])
    day: date | None = latest.group_by("file").max().select(pl.col("day").min()).item()
    return day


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
    elif not times.created_at and draft.sources[0].complete_from:
        yield f"no time says when a record began, so scores are estimated before {draft.sources[0].complete_from}"
    if times.created_at and (gaps := draft.typing.times[times.created_at].null_count()):
        yield f"{times.created_at!r} has no time in {gaps:,} of the rows, which count only from when they were seen"
    nulls = draft.typing.settings.get("null_values", [])
    for name in (*draft.key.fields, *draft.breakdowns):
        if words := [
            word for word in nulls if word.isalpha() and word.lower() != "null" and word in sample.cells[name]
        ]:
            yield f"{listed(words)} is in null_values, so it means no value in {name!r} too"


def _first_of(times: list[str]) -> str:
    names = ", ".join(map(sql_name, times))
    return f"coalesce({names})" if len(times) > 1 else names


def within_period(time: str) -> str:
    return f"{time} >= period_start AND {time} < period_end"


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
