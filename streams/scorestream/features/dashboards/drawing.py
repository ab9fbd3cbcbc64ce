"""Lays out trends for SVG, in percent of the plot, so that they need no script and fit any width or paper."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from math import ceil, floor, log10

from scorestream.features.dashboards.figures import Figure, Reading
from scorestream.features.dashboards.tiles import OTHERS, FilledTile, Line
from scorestream.web.charts import share
from scorestream.web.views import SHADES
from scorestream.wording import number

_COLOURS = 5  # and a grey one for the others
_MOST_LABELS = 5  # of periods


@dataclass(frozen=True)
class Mark:
    """A point, or with a height a part of a column."""

    x: float
    y: float
    status: str
    height: float = 0


@dataclass
class Series:
    line: Line
    colour: int
    path: str = ""
    joint: str = ""  # to the live scores
    marks: list[Mark] = field(default_factory=list)


@dataclass(frozen=True)
class Trend:
    series: list[Series]
    ticks: list[tuple[float, str]]  # where, and what
    labels: list[tuple[float, str]]
    step: float  # the width of a period
    target: str  # a path


def trend_of(filled: FilledTile) -> Trend:
    reading, is_stacked = filled.readings[0], filled.tile.kind == "stacked"
    lines, step = [line.present for line in filled.lines], 100 / len(reading.query.window)
    aims = [figure.target for figure in lines[0]] if len(lines) == 1 and not is_stacked else []
    spans = _stacked(lines) if is_stacked else [[(figure.value,) * 2 for figure in line] for line in lines]
    values = [
        value for value in (*(end for line in spans for span in line for end in span), *aims) if value is not None
    ]
    low, high = min(values, default=0), max(values, default=0)
    is_close_up = not is_stacked and high / 200 < high - low < high / 2  # a line far above zero would look flat
    ticks = _ticks(low, high) if is_close_up else _ticks(min(0, low), max(0, high))

    def y(value: float | None) -> float | None:
        return None if value is None else round(100 - 100 * share(value, ticks[0], ticks[-1]), 2)

    found = []
    for place, (line, figures, ends) in enumerate(zip(filled.lines, lines, spans, strict=True)):
        series = Series(line, _COLOURS if line.element == OTHERS else place % (_COLOURS + 1))
        tops, live = [y(high) for _, high in ends], [figure.row.status == "live" for figure in figures]
        if not is_stacked:
            series.path = _path([None if is_live else top for top, is_live in zip(tops, live, strict=True)], step)
            series.joint = _path([top if any(live[at : at + 2]) else None for at, top in enumerate(tops)], step)
        for at, (figure, top, (foot, _)) in enumerate(zip(figures, tops, ends, strict=True)):
            if top is not None and (
                is_stacked or figure.row.status != "final" or len(tops) <= 31 or at == len(tops) - 1
            ):
                series.marks.append(
                    Mark(round((at + 0.5) * step, 2), top, figure.row.status, round((y(foot) or 0) - top, 2))
                )
        found.append(series)
    labels = [(round((at + 0.5) * step, 2), text) for at, text in enumerate(period_labels(reading)) if text]
    return Trend(found, [(y(tick) or 0, _short(tick)) for tick in ticks], labels, step, _path(list(map(y, aims)), step))


def period_labels(reading: Reading, most: int = _MOST_LABELS) -> list[str]:
    """One for each period of the trend. All but the `most` that have room are empty, and the last is never."""
    window, periods = reading.query.window, reading.periods
    every = ceil(len(window) / most)

    def label(name: str) -> str:
        day = date.fromisoformat(name[:10])
        return {
            "hourly": f"{day:%a} {name[11:16]}",
            "shift": f"{day:%a} {name[11:]}",
            "quarterly": f"Q{(day.month + 2) // 3} {day.year}",
            "yearly": str(day.year),
        }.get(
            periods.frequency,
            f"{day.day} {day:%b}" if periods.frequency.endswith(("daily", "weekly")) else f"{day:%b %Y}",
        )

    return [label(periods.name(period)) if (window[-1] - period) % every == 0 else "" for period in window]


def shades(filled: FilledTile) -> dict[float, int]:
    """For each value of a heat map."""
    values = {figure.value for line in filled.lines for figure in line.present if figure.value is not None}
    low, high = min([0, *values]), max(values, default=0)
    return {value: round(share(value, low, high) * (SHADES - 1)) if high > low else 0 for value in values}


def _stacked(lines: Sequence[Sequence[Figure]]) -> list[list[tuple[float | None, float | None]]]:
    """The lower and the upper end of each score. Negative ones hang below zero."""
    reached: dict[tuple[int, bool], float] = {}

    def ends(at: int, value: float | None) -> tuple[float | None, float | None]:
        if not value:
            return None, None
        start = reached.get((at, value > 0), 0)
        end = reached[at, value > 0] = start + value
        return min(start, end), max(start, end)

    return [[ends(at, figure.value) for at, figure in enumerate(line)] for line in lines]


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose both."""
    rough = (high / 4 - low / 4) or 0.25
    unit = 10.0 ** floor(log10(rough))
    step = unit * next(factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= rough)
    step = 1 if step < 1 <= high and high % 1 == 0 else step
    first = floor(low / step)
    return [count * step for count in range(first, max(ceil(high / step), first + 1) + 1)]


def _short(value: float) -> str:
    for size, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:.4g}{letter}"
    return number(value)


def _path(heights: Sequence[float | None], step: float) -> str:
    """It is broken where there is no value."""
    points = ["" if y is None else f"{(at + 0.5) * step:.2f},{y}" for at, y in enumerate(heights)]
    return "".join(f"M{' '.join(run)}h0" for drawn, run in groupby(points, bool) if drawn)
