"""Guessing the field that says whether a record is still open, and the values that end it."""

import re
from dataclasses import dataclass, replace

import polars as pl

from scorestream.features.starter.names import listed, named
from scorestream.features.starter.quoting import sql_name, sql_text
from scorestream.features.starter.types import Typing
from scorestream.model.expressions.literals import TRUTHS

STATES = "state|status|estado|etat|statut|stato|zustand"

_NAMES = ("statuscategory", STATES, ".*(state|status)|stage(name)?|phase")
_NUMBERED = r"(?i)^(\d+\W+)?"
_ENDED = _NUMBERED + (
    r"(closed?\b|closed_|resolved|done|solved|complete|cancel|rejected|declined|finished|fixed|won'?t|duplicate|removed"
    r"|deleted|archived|merged|delivered|fulfilled|refunded|returned|won$|lost$|cerrad|resuelt|finalizad|listo|hecho"
    r"|fechad|resolvid|conclu|geschlossen|abgeschlossen|erledigt|gelöst|fertig|storniert|ferm[ée]|résolu|termin[ée]"
    r"|chius|risolt|gesloten|opgelost)"
)
_OPEN = (
    _NUMBERED
    + r"(new|(re)?open(ed)?|active|to ?do|backlog|in.?(progress|review)|working|pending|assigned|on.?hold|a?waiting.*)$"
)
_USUAL_ENDS = ("closed", "resolved", "done", "cancelled")


@dataclass(frozen=True)
class State:
    field: str
    condition: str  # SQL that holds while a record is open
    is_ended: pl.Series  # for each row of the sample
    is_open: pl.Series  # a row with a value of unknown meaning is neither
    open_value: str
    ended_value: str
    doubt: str | None = None

    def of_rows(self, rows: pl.Series) -> "State":
        return replace(self, is_ended=self.is_ended.gather(rows), is_open=self.is_open.gather(rows))


def state_field(typing: Typing) -> str | None:
    return next(iter(named(_NAMES, typing.own)), None)


def guess_state(typing: Typing) -> State | None:
    cells = typing.cells
    flags = [name for name in typing.own if typing.types.get(name) == "boolean" and cells[name].count()]
    labels = [name for name in cells.columns if name.endswith(".display_value")]
    texts = [cells[n] for n in named(_NAMES, [*typing.own, *labels]) if typing.types.get(n, "text") == "text"]
    if closed := named(["(is)?(closed|done|resolved|completed)"], flags):
        return _of_flag(cells[closed[0]], ends=True)
    for column in texts:
        if ends := column.filter(column.str.contains(_ENDED)).unique().sort().head(30).to_list():
            return _of_text(column, ends)
    if active := named(["(is)?(active|open)"], flags):
        return _of_flag(cells[active[0]], ends=False)
    for column in texts:
        if column.count() and column.str.contains(_OPEN).all():
            spelled = column.drop_nulls()[0]
            case = str.upper if spelled.isupper() else str.lower if spelled.islower() else str.capitalize
            doubt = f"no {column.name!r} in the sample ends a record, so `open` lists some usual ones"
            return replace(_of_text(column, [case(end) for end in _USUAL_ENDS]), doubt=doubt)
    return None


def _of_text(column: pl.Series, ends: list[str]) -> State:
    name, is_ended = sql_name(column.name), column.is_in(ends).fill_null(False)
    condition = f"{name} NOT IN ({', '.join(map(sql_text, ends))})"
    condition = f"({name} IS NULL OR {condition})" if column.has_nulls() else condition
    example = next((value for value in column.filter(~is_ended).drop_nulls().head(50) if re.match(r"\w", value)), "new")
    is_open = column.str.contains(_OPEN).fill_null(False)
    unknown = column.filter(~is_open & ~is_ended).drop_nulls().unique(maintain_order=True).to_list()
    doubt = f"`open` takes a record to be open while {column.name!r} is {listed(unknown)}" if unknown else None
    return State(column.name, condition, is_ended, is_open, example, ends[0], doubt)


def _of_flag(column: pl.Series, *, ends: bool) -> State:
    truth = column.str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)
    is_ended, is_open = ((truth == value).fill_null(False) for value in (ends, not ends))
    open_value, ended_value = str(not ends).lower(), str(ends).lower()
    name = f"coalesce({sql_name(column.name)}, {open_value.upper()})" if column.has_nulls() else sql_name(column.name)
    return State(column.name, f"{name} = {open_value.upper()}", is_ended, is_open, open_value, ended_value)
