from pathlib import Path

import pytest

from scorestream.model.definitions.load import load, loads
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import element_limit, kept_columns, matrix_limit, row_limit
from tests.support.definitions import problem_in, with_tickets

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", sorted(ROOT.parent.glob("shared/acceptance/*/scorestream.yaml")), ids=str)
def test_acceptance_definitions_load_and_survive_json(path):
    d = load(path)
    again = Definitions.model_validate_json(d.model_dump_json())
    assert again == d
    assert all(kept_columns(again, table) == kept_columns(d, table) for table in d.tables)


@pytest.mark.parametrize(
    ("written", "frequency"),
    [
        ("Bi-weekly", "biweekly"),
        ("four weeks", "four_weekly"),
        ("Fiscal Quarterly", "fiscal_quarterly"),
        ("half-yearly", "half_yearly"),
        ("bi_monthly", "bimonthly"),
    ],
)
def test_frequency_spellings(written, frequency):
    d = loads(f"tables: {{t: {{key: id}}}}\nsources: {{s: {{table: t, frequency: {written}}}}}")
    assert d.sources["s"].frequency == frequency


def test_days_and_months_by_name():
    d = loads("week_starts_on: Sun\nfiscal_year_starts_in: April")
    assert (d.week_starts_on, d.fiscal_year_starts_in) == ("sunday", 4)


@pytest.mark.parametrize(("aggregate", "quantile"), [("median", 0.5), ("p90", 0.9), ("p99.9", 0.999), ("avg", None)])
def test_quantiles(aggregate, quantile):
    d = loads(with_tickets(f"indicators: {{a: {{source: all, aggregate: {aggregate}, value: n}}}}"))
    assert d.indicators["a"].quantile == quantile


def test_calendar_with_a_break_and_a_night():
    d = loads("calendars: {c: {days: [sun, mon], hours: [22:00-02:00, 08:00-12:00]}}")
    calendar = d.calendars["c"].resolved("Asia/Tokyo")
    assert (calendar.timezone, calendar.days, calendar.hours) == ("Asia/Tokyo", (0, 6), ((480, 720), (1320, 120)))


@pytest.mark.parametrize(
    ("limits", "in_force"),
    [
        ("{}", (1_000_000, None, None)),
        ("{profile: classic}", (50_000, 10_000, 1_000_000)),
        ("{com.snc.pa.dc.hsql: false}", (50_000, 10_000, 1_000_000)),
        ("{profile: classic, max_rows_per_source: none, max_matrix_elements: -1}", (None, 10_000, None)),
        ("{max_rows_per_source: '2,000,000', max_breakdown_elements: 0}", (2_000_000, 0, None)),
        ("{com.snc.pa.dc.max_breakdown_elements_limit: 7}", (1_000_000, 7, None)),
        ("{com.snc.pa.dc.hsql.max_breakdown_elements_level2_limit: 9}", (1_000_000, None, 9)),
        ("{max_row_count_indicator_source: 1, hsql.max_row_count_indicator_source: 2}", (2, None, None)),
        (
            "{profile: classic, max_row_count_indicator_source: 1, hsql.max_row_count_indicator_source: 2}",
            (1, 10_000, 1_000_000),
        ),
    ],
)
def test_limits_in_force(limits, in_force):
    d = loads(with_tickets(f"limits: {limits}\nbreakdowns: {{b: {{value: b}}}}"))
    assert (row_limit(d, "all"), element_limit(d, "b"), matrix_limit(d)) == in_force
    assert Definitions.model_validate_json(d.model_dump_json()) == d


def test_own_limits_win():
    d = loads("""
    limits: {max_rows_per_source: 10, max_breakdown_elements: 10}
    tables: {t: {key: id}}
    sources: {s: {table: t, max_rows_per_source: none}}
    breakdowns: {b: {value: b, max_breakdown_elements: 99}}
    """)
    assert (row_limit(d, "s"), element_limit(d, "b")) == (None, 99)


def test_other_limits():
    limits = loads("""
    limits:
      script_timeout: 2 min
      com.snc.pa.dc.query_time_limit: 2h
      com.snc.pa.dc.max_records: 10
      com.snc.pa.dc.max_error_count: 20
      com.snc.pa.dc.use_hashcode_for_distinct: false
    """).limits
    assert (limits.script_timeout, limits.query_time_limit) == (120, 120)
    assert (limits.max_snapshot_records, limits.max_errors) == (10, 20)
    assert list(limits.not_needed()) == ["use_hashcode_for_distinct"]


def test_one_limit_under_two_names():
    assert "are the same setting" in problem_in("limits: {max_errors: 1, com.snc.pa.dc.max_error_count: 2}")
