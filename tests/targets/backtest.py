"""Forecasts of a real service desk, beside what then happened. `python -m tests.targets.backtest` prints the errors."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scorestream.features.targets.forecasts import forecast
from scorestream.query.parsing import parse_query
from scorestream.query.rows import rows
from scorestream.runtime.operations.load import load_files
from tests.support.desk import Desk

SHARED = Path(__file__).parents[3] / "shared"
DEFINITIONS = SHARED / "acceptance" / "servicenow-log" / "scorestream.yaml"
LOG = SHARED / "data" / "uci-servicenow-incidents" / "incident_event_log.zip"

# The first and the last day that is forecast. The log begins four weeks earlier, and new incidents dry up after 22 May.
STEADY, DRYING_UP = ("2016-03-28", "2016-05-22"), ("2016-05-23", "2016-06-19")
INDICATORS = ("new", "backlog", "hours_to_resolve", "average_age")
WEEK = 7


class Outcome(NamedTuple):
    days: int
    error: float  # mean absolute
    seasonal_naive_error: float
    coverage: float


def real_desk(folder):
    desk = Desk(folder, DEFINITIONS.read_text())
    load_files(desk.store, desk.definitions, [(LOG, "incident")], desk.clock)
    return desk


def backtest(desk, indicator, first, last, step=1):
    """Every `step` days it forecasts a week, from the scores until then."""
    found = []
    with desk.reader.snapshot() as snapshot:
        query = parse_query(snapshot, indicator, first=first, last=last)
        start, stop = query.window.start, query.window.stop
        actual = {row.period: row.value for row in rows(snapshot, replace(query, window=range(start - WEEK, stop)))}
        for today in range(start, stop - WEEK + 1, step):
            for point in forecast(snapshot, replace(query, window=range(today)), WEEK).points:
                value, week_before = actual[point.period], actual[point.period - WEEK]
                if point.period >= today and value is not None and week_before is not None:
                    found.append((abs(value - point.value), abs(value - week_before), point.low <= value <= point.high))
    return Outcome(len(found), *np.mean(found, axis=0).tolist())


def main():
    with tempfile.TemporaryDirectory() as folder, real_desk(Path(folder)) as desk:
        for days in (STEADY, DRYING_UP):
            for indicator in INDICATORS:
                count, error, naive, coverage = backtest(desk, indicator, *days)
                print(*days, indicator, f"{count} days, error {error:.4g} against {naive:.4g}, {coverage:.0%} covered")


if __name__ == "__main__":
    main()
