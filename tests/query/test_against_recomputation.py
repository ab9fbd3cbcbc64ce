"""Seeded records, read through hierarchies, domains and series, against a plain loop over the records."""

import random
from datetime import date, timedelta
from statistics import mean, median

import pytest

from scorestream.model.expressions.series import parse_series

AGGREGATES = {"count": len, "sum": sum, "average": mean, "median": median, "min": min, "max": max}
AGGREGATES["count_distinct"] = lambda values: len(set(values))
LINES = {"a": "apr", "b": "bpr", "c": "cr", "p": "pr", "r": "r", "x": "x"}
DEFINITIONS = """
tables: {t: {key: id, updated_at: at, domain: site, fields: {x: integer, tags: list}}}
domains: {hierarchy: {berlin: emea}}
sources: {new: {table: t, where: at >= period_start}}
breakdowns:
  one: {value: one, parents: &parents {a: p, b: p, p: r, c: r}}
  tags: {value: tags, parents: *parents}
indicators:
""" + "".join(
    f"  {name}: {{source: new, aggregate: {name}, value: x, breakdowns: [one, tags]}}\n" for name in AGGREGATES
)
DAYS = [str(date(2024, 1, 1) + timedelta(number)) for number in range(12)]
CHANCE = random.Random(7)
RECORDS = [
    {
        "id": number,
        "at": CHANCE.choice(DAYS),
        "site": CHANCE.choice(["berlin", "emea", "lima"]),
        "x": CHANCE.randint(-5, 9),
        "one": CHANCE.choice([*LINES, None]),
        "tags": CHANCE.sample(sorted(LINES), CHANCE.randint(0, 3)),
    }
    for number in range(60)
]


@pytest.fixture(scope="module")
def desk(shared_desk_of):
    return shared_desk_of(DEFINITIONS, RECORDS)


def values_in(day, breakdown, element):
    def elements(record):
        own = record["tags"] if breakdown == "tags" else filter(None, [record["one"]])
        return {above for one in own for above in LINES[one]} or {None}

    return [r["x"] for r in RECORDS if r["at"] == day and r["site"] != "lima" and element in elements(r)]


def running_average(aggregate, days):
    if aggregate == "average":
        return mean(value for values in days for value in values)
    return mean(AGGREGATES[aggregate](values) for values in days if values or aggregate.startswith(("count", "sum")))


@pytest.mark.parametrize("breakdown", ["one", "tags"])
@pytest.mark.parametrize("aggregate", AGGREGATES)
@pytest.mark.parametrize("length", [1, 3])
def test_running_averages_by_parent_within_a_domain(desk, aggregate, breakdown, length):
    wanted = {}
    for last in range(2, len(DAYS)):
        for element in (*LINES, None):
            if any(days := [values_in(day, breakdown, element) for day in DAYS[last + 1 - length : last + 1]]):
                wanted[DAYS[last], element] = running_average(aggregate, days)
    series = parse_series(f"{length}d running AVG") if length > 1 else None
    rows = desk.rows(aggregate, DAYS[2], DAYS[-1], [breakdown], domain=("emea",), children=True, series=series)
    assert {(day, element): value for day, element, value, _ in rows} == pytest.approx(wanted)
