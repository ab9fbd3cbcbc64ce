"""The addresses that a dashboard leads to. Each holds the whole selection, so it shows the same on any later day."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from scorestream.features.dashboards.board import Board
from scorestream.features.dashboards.figures import Reading
from scorestream.features.dashboards.selection import LATEST, own_frequency
from scorestream.features.dashboards.tiles import OTHERS, Line
from scorestream.query.rows import Element


@dataclass(frozen=True)
class Links:
    board: Board
    follows_latest: bool = False

    def here(self, **changes: object) -> str:
        chosen = self.board.selection
        is_own = chosen.frequency == own_frequency(chosen.snapshot, chosen.dashboard)
        parameters = {
            "period": LATEST if self.follows_latest else chosen.period,
            "frequency": None if is_own else chosen.frequency,
            "compare": None if chosen.compare == chosen.dashboard.compare else chosen.compare,
        }
        return self._query(parameters | changes, chosen.choice.element)

    def narrowed(self, breakdowns: Sequence[str], elements: Sequence[Element], period: str | None = None) -> str:
        """With these in place of any other elements of their breakdowns."""
        kept = [words for words in self.board.selection.choice.element if words.partition("=")[0] not in breakdowns]
        chosen = [f"{name}={element.value or ''}" for name, element in zip(breakdowns, elements, strict=False)]
        return self.here(element=[*kept, *chosen], **{"period": period} if period else {})

    def toggled(self, breakdown: str, line: Line) -> str | None:
        """With the line's element as a filter, or without the filter if it is chosen already."""
        if line.element is None or line.element == OTHERS:
            return None
        return self.narrowed([breakdown], [] if line.is_chosen else [line.element])

    def without(self, words: str) -> str:
        return self.here(element=[other for other in self.board.selection.choice.element if other != words])

    def indicator(self, reading: Reading, view: str | None = None, by: Sequence[str] = ()) -> str:
        """Its own page, with the same period and filters."""
        variant, period = reading.snapshot.variant, reading.periods.name(reading.at)
        parameters = {"frequency": variant.shifts or variant.frequency, "to": period, "period": period}
        parameters |= dict(zip(("by", "across"), by, strict=False)) | {"view": "matrix" if len(by) > 1 else view}
        return f"/indicators/{quote(reading.query.indicator, safe='')}{self._query(parameters, reading.elements)}"

    def records(self, reading: Reading) -> str | None:
        has_records = reading.indicator.kind != "manual" and reading.indicator.collect_records
        return self.indicator(reading, "records") if has_records else None

    def _query(self, parameters: Mapping[str, object], elements: Sequence[str]) -> str:
        choice = self.board.selection.choice
        shared = {"element": elements, "domain": choice.domain, "children": choice.children and "true"}
        given = {**parameters, **{name: value for name, value in shared.items() if name not in parameters}}
        return "?" + urlencode({name: value for name, value in given.items() if value}, doseq=True)
