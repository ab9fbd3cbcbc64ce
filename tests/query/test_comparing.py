from datetime import date, datetime

import pytest

from scorestream.engine.periods import Periods
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.comparing import compared_period, formatted_apart


@pytest.mark.parametrize(
    ("frequency", "when", "compare", "expected"),
    [
        ("daily", date(2024, 6, 3), "usual", "2024-05-27"),
        ("daily", date(2024, 6, 3), "previous", "2024-06-02"),
        ("daily", date(2024, 6, 3), "year", "2023-06-05"),
        ("hourly", datetime(2024, 4, 2, 9), "usual", "2024-03-26T09:00+01:00"),  # across a clock change
        ("monthly", date(2024, 3, 1), "usual", "2024-02-01"),
        ("monthly", date(2024, 3, 1), "year", "2023-03-01"),
    ],
)
def test_the_compared_period(frequency, when, compare, expected):
    periods = Periods(frequency, "Europe/Berlin")
    assert periods.name(compared_period(periods, periods.on(when).start, compare)) == expected


@pytest.mark.parametrize(
    ("precision", "value", "expected"),
    [
        (1, 84.96, ("84.96%", "85.00%")),
        (1, 84.9, ("84.9%", "85.0%")),
        (1, 85.0, ("85.0%", "85.0%")),
        (None, 85.0004, ("85.0004%", "85.0000%")),
        (0, None, ("", "85%")),
    ],
)
def test_values_that_differ_look_different(precision, value, expected):
    assert formatted_apart(Indicator(manual=True, unit="%", precision=precision), value, 85.0) == expected
