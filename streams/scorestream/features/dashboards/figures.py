"""Reads one indicator for a tile, as figures: scores with what they are set against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from scorestream import wording
from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.features.dashboards.selection import COMPARISONS, Selection
from scorestream.features.dashboards.targets import targets_for
from scorestream.features.targets.targets import gap
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.automated import nil_value
from scorestream.query.comparing import compared_period, formatted_apart
from scorestream.query.period_names import named_periods
from scorestream.query.query import Query
from scorestream.query.rows import Element, Row, formatted, rows, trend
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot
from scorestream.query.variants import varied
from scorestream.web.scorecards import fraction

Cell = tuple[Element, ...]

_NOT_KEPT = "no score is kept for that time"


class Withheld(UsageError):
    """The elements of the chosen period cannot be shown."""


@dataclass(frozen=True)
class Figure:
    """A live score is not judged, by a change or by its target, since it may be only a part of what is to come."""

    reading: "Reading"
    row: Row
    compared: Row | None = None
    target: float | None = None

    @property
    def indicator(self) -> Indicator:
        return self.reading.indicator

    @property
    def value(self) -> float | None:
        return self.row.value

    @property
    def before(self) -> float | None:
        return self.compared.value if self.compared else None

    @property
    def is_comparable(self) -> bool:
        return self.compared is not None and "live" not in (self.row.status, self.compared.status)

    @property
    def change(self) -> float | None:
        return None if self.value is None or self.before is None or not self.is_comparable else self.value - self.before

    @property
    def change_fraction(self) -> float | None:
        return fraction(self.change, self.before)

    @property
    def trend(self) -> str | None:
        return trend(self.indicator, self.before, self.value) if self.is_comparable else None

    @property
    def gap(self) -> float | None:
        """Positive where the score is better than the target."""
        return None if self.row.status == "live" else gap(self.indicator, self.value, self.target)

    def text(self, value: float | None) -> str:
        return formatted(self.indicator, value)

    @property
    def texts(self) -> tuple[str, str]:
        """The score and its target, with as many digits as it takes to tell them apart."""
        return formatted_apart(self.indicator, self.value, self.target)


@dataclass(frozen=True, eq=False)
class Reading:
    snapshot: Snapshot
    query: Query  # over the trend, which ends with the chosen period
    other: int | None  # the period to compare with
    elements: tuple[str, ...]  # the filters that narrow it, as they are written in an address
    is_apart: bool  # it cannot have the dashboard's frequency, and so has its own

    @property
    def indicator(self) -> Indicator:
        return self.snapshot.definitions.indicators[self.query.indicator]

    @property
    def title(self) -> str:
        return self.indicator.title or wording.heading(self.query.indicator)

    @property
    def periods(self) -> Periods:
        return periods_of(self.snapshot.definitions, self.query.indicator)

    @property
    def at(self) -> int:
        return self.query.window[-1]

    def in_words(self, period: int) -> str:
        return wording.period(self.periods.name(period), self.periods.frequency)

    @cached_property
    def history(self) -> list[Figure]:
        """The total for each period of the trend. The last has its comparison."""
        found, aims = self._totals(self.query.window), targets_for(self.snapshot, self.query)
        return [
            Figure(self, row, self._compared_total(found) if period == self.at else None, aims.get(period))
            for period, row in found.items()
        ]

    @property
    def total(self) -> Figure:
        return self.history[-1]

    def cells(self, by: Sequence[str], compared: bool = True) -> dict[Cell, Figure]:
        """Those with a record in the chosen period or in the one compared, in their usual order. Raises `Withheld`."""
        now = self._cells(by, self.at)
        if refusal := next((row for row in now.values() if row.is_withheld), None):
            raise Withheld(f"withheld: {refusal.reason}")
        then = self._cells(by, self.other) if compared and self.other is not None else {}
        refusal = next((row for row in then.values() if row.is_withheld), None)
        earlier = self.total.compared if compared else None
        return {
            cell: Figure(
                self,
                now.get(cell) or self.nil(self.total.row, cell),
                earlier and (refusal or then.get(cell) or self.nil(earlier, cell)),
            )
            for cell in (now if refusal else now | then)
        }

    def histories(self, breakdown: str) -> dict[Element, list[Figure]]:
        """For each element, a figure for every period of the trend."""
        found = rows(self.snapshot, replace(self.query, by=(breakdown,)))
        held = {(row.period, row.elements): row for row in found}
        totals = {one.row.period: one.row for one in self.history} | {r.period: r for r in found if r.is_withheld}
        return {
            cell[0]: [Figure(self, held.get((period, cell)) or self.nil(row, cell)) for period, row in totals.items()]
            for cell in dict.fromkeys(row.elements for row in found if not row.is_withheld)
        }

    def nil(self, total: Row, cell: Cell) -> Row:
        """The score of a cell without records, in the period of the total."""
        value = None if total.value is None else nil_value(self.indicator)
        return total._replace(elements=cell, value=value, formatted=formatted(self.indicator, value))

    def _cells(self, by: Sequence[str], period: int) -> dict[Cell, Row]:
        """The chosen period and the one before it are read as one, since a query costs more than a period does."""
        window = range(self.other, self.at + 1) if self.other == self.at - 1 else range(period, period + 1)
        query = replace(self.query, by=tuple(by), window=window)
        found = self.snapshot.once(("rows", query), lambda: rows(self.snapshot, query))
        return {row.elements: row for row in found if row.period == period}

    def _totals(self, window: range) -> dict[int, Row]:
        found = {row.period: row for row in rows(self.snapshot, replace(self.query, window=window))}
        return {
            period: found.get(period) or Row(period, self.periods.name(period), (), None, "", "withheld", _NOT_KEPT)
            for period in window
        }

    def _compared_total(self, found: dict[int, Row]) -> Row | None:
        if self.other is None:
            return None
        return found.get(self.other) or self._totals(range(self.other, self.other + 1))[self.other]


def reading_of(selection: Selection, indicator: str, elements: Sequence[str]) -> Reading:
    """An indicator that cannot have the dashboard's frequency shows the last of its own periods that had ended."""
    served, theirs = selection.snapshot, selection.periods
    try:
        snapshot = varied(served, indicator, selection.frequency)
    except UsageError:
        snapshot = None
    periods = periods_of((snapshot or served).definitions, indicator)

    def own(period: int) -> int:
        if snapshot:  # by name, since its time zone may be another
            return named_periods(periods, theirs.name(period), served.now)[0]
        return max(0, periods.holding(min(theirs.end(period), served.now)) - 1)

    at = own(selection.at)
    if selection.compare in COMPARISONS:
        other = compared_period(periods, at, selection.compare)
    else:
        other = None if selection.other is None or own(selection.other) == at else own(selection.other)
    choice = replace(selection.choice, element=tuple(elements))
    query = choice.query(selection.visitor, snapshot or served, indicator, first="now", last="now")
    window = range(max(0, at + 1 - len(selection.trend)), at + 1)
    return Reading(snapshot or served, replace(query, window=window), other, tuple(elements), snapshot is None)
