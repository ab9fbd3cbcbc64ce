"""Reports, the audit and a comparison reach every period with data, and a stray date costs few reports."""

import pytest

from scorestream.pipeline.materialize import scope
from tests.publishing.test_comparison import compared
from tests.publishing.test_materializer import audited, stored, totals
from tests.support.desk import Desk

HOURLY = """
tables: {ticket: {key: id, updated_at: at}}
sources: {open: {table: ticket, frequency: hourly, where: state = 'open'}}
breakdowns: {team: {value: team}}
indicators: {open: {source: open, breakdowns: [team]}}
"""


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, HOURLY) as desk:
        yield desk


def test_hours_of_a_year_ago_are_reported_compared_and_audited(desk, change):
    change("1", "2023-06-01 10:00:00")
    change("1", "2023-06-01 12:00:00", "closed")
    assert totals(desk)[:3] == [(1, "final"), (1, "final"), (0, "final")]
    assert len(totals(desk)) == 366 * 24 - 9
    assert audited(desk, limit=10_000)[-1] == ("late change", "2023-06-01T12:00+00:00", (), 1, 0)
    found = compared(desk, HOURLY.replace("state = 'open'", "state = 'open' AND team = 'b'"))
    assert list(found["open"].periods.values()) == ["2023-06-01T10:00+00:00", "2023-06-01T11:00+00:00"]


def test_stray_dates_cost_few_reports_and_are_still_compared(desk, change):
    versions = [("1", "1900-01-01", "a"), ("2", "1975-01-01", "a"), ("2", "1990-01-01", "b"), ("3", "2024-05-31", "a")]
    desk.collect([{"id": id, "at": f"{day} 00:00:00", "state": "open", "team": team} for id, day, team in versions])
    reported = stored(desk, "open", "team")
    assert len(reported) == len(stored(desk, "open")) == 3 * 100
    assert reported["1990-01-01T00:00+00:00"].cells == '[{"a":1,"b":1}]'
    change("2", "1975-01-01 05:00:00", "closed")
    assert audited(desk, limit=1_000)[-1] == ("late change", "1975-01-01T05:00+00:00", (), 2, 1)
    found = compared(desk, HOURLY.replace("state = 'open'", "true"))["open"].periods.values()
    assert min(found) == "1975-01-01T05:00+00:00" and len(found) == 100


def test_a_gap_is_filled_once_a_late_change_has_shortened_it(desk, change, monkeypatch):
    monkeypatch.setattr(scope, "LONG_GAP", 200)
    monkeypatch.setattr(scope, "LONG_GAP_TIME", 0)
    change("1", "2024-05-17 00:00:00")
    change("2", "2024-05-31 00:00:00")
    before = len(totals(desk))
    change("3", "2024-05-24 00:00:00")
    assert before < len(totals(desk)) == 15 * 24 + 1
