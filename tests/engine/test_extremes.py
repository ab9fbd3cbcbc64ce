from datetime import date, time

import polars as pl
import pytest

from scorestream.engine.periods import Periods
from tests.support.desk import Desk, instant

EVERY_AGGREGATE = ["count", "sum", "count_distinct", "average", "min", "max", "median"]
LARGE = """
    tables: {ticket: {key: id, updated_at: at, sequence: n}}
    sources: {all: {table: ticket}, moves: {table: ticket, changes_of: grp}}
    breakdowns: {group: {value: grp}}
    indicators: {held: {source: all, aggregate: sum, value: n, breakdowns: [group]}, moves: {source: moves}}
"""


def each_aggregate(value):
    return {name: {"aggregate": name, "value": None if name == "count" else value} for name in EVERY_AGGREGATE}


@pytest.mark.parametrize("value", ["cost", "hours_between(opened, period_end)"])
def test_an_empty_table_and_empty_values(tickets, value):
    t = tickets(indicators=each_aggregate(value))
    assert [t.days(1, name)[0] for name in EVERY_AGGREGATE] == [0, 0, 0, None, None, None, None]
    assert t.groups(1, "median") == {}
    t.send("c", 1, 1)
    assert [t.groups(1, name)[None] for name in EVERY_AGGREGATE] == [1, 0, 0, None, None, None, None]


def test_times_from_the_year_1_to_9999(tickets):
    age = {"aggregate": "max", "value": "days_between(opened, period_end)"}
    t = tickets({"created_at": "opened"}, indicator=age, by="due < period_end")
    t.send("c", 2, 1, opened="0001-01-01T00:00:00", due="9999-12-31T23:59:59", closed="9999-12-31T23:59:59")
    t.send("c", "1960-01-01", 2, opened="1950-01-01T00:00:00", due="1960-01-01T00:00:00", closed="2099-12-31T12:00:00")
    t.send("c", "2200-01-01", 3)
    end = date(2024, 3, 2)
    assert t.groups(1) == {"false": (end - date.min).days, "true": (end - date(1950, 1, 1)).days}
    assert t.desk.values("score", "1969-06-01") == [(date(1969, 6, 2) - date.min).days]
    assert t.desk.rows("score", "2099-12-31", by=["group"])[0][:2] == ("2099-12-31", "false")


def test_a_change_before_the_first_period_is_in_none(tickets):
    t = tickets(source={"changes_of": "grp"})
    t.send("c", "1960-01-01", 1)
    t.score()
    assert t.desk.values("score", "1969-01-01") == [0]


def test_decimals_of_38_digits_cancel_exactly(tickets):
    t = tickets(indicator={"aggregate": "sum", "value": "cost"})
    nines = "9" * 28 + "." + "9" * 10
    for id, cost in enumerate([nines, nines, "0.1", "0.2"]):
        t.send("c", 1, id, cost=cost)
    t.send("u", 2, 1, cost="-" + nines)
    t.send("u", 3, 0, cost="1" + "0" * 18)
    t.send("u", 3, 1, cost="-" + "9" * 18 + ".5")
    assert t.days() == [2e28, 0.3, 0.8]


def test_an_average_is_rounded_once(tickets):
    t = tickets(indicator={"aggregate": "average", "value": "cost"})
    for id in range(3):
        t.send("c", 1, id, cost="0.1")
    assert t.days(1) == [0.1]


def csv(numbers, **columns):
    return pl.select(n=pl.int_range(numbers.start, numbers.stop, numbers.step)).with_columns(**columns).write_csv()


def test_one_record_with_100_000_versions(tmp_path):
    n = pl.col("n")
    at = pl.datetime(2024, 3, 1) + pl.duration(seconds=n // 2 * 4)
    with Desk(tmp_path, LARGE) as desk:
        for first in (1, 0):
            desk.collect(csv(range(first, 100_000, 2), id=1, at=at, grp=n // 3 % 2))
        assert desk.values("held", "2024-03-01", "2024-03-03") == [43_199, 86_399, 99_999]
        assert desk.values("moves", "2024-03-01", "2024-03-03") == [14_400, 14_400, 4_534]


def test_200_000_records_in_several_portions(tmp_path):
    n = pl.col("n")
    with Desk(tmp_path, LARGE) as desk:
        desk.collect(csv(range(200_000), id=n, at=pl.date(2024, 3, 1), grp=n % 2))
        for part in range(4):
            desk.collect(csv(range(part, 200_000, 8), id=n, at=pl.date(2024, 3, 2), grp=2))
        expected = {"0": (4, 6), "1": (5, 7), "2": (0, 1, 2, 3)}
        expected = {group: sum(sum(range(rest, 200_000, 8)) for rest in rests) for group, rests in expected.items()}
        assert {group: value for _, group, value, _ in desk.rows("held", "2024-03-02", by=["group"])} == expected
        assert desk.values("moves", "2024-03-01", "2024-03-02") == [200_000, 100_000]


def test_a_shift_whose_start_the_clocks_skip_keeps_its_name():
    periods = Periods("shift", "America/Nuuk", shifts=((time(6), "day"), (time(23, 30), "night")))
    assert periods.name(periods.holding(instant("2024-03-31T03:00"))) == "2024-03-30 night"


def test_deeply_nested_choices_are_scored_period_by_period(tickets):
    end = "period_end"
    for hours in range(6, 0, -1):
        end = f"least(due + interval '{hours} hours', greatest(opened, {end}))"
    t = tickets(indicator={"aggregate": "sum", "value": f"hours_between(opened, {end})"})
    t.send("c", 1, 1, opened="2024-03-01T06:00:00", due="2024-03-02T12:00:00")
    assert t.days() == [18, 31, 31]
