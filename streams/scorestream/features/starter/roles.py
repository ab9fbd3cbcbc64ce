"""Guessing what a sample's fields are for, from their names and values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from scorestream.connectors.formats.field_names import folded
from scorestream.features.starter.sample import Sample
from scorestream.model.definitions.table import FieldType

# Patterns for folded names, the likeliest first.
_WHEN = "(at|on|date|time|datetime|timestamp|ts)?"
_KEYS = ("sysid", "id|uuid", "(issue|ticket|case|incident|record)(id|key|number|no)", "number|key")
_UPDATED = (f"(sys|last|date)?(updated?|modified|changed){_WHEN}", "systemmodstamp|timestamp|eventtime|ts")
_CREATED = (f"(date)?open(ed)?{_WHEN}", f"(sys|date)?(created?|creation|submitted|reported){_WHEN}")
_RESOLVED = (f"(date)?(resolved?|solved|resolution){_WHEN}", f"(date)?(closed?|completed|finished|done){_WHEN}")
_SEQUENCE = ("sysmodcount|revision|sequence|seq|rowversion|lockversion",)
_STATE = ("state|status", ".*(state|status)")
_ACTIVE = ("(is)?(active|open)",)
_BREAKDOWNS = (
    "priority|severity",
    ".*(group|team|queue)",
    "state|status|incidentstate",
    "category",
    ".*type",
    "region",
)

_ENDED = r"(?i)^(closed|resolved|done|solved|complete|cancel|rejected|finished)"
_MOST_BREAKDOWNS = 4
_MOST_ELEMENTS = 100


@dataclass(frozen=True)
class Roles:
    key: tuple[str, ...]
    key_reason: str
    updated_at: str | None
    created_at: str | None
    sequence: str | None
    ended_at: tuple[str, ...]  # when it was resolved, and when closed
    state: str | None
    ended_states: tuple[str, ...]
    active: str | None
    breakdowns: tuple[str, ...]
    has_history: bool  # whether a record's earlier versions are there too


def guess_roles(sample: Sample, cells: pl.DataFrame, types: Mapping[str, FieldType]) -> Roles:
    """`cells` are the sample's, with every spelling of "no value" as null."""
    full = [column.name for column in cells if not column.has_nulls()]
    times = [name for name, kind in types.items() if kind in ("datetime", "date")]
    # An envelope's own change time is better than a column that an application may forget to set.
    updated_at = (
        _first(_UPDATED, [n for n in times if n in full]) if sample.envelope in ("plain", "servicenow") else None
    )
    key, key_reason = _key(sample, cells, full, versioned=bool(updated_at) or sample.envelope != "plain")
    ended = {name: _ended_states(cells[name]) for name in cells.columns if _first(_STATE, [name])}
    state = _first(_STATE, filter(ended.get, ended))
    return Roles(
        key=key,
        key_reason=key_reason,
        updated_at=updated_at,
        created_at=_first(_CREATED, [name for name in times if cells[name].null_count() <= cells.height / 10]),
        sequence=_first(_SEQUENCE, [name for name in full if updated_at and types.get(name) == "integer"]),
        ended_at=tuple(filter(None, (_first([pattern], times) for pattern in _RESOLVED))),
        state=state,
        ended_states=ended[state] if state else (),
        active=_first(_ACTIVE, [name for name, kind in types.items() if kind == "boolean"]),
        breakdowns=_breakdowns(cells.drop(key), types),
        has_history=cells.select(key).n_unique() < 0.9 * cells.height or sample.envelope not in ("plain", "servicenow"),
    )


def _first(patterns: Iterable[str], names: Iterable[str]) -> str | None:
    by_fold = {name: folded(name.rpartition(".")[2]) for name in sorted(names, key=lambda name: name.count("."))}
    return next((name for pattern in patterns for name in by_fold if re.fullmatch(pattern, by_fold[name])), None)


def _key(sample: Sample, cells: pl.DataFrame, full: list[str], *, versioned: bool) -> tuple[tuple[str, ...], str]:
    if sample.key:
        return sample.key, "the messages name it"
    # A row that lacks its key is a fault of that row, so a few do not rule a well-named field out.
    mostly_full = [
        column.name for column in cells if column.null_count() <= cells.height / 4 and "." not in column.name
    ]
    unique = [name for name in full if cells[name].is_unique().all()]
    own = f"{re.escape(folded(sample.name).removesuffix('s'))}s?(id|key|number|no)"
    name = (
        _first((*_KEYS, own), mostly_full)
        or _first((".*(id|key|number)",), full if versioned else unique)
        or next(iter(unique or full or cells.columns))
    )
    if cells[name].drop_nulls().is_unique().all():
        return (name,), "it differs in every record of the sample"
    return (name,), "rows that share it count as versions of one record; a list of fields is allowed"


def _ended_states(cells: pl.Series) -> tuple[str, ...]:
    return tuple(cells.filter(cells.str.contains(_ENDED)).unique().sort().head(20))


def _breakdowns(cells: pl.DataFrame, types: Mapping[str, FieldType]) -> tuple[str, ...]:
    def is_usable(column: pl.Series) -> bool:
        values = column.drop_nulls().unique()
        is_code = types.get(column.name, "text") in ("text", "integer", "list")
        return is_code and 0 < len(values) <= _MOST_ELEMENTS and bool((values.str.len_chars() <= 80).all())

    usable = [column.name for column in cells if is_usable(column) and not column.name.startswith("__")]
    named = [name for pattern in _BREAKDOWNS if (name := _first([pattern], usable))]
    repeating = [
        name
        for name in usable
        if name not in types and 1 < cells[name].drop_nulls().n_unique() <= cells[name].count() / 2
    ]
    chosen = list(dict.fromkeys(named + repeating))[:_MOST_BREAKDOWNS]
    return tuple(f"{name}.display_value" if f"{name}.display_value" in cells else name for name in chosen)
