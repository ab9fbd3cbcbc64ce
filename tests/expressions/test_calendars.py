import random
from datetime import date, datetime, time, timedelta

import pytest

from scorestream.model.expressions.calendars import Calendar
from scorestream.model.expressions.scope import ExpressionError
from scorestream.model.expressions.sql import parse_sql
from tests.support.expressions import at, evaluate, scope

EVERY_DAY = tuple(range(7))
CALENDARS = {
    "desk": Calendar("Europe/Berlin", hours=((480, 720), (780, 1020)), holidays=(date(2026, 4, 3),)),
    "night": Calendar("America/New_York", (4, 5), ((1320, 360),), (date(2026, 3, 13),)),
    "always": Calendar("Europe/Berlin", EVERY_DAY),
    "overlapping": Calendar("Australia/Lord_Howe", EVERY_DAY, ((60, 135), (1380, 90), (150, 240))),
    "never": Calendar(days=()),
}


def hours(calendar, rows):
    node = parse_sql(f"business_hours_between(t, u, {calendar})", scope(calendars=CALENDARS))
    return evaluate(node, rows).to_list()


def open_quarters(calendar):
    """The start of every open quarter of an hour in 2026."""
    quarters = set()
    for day in (date(2025, 12, 30) + timedelta(n) for n in range(370)):
        for opens, closes in calendar.hours if day.weekday() in calendar.days and day not in calendar.holidays else ():
            start, end = (
                at(str(datetime.combine(day, time()) + timedelta(minutes=minutes)), calendar.timezone)
                for minutes in (opens, closes + 1440 * (closes <= opens))
            )
            quarters.update(start + timedelta(minutes=n) for n in range(0, (end - start) // timedelta(minutes=1), 15))
    return quarters


@pytest.mark.parametrize("name", CALENDARS)
def test_business_hours_equal_a_count_of_open_quarters(name):
    chance, quarters = random.Random(name), open_quarters(CALENDARS[name])
    moments = [datetime(2026, 1, 1) + timedelta(minutes=15 * chance.randrange(35_000)) for _ in range(60)]
    before = {moment: sum(quarter < moment for quarter in quarters) for moment in moments}
    rows = [{"t": chance.choice(moments), "u": moment} for moment in moments]
    assert hours(f"'{name}'", rows) == [(before[row["u"]] - before[row["t"]]) / 4 for row in rows]


def test_a_night_is_as_long_as_it_really_was():
    weekends = [("2026-03-07", "2026-03-09"), ("2026-10-31", "2026-11-02")]
    rows = [{"t": at(f"{a} 12:00", "America/New_York"), "u": at(b, "America/New_York")} for a, b in weekends]
    assert hours("'night'", rows) == [7, 9]


@pytest.mark.parametrize(
    "start", [datetime(1, 1, 2), datetime(1968, 12, 1), datetime(2099, 12, 15), datetime(9999, 1, 1)]
)
def test_distant_weeks_are_ordinary_weeks(start):
    assert hours("'desk'", [{"t": start, "u": start + timedelta(weeks=9)}, {"t": start}]) == [9 * 40, None]


@pytest.mark.parametrize("choice", ["s", "CASE s WHEN 'desk' THEN 'desk' WHEN 'always' THEN 'always' END"])
def test_each_record_may_choose_its_calendar(choice):
    rows = [{"t": datetime(2026, 1, 5), "u": datetime(2026, 1, 6), "s": name} for name in ("desk", "always", "x", None)]
    assert hours(choice, rows) == [8, 24, None, None]


def test_an_unknown_calendar_is_refused():
    with pytest.raises(ExpressionError, match="no calendar 'dsk'; did you mean 'desk'"):
        hours("if(b, 'dsk', 'always')", [])
