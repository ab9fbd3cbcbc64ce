"""Minima, maxima and percentiles, which are found without listing each period's values."""

import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from scorestream.engine import totals
from tests.support.desk import Desk

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: opened, fields: {closed: datetime}}
sources:
  all: {table: ticket}
breakdowns:
  team: {value: team}
indicators:
"""
VALUES = {  # each with the instant up to which it counts the hours
    "still": ("hours_between(opened, closed)", lambda closed, end, now: closed),
    "ageing": ("hours_between(opened, as_of)", lambda closed, end, now: min(end, now)),
    "mixed": ("hours_between(opened, coalesce(closed, period_end))", lambda closed, end, now: closed or end),
}
AGGREGATES = {
    "min": min,
    "max": max,
    "p90": lambda values: np.quantile(values, 0.9),
    "count_distinct": lambda values: len(set(values)),
}
START, NOW = datetime(2024, 5, 1), datetime(2024, 5, 20, 7)


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("share_closed", [0.2, 0.8])
def test_scores_are_those_of_the_listed_values(tmp_path, monkeypatch, kind, share_closed):
    monkeypatch.setattr(totals, "_MOST_ROWS", 100)
    chance, (value, until), tickets = random.Random(1), VALUES[kind], []
    for number in range(120):
        opened = START + timedelta(hours=chance.randrange(400))
        closed = opened + timedelta(hours=chance.randrange(200)) if chance.random() < share_closed else None
        tickets.append({"id": number, "team": chance.choice("ab"), "opened": opened, "closed": closed})
    lines = (f"  {name}: {{source: all, aggregate: {name}, value: '{value}', breakdowns: team}}" for name in AGGREGATES)
    with Desk(tmp_path, DEFINITIONS + "\n".join(lines), now=NOW.isoformat()) as desk:
        desk.collect(tickets)
        for name, aggregate in AGGREGATES.items():
            found = desk.rows(name, "2024-05-04", "2024-05-20", by=["team"])
            assert len(found) == 17 * 2
            for day, team, score, _ in found:
                end = datetime.fromisoformat(day) + timedelta(1)
                own = [one for one in tickets if one["team"] == team and one["opened"] < end]
                spans = [(one["opened"], until(one["closed"], end, NOW)) for one in own]
                hours = [(stop - start) / timedelta(hours=1) for start, stop in spans if stop]
                assert score == (pytest.approx(aggregate(hours)) if hours or name == "count_distinct" else None)
