"""A desk in Berlin with a weekly rhythm, missed targets and fired alerts, on Tuesday 2 January 2024."""

from datetime import date, timedelta

from scorestream.features.alerts.judging import Judge
from tests.support.desk import Desk

DEFINITIONS = """
timezone: Europe/Berlin
limits: {max_snapshot_records: 45}
domains: {hierarchy: {berlin: emea}}
tables:
  order: {key: id, updated_at: at, domain: domain, fields: {placed: datetime, punctual: decimal}, keep: [town]}
sources:
  placed: {table: order, where: placed >= period_start AND placed < period_end}
breakdowns:
  size: {value: size, title: Parcel size, labels: {l: Large, s: Small}}
indicators:
  placed: {source: placed, breakdowns: [size], title: Orders, direction: maximize}
  punctual:
    {source: placed, aggregate: average, value: punctual, title: On time, unit: "%", precision: 1, direction: maximize}
targets:
  all: {indicator: placed, value: 10}
  large: {indicator: placed, elements: {size: l}, value: 30}
  monthly: {indicator: placed, series: By month SUM, value: 900}
  berlin: {indicator: placed, domain: berlin, value: 5}
  promise: {indicator: punctual, value: 85}
alerts:
  look_back: 1
  thresholds:
    late_parcels: {indicator: punctual, below: 85}
"""


def filled_shop(folder):
    """Each Monday has 50 orders, each Sunday 1 and other days 3, for ten weeks. Every other one is large."""
    desk = Desk(folder, DEFINITIONS, now="2024-01-02T11:00")
    days = [date(2024, 1, 2) - timedelta(back) for back in range(72)]
    desk.collect(
        [
            {"id": f"{day:%m%d}-{n:02}", "at": f"{day}T09:00", "placed": f"{day}T09:00", "domain": "emea"}
            | {"size": "ls"[n % 2], "town": "Köln", "punctual": 84.96}
            for day in days
            for n in range({0: 50, 6: 1}.get(day.weekday(), 3))
        ]
    )
    Judge(desk.reader).step(debounce=False)
    return desk
