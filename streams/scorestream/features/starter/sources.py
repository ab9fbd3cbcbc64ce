"""Chooses the sources that a sample can support, and from which day the past of each can be trusted."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from scorestream.clock import to_datetime
from scorestream.features.starter.names import listed
from scorestream.features.starter.quoting import sql_name
from scorestream.features.starter.sample import FILE, Sample
from scorestream.features.starter.states import State
from scorestream.features.starter.times import Times
from scorestream.features.starter.types import Typing


@dataclass(frozen=True)
class Source:
    name: str
    where: str | None = None
    reason: str = ""
    complete_from: date | None = None


def first_seen(sample: Sample, typing: Typing, times: Times, now: int) -> date | None:
    """The day of the first export, where the sample shows each record only as it was then. None if it has history."""
    cells = typing.cells
    if sample.is_log or cells.select(FILE, *times.key).n_unique() < 0.9 * cells.height:
        return None
    if not sample.is_whole:
        return to_datetime(now).date()
    if not times.updated_at and sample.last_sent:
        return to_datetime(sample.last_sent).date()
    if not (names := list(filter(None, (times.updated_at, times.created_at, *times.ended_at)))):
        return None
    latest = typing.times.select(day=pl.max_horizontal(names).dt.date(), file=cells[FILE])
    day: date | None = latest.group_by("file").max().select(pl.col("day").min()).item()
    return day and min(day, to_datetime(now).date())


def guess_sources(
    times: Times, values: pl.DataFrame, state: State | None, seen: date | None
) -> tuple[list[Source], list[str]]:
    """With the doubts about them. `values` and `state` are those of each record's last row."""
    # Without its creation, a record counts only from the one change of it that an export shows.
    unborn = seen if times.updated_at and not times.created_at else None
    doubts = [f"no time says when a record began, so counts are estimated before {unborn}"] if unborn else []
    sources = [Source("records", complete_from=unborn)]
    if times.created_at:
        sources.append(Source("new", within_period(sql_name(times.created_at)), "created in the period"))

    ends = [*times.ended_at, *filter(None, [times.cancelled_at])]
    is_resolved = any(values[name].count() for name in times.ended_at)
    end = _first_of(ends)
    # The records that have ended, by their state, at no time.
    undated = state.is_ended.sum() if state else 0
    if state and ends:
        undated = (state.is_ended & values.select(pl.coalesce(ends).is_null()).to_series()).sum()
    if ends and not undated:
        sources.append(Source("open", f"{end} IS NULL OR {end} >= period_end", "not ended by the period's end", unborn))
    elif state and is_resolved:
        where = f"{end} >= period_end OR ({end} IS NULL AND {state.condition})"
        sources.append(Source("open", where, "not ended by the period's end, by its time or else its state", seen))
        gap = f"{undated:,} of the records have ended by their {state.field!r} and have no {listed(ends)}"
        doubts += [f"{gap}, so `open` is estimated before {seen}"] if seen else []
    elif state and seen and state.is_ended.all():
        doubts.append("every record has ended and nothing says when, so there is no `open`")
    elif state:
        sources.append(Source("open", state.condition, "these values end a record", seen))
        doubts += filter(None, [state.doubt])
        gap = f"no time says when a record ended, so `open` rests on {state.field!r}"
        doubts += [f"{gap} and is estimated before {seen}"] if seen and undated else []

    if state and is_resolved:
        has_end = values.select(pl.coalesce(ends).is_not_null()).to_series()
        if reopened := (state.is_open & has_end).sum():
            gap = f"{reopened:,} of the records are open by their {state.field!r} and yet have {listed(ends)}"
            doubts.append(f"{gap}, so `open` leaves them out from that time on")

    if is_resolved:
        sources.append(Source("resolved", within_period(_first_of(list(times.ended_at))), "resolved in the period"))
    return sources, doubts


def within_period(time: str) -> str:
    return f"{time} >= period_start AND {time} < period_end"


def _first_of(times: list[str]) -> str:
    names = ", ".join(map(sql_name, times))
    return f"coalesce({names})" if len(times) > 1 else names
