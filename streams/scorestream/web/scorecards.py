"""An indicator at a glance: its last ended period, the change to it, and the period that is under way."""

from dataclasses import dataclass, replace
from functools import cache

from scorestream.engine.periods import Periods
from scorestream.features.dashboards.calendar import partly_recorded, recorded_time
from scorestream.features.targets.forecasting import predict
from scorestream.features.targets.forecasts import NoForecast, Point, forecast
from scorestream.features.targets.targets import gap, targets
from scorestream.model.definitions.indicator import Indicator
from scorestream.model.definitions.resolve import frequency_of
from scorestream.query.comparing import compared_period, formatted_apart
from scorestream.query.query import Query
from scorestream.query.rows import Row, formatted, rows, trend
from scorestream.query.scores import periods_of
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.wording import heading


@dataclass(frozen=True)
class Scorecard:
    """A period that is under way is kept apart, since half a day beside a whole one would read as a fall."""

    query: Query
    indicator: Indicator
    frequency: str
    ended: list[Row]  # oldest first
    live: Row | None
    compared: Row | None  # what the last ended period is set against
    targets: dict[int, float]  # by period

    @property
    def title(self) -> str:
        return self.indicator.title or heading(self.query.indicator)

    @property
    def last(self) -> Row | None:
        return self.ended[-1] if self.ended else None

    @property
    def value(self) -> float | None:
        return self.last.value if self.last else None

    @property
    def before(self) -> float | None:
        return self.compared.value if self.compared else None

    @property
    def is_live(self) -> bool:
        """The last period has ended, but not all of its data has been read."""
        return self.last is not None and self.last.status == "live"

    @property
    def change(self) -> float | None:
        return None if self.value is None or self.before is None else self.value - self.before

    @property
    def change_fraction(self) -> float | None:
        return fraction(self.change, self.before)

    @property
    def target(self) -> float | None:
        return self.targets.get(self.last.period) if self.last else None

    @property
    def gap(self) -> float | None:
        """Positive where the score is better than the target."""
        return gap(self.indicator, self.value, self.target)

    @property
    def trend(self) -> str | None:
        return trend(self.indicator, self.before, self.value)

    @property
    def beside_target(self) -> tuple[str, str]:
        """The score and its target, with enough digits to tell them apart."""
        return formatted_apart(self.indicator, self.value, self.target)

    def text(self, value: float | None) -> str:
        return formatted(self.indicator, value)


def scorecard(snapshot: Snapshot, query: Query, found: list[Row] | None = None, compare: str = "previous") -> Scorecard:
    """`found` is the query's rows, or one cell's, if they are at hand."""
    d = snapshot.definitions
    indicator, periods = d.indicators[query.indicator], periods_of(d, query.indicator, query.series)
    found, now = rows(snapshot, query) if found is None else found, periods.holding(snapshot.now)
    ended = [row for row in found if row.period < now]
    if indicator.kind == "manual" and any(row.value is not None for row in ended):
        while ended[-1].value is None:  # scores are entered late
            ended.pop()
    live = next((row for row in found if row.period == now), None)
    other = compared_period(periods, ended[-1].period, compare) if ended else None
    at_hand = ended
    if other is not None and other < query.window.start:
        at_hand = rows(snapshot, replace(query, window=range(other, other + 1)))
    compared = next((row for row in at_hand if row.period == other), None)
    return Scorecard(query, indicator, periods.frequency, ended, live, compared, targets(snapshot, query))


def partial_periods(snapshot: Snapshot, card: Scorecard) -> list[str]:
    """Warnings where the data begins or ends within the card's periods, if they are not the indicator's own."""
    if not card.last or card.frequency == frequency_of(
        (snapshot.unvaried or snapshot).definitions, card.query.indicator
    ):
        return []
    periods, recorded = _recorded(snapshot, card.query)
    shown = {card.last.period, (card.compared or card.last).period}
    return list(partly_recorded(periods, shown, recorded, snapshot.now))


def recorded_values(snapshot: Snapshot, card: Scorecard) -> list[float | None]:
    """Of the ended periods since the first record. The zeros before it would look like a steep rise."""
    periods, recorded = _recorded(snapshot, card.query)
    return [row.value for row in card.ended if periods.end(row.period) > recorded.start]


def _recorded(snapshot: Snapshot, query: Query) -> tuple[Periods, range]:
    d = snapshot.definitions
    recorded = recorded_time(snapshot.unvaried or snapshot, [query.indicator], covered(d, query.domain))
    return periods_of(d, query.indicator, query.series), recorded


def outlook(snapshot: Snapshot, query: Query) -> list[Point]:
    """The forecast. Empty where there are too few scores."""
    try:
        return forecast(snapshot, query).points
    except NoForecast:
        return []


@cache
def prepare_outlooks() -> None:
    """A process's first forecast spends a second on loading the methods' libraries. This spends it in advance."""
    predict(tuple(float(day % 7 + day % 5) for day in range(56)), season=7, ahead=1)


def fraction(part: float | None, whole: float | None) -> float | None:
    """No change from zero is none at all, and any other has no measure."""
    if part is None or whole is None:
        return None
    return part / abs(whole) if whole else None if part else 0.0
