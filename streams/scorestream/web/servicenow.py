"""Scorecards in the shape of ServiceNow's Scorecards API. Our names stand where it has sys_ids."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import linear_regression
from typing import TypeVar
from urllib.parse import quote, unquote

from scorestream import wording
from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.query.rows import Element
from scorestream.web.scorecards import Scorecard, fraction

Document = dict[str, object]
Cell = tuple[tuple[str, Element], ...]  # breakdowns, each with an element

_DIRECTIONS = {"none": 1, "minimize": 2, "maximize": 3}
_FREQUENCIES = {"daily": 10, "weekly": 20, "monthly": 40}  # no other code is published
_UNMATCHED = "unmatched"
_SEPARATOR = re.compile(",(?! )")
_T = TypeVar("_T")


@dataclass(frozen=True)
class Uuid:
    """`indicator:breakdown:element:breakdown:element:series;domain`, of which only the indicator is needed.

    Commas separate several elements or domains. One that a space follows is part of a name.
    """

    indicator: str
    elements: tuple[tuple[str, str | None], ...] = ()
    series: str | None = None
    domains: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Uuid":
        slots, _, domain = text.partition(";")
        indicator, *rest = slots.split(":")
        series = unquote(rest.pop()) if len(rest) % 2 else ""
        named = zip(rest[::2], rest[1::2], strict=True)
        pairs = [(name, element) for name, slot in named if name for element in _SEPARATOR.split(slot)]
        if not all(element for _, element in pairs):
            raise UsageError("each breakdown in sysparm_uuid needs an element; sysparm_breakdown gives them all")
        elements = tuple((unquote(name), None if word == _UNMATCHED else unquote(word)) for name, word in pairs)
        return cls(
            unquote(indicator), elements, series or None, tuple(map(unquote, filter(None, _SEPARATOR.split(domain))))
        )

    def __str__(self) -> str:
        words = _grouped((name, _UNMATCHED if one is None else _slot(one)) for name, one in self.elements)
        pairs = (f"{_slot(name)}:{_listed(some)}" for name, some in words.items())
        slots = [_slot(self.indicator), *pairs, *([_slot(self.series)] if self.series else [])]
        return ":".join(slots) + (f";{_listed(map(_slot, self.domains))}" if self.domains else "")


def document(d: Definitions, card: Scorecard, cell: Cell, domains: tuple[str, ...]) -> Document:
    name, indicator, series = card.query.indicator, card.indicator, str(card.query.series or "")
    period = card.last and wording.period(card.last.name, card.frequency)
    chosen = _grouped(cell)
    labels = {breakdown: ", ".join(element.label for element in some) for breakdown, some in chosen.items()}
    found: Document = {
        "uuid": str(Uuid(name, tuple((breakdown, element.value) for breakdown, element in cell), series, domains)),
        "name": " > ".join([card.title, *(f"{title_of(d, key)} = {label}" for key, label in labels.items())]),
        "description": indicator.description or "",
        "indicator": reference(name, card.title),
        "indicator_aggregate": series or "",
        "unit": reference(indicator.unit or "", indicator.unit or ""),
        "precision": indicator.precision,
        "direction": _DIRECTIONS[indicator.direction],
        "direction_label": indicator.direction.capitalize(),
        "frequency": _FREQUENCIES.get(card.frequency),
        "frequency_label": wording.heading(card.frequency),
        "period": period or "",
        "period_title": period or "",
        "value_unit": card.text(card.value),
        "value_color": "#000000",
        "key": False,
        "favorite": False,
        "status": card.last and card.last.status,
        "reason": card.last and card.last.reason,
    }
    amounts = {"value": card.value, "change": card.change, "target": card.target, "gap": card.gap}
    for key, amount in (amounts | {"personal_target": None}).items():
        found |= {key: amount, f"{key}_formatted": card.text(amount)}
    for key, part in {"changeperc": card.change_fraction, "gapperc": fraction(card.gap, card.target)}.items():
        found |= {key: part, f"{key}_formatted": "" if part is None else f"{part:z,.1%}"}
    for level, (breakdown, some) in zip(("", "_level2"), chosen.items(), strict=False):
        found[f"breakdown{level}"] = reference(breakdown, title_of(d, breakdown))
        found[f"element{level}"] = reference(",".join(one.value or _UNMATCHED for one in some), labels[breakdown])
    if (source := indicator.source) is not None:
        found["facts_table"] = {"name": d.sources[source].table, "label": wording.heading(d.sources[source].table)}
    return found


def period_names(periods: Periods, period: int) -> Document:
    first, following = periods.name(period), periods.name(period + 1)
    last = first if periods.frequency in ("hourly", "shift") else str(date.fromisoformat(following) - timedelta(1))
    return {"start_at": first, "end_at": last, "period": wording.period(first, periods.frequency)}


def trendline(found: Mapping[int, float | None]) -> dict[int, float]:
    """By period, the least-squares line through the scores. Empty for fewer than two."""
    points = {period: value for period, value in found.items() if value is not None}
    if len(points) < 2:
        return {}
    slope, intercept = linear_regression(list(points), list(points.values()))
    return {period: slope * period + intercept for period in found}


def reference(value: str, label: str) -> Document:
    return {"display_value": label, "link": "", "value": value}


def title_of(d: Definitions, breakdown: str) -> str:
    return d.breakdowns[breakdown].title or wording.heading(breakdown)


def _grouped(pairs: Iterable[tuple[str, _T]]) -> dict[str, list[_T]]:
    found: dict[str, list[_T]] = {}
    for breakdown, element in dict.fromkeys(pairs):
        found.setdefault(breakdown, []).append(element)
    return found


def _listed(slots: Iterable[str]) -> str:
    return ",".join(slots).replace(", ", ",%20")


def _slot(text: str) -> str:
    """An element that is really called `unmatched` has a letter escaped."""
    return "%75nmatched" if text == _UNMATCHED else quote(text, safe=" ")
