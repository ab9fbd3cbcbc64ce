"""What the charts draw. `static/charts.js` gives each kind of trace its look."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from scorestream.clock import to_datetime
from scorestream.engine.periods import Periods
from scorestream.features.alerts.listing import threshold_lines
from scorestream.features.targets.forecasts import Point
from scorestream.features.targets.targets import implied_targets, targets
from scorestream.query.query import Query
from scorestream.query.rows import Row
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot
from scorestream.web.scorecards import Scorecard, outlook
from scorestream.wording import heading

Trace = dict[str, Any]


def trend_traces(periods: Periods, found: Sequence[Row], chosen: int) -> list[Trace]:
    """The scores as a line, with the live, estimated and withheld periods marked."""

    def trace(kind: str, name: str, some: Sequence[Row], values: list[float | None] | None = None) -> Trace:
        return {
            "kind": kind,
            "name": name,
            "x": [wall_time(periods, row.period) for row in some],
            "y": values or [row.value for row in some],
            "text": [": ".join(filter(None, (row.formatted, row.reason))) for row in some],
            "periods": [row.name for row in some],
        }

    def having(status: str) -> list[Row]:
        return [row for row in found if row.status == status]

    settled, live, withheld = [row for row in found if row.status != "live"], having("live"), having("withheld")
    lengths = [(periods.end(row.period) - periods.start(row.period)) // 1000 for row in withheld]
    traces = [
        trace("withheld", "Withheld", withheld, [1.0 for _ in withheld]) | {"milliseconds": lengths},
        trace("chosen", "", [row for row in found if row.period == chosen]),
        trace("line", "Score", settled),
        trace("joint", "", [*settled[-1:], *live]),
        trace("estimated", "Estimated", having("estimated")),
        trace("live", "Live", live),
    ]
    return [trace for trace in traces if trace["x"]]


class Guides(NamedTuple):
    """What the scores are seen against."""

    ahead: list[Point]  # the forecast, if the range reaches the present
    query: Query  # over the range and the forecast
    targets: dict[int, float]  # by period
    target_name: str


def guides_for(snapshot: Snapshot, card: Scorecard) -> Guides:
    ahead = outlook(snapshot, card.query) if card.live else []
    query = replace(card.query, window=range(card.query.window.start, card.query.window.stop + len(ahead[1:])))
    if (own := targets(snapshot, query)) or not query.series:
        return Guides(ahead, query, own, "Target")
    frequency = heading(periods_of(snapshot.definitions, query.indicator).frequency).lower()
    return Guides(ahead, query, implied_targets(snapshot, query), f"Target, from the {frequency} ones")


def guide_traces(snapshot: Snapshot, card: Scorecard, periods: Periods, guides: Guides) -> list[Trace]:
    """What lies behind the scores: the target, thresholds, and the forecast."""

    def trace(kind: str, name: str, points: Sequence[tuple[int, float]], text: list[str] | None = None) -> Trace:
        return {
            "kind": kind,
            "name": name,
            "x": [wall_time(periods, period) for period, _ in points],
            "y": [value for _, value in points],
            "text": text or [card.text(value) for _, value in points],
        }

    ahead, query = guides.ahead, guides.query
    band = [*((point.period, point.high) for point in ahead), *((point.period, point.low) for point in ahead[::-1])]
    likely = [f"{card.text(point.value)} ({card.text(point.low)} to {card.text(point.high)})" for point in ahead]
    traces = [
        trace("interval", "95% interval", band),
        trace("forecast", "Forecast", [(point.period, point.value) for point in ahead], likely),
        trace("target", guides.target_name, sorted(guides.targets.items())),
        *(
            trace("threshold", line.name, [(end, line.value) for end in (query.window[0], query.window[-1])])
            for line in threshold_lines(snapshot, query)
        ),
    ]
    return [trace for trace in traces if trace["x"]]


def wall_time(periods: Periods, period: int) -> str:
    """The period's local start, without a zone, since a chart would shift one to the browser's."""
    start = to_datetime(periods.start(period)).astimezone(ZoneInfo(periods.zone))
    return f"{start:%Y-%m-%d %H:%M}" if periods.frequency in ("hourly", "shift") else f"{start:%Y-%m-%d}"


def sparkline(values: Sequence[float | None]) -> str:
    """An SVG path in a box of 100 by 24, broken where there is no value."""
    present = [value for value in values if value is not None]
    low, high = min(present, default=0), max(present, default=0)
    points = [
        ""
        if value is None
        else f"{100 * position / max(1, len(values) - 1):.1f},{24 - 24 * share(value, low, high):.1f}"
        for position, value in enumerate(values)
    ]
    # The final h0 gives a lone point a length, so that it shows as a dot.
    return "".join(f"M{' '.join(run)}h0" for drawn, run in groupby(points, bool) if drawn)


def share(value: float, low: float, high: float) -> float:
    """Where the value lies, from 0 at `low` to 1 at `high`."""
    return (value / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5  # halved, so that nothing overflows
