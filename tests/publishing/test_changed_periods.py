"""A change has only the periods that it touches materialized, and the reports are right all the same."""

from datetime import date, timedelta
from random import Random

import pytest

from scorestream.engine.ranges import merged
from scorestream.pipeline.materialize import drafts, materializer
from scorestream.pipeline.materialize.materializer import republish
from scorestream.pipeline.materialize.writing import ScoreCounts
from scorestream.query.scores import periods_of
from tests.publishing.test_materializer import stored
from tests.support.desk import Desk

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: at, domain: site, fields: {cost: decimal, tags: list}}
sources:
  open: {table: ticket, where: state = 'open'}
breakdowns:
  tag: {value: tags}
indicators:
  open: {source: open, breakdowns: [tag]}
  middle: {source: open, aggregate: median, value: cost}
  rise: {formula: "[[open]] - [[open / 7d running AVG]]"}
"""


@pytest.fixture
def asked(monkeypatch):
    """The windows that are read for the total of `open`, each as its first and last day."""
    windows, read = [], drafts.shown_frame

    def noted(snapshot, subject, window):
        if subject == ("open", "", "", ""):
            windows.append(tuple(map(periods_of(snapshot.definitions, "open").name, (window[0], window[-1]))))
        return read(snapshot, subject, window)

    monkeypatch.setattr(drafts, "shown_frame", noted)
    return windows


def test_only_the_periods_that_change_are_read(desk, change, asked):
    change("old", "2023-01-01 10:00:00")
    change("over", "2023-02-01 10:00:00")
    change("over", "2023-02-10 10:00:00", "closed")
    asked.clear()
    change("old", "2024-06-01 11:00:00", team="b")
    assert asked == [("2024-06-01", "2024-06-01")]
    change("over", "2023-02-07 10:00:00", "closed")
    assert asked[1:] == [("2023-02-07", "2023-02-09"), ("2024-06-01", "2024-06-01")]


def test_random_late_changes_leave_nothing_to_materialize(tmp_path, monkeypatch):
    monkeypatch.setattr(materializer, "_NEAR", 0)
    random = Random(1)

    def version():
        return {
            "id": random.randrange(3),
            "at": f"{date(2024, 5, 1) + timedelta(random.randrange(30))} 10:{random.randrange(60):02}:00",
            "state": random.choice(["open", "open", "closed"]),
            "site": random.choice("xy"),
            "cost": random.randrange(3),
            "tags": random.sample("abc", random.randrange(3)),
        }

    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect([version() for _ in range(10)])
        for _ in range(4):
            desk.collect([version(), version()])
            periods = periods_of(desk.definitions, "open")
            first = min(report.period_start for report in stored(desk, "open").values())
            whole = range(periods.holding(first), periods.holding(desk.now) + 1)
            assert republish(desk.reader, dict.fromkeys(desk.definitions.indicators, whole)).total == ScoreCounts()


@pytest.mark.parametrize("definitions", [DEFINITIONS], ids=["domains"])
def test_a_domain_that_comes_back_has_all_its_reports_again(desk, change, monkeypatch):
    monkeypatch.setattr(materializer, "_NEAR", 0)
    change("4", "2024-05-30 10:00:00", site="z")
    assert len(stored(desk, "open", "", "", "z")) == 5
    change("4", "2024-05-30 11:00:00", "closed", site="z")
    assert not stored(desk, "open", "", "", "z") and not stored(desk, "open", "tag", "", "z")
    change("4", "2024-05-29 10:00:00", site="z")
    assert len(stored(desk, "open", "", "", "z")) == 5


def test_the_narrowest_gaps_are_closed_first():
    parts = [range(20, 21), range(0, 2), range(1, 3), range(5, 6), range(9, 9), range(40, 41)]
    assert merged(parts) == [range(3), range(5, 6), range(20, 21), range(40, 41)]
    assert merged(parts, gap=2) == merged(parts, most=3) == [range(6), range(20, 21), range(40, 41)]
    assert merged(parts, most=1) == [range(41)]
