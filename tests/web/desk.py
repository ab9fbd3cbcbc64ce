"""A small service desk with two domains. All that belongs to `apac` holds SECRET."""

from scorestream.features.producer_statistics import tables
from scorestream.producer.report import Identity
from tests.support.desk import Desk, instant
from tests.support.reports import report

SECRET = "zzsecret"
MARKUP = "<img src=/x onerror=alert(1)><b>bold</b>"

DEFINITIONS = """
domains: {hierarchy: {berlin: emea}}
tables:
  incident:
    key: id
    updated_at: at
    domain: domain
    fields: {opened: datetime, resolved: datetime}
    keep: [text]
  team: {key: id, updated_at: at}
sources:
  new:
    table: incident
    where: opened >= period_start AND opened < period_end
    text_index: {fields: [text]}
  open: {table: incident, where: opened < period_end AND (resolved IS NULL OR resolved >= period_end)}
  capped: {table: incident, where: opened >= period_start AND opened < period_end, max_rows_per_source: 2}
  teams: {table: team}
breakdowns:
  team: {value: team, elements_from: {table: team, label: name}}
  priority: {value: priority}
indicators:
  new: {source: new, breakdowns: [team, priority], matrix: true, title: New incidents, direction: minimize}
  open: {source: open, breakdowns: [team, priority], title: Open incidents}
  share: {formula: "100 * [[new]] / [[open]]", unit: "%", precision: 1}
  capped: {source: capped, breakdowns: [priority]}
  teams: {source: teams}
  survey: {manual: true}
targets:
  calm: {indicator: new, value: 2}
dashboards:
  new:
    filters: [team, priority]
    tiles:
      - {indicator: open}
      - {indicator: teams}
      - {indicator: open, by: team, title: By team}
      - {indicator: new, by: priority, show: stacked}
      - {indicator: capped, by: priority}
      - {indicator: new, show: records}
"""


def incident(number, opened, domain, team, priority, text="printer jam", **more):
    fields = {"domain": domain, "team": team, "priority": priority, "text": text}
    return {"id": number, "at": opened, "opened": opened, **fields, **more}


def filled_desk(folder, url=None):
    """New incidents from 29 May to 1 June, which is today: 1, 1, 3, 1. Open ones: 1, 2, 4, 5."""
    desk = Desk(folder, DEFINITIONS, url, now="2024-06-01T12:00")
    names = {"t1": "Network", "t2": "=Desk", "t3": f"{SECRET} team"}
    desk.collect([{"id": team, "at": "2024-05-28", "name": name} for team, name in names.items()], "team")
    desk.collect(
        [
            incident("e0", "2024-05-10T09:00", "emea", "t1", "high", resolved="2024-05-10T10:00"),  # for a forecast
            incident("e1", "2024-05-29T09:00", "emea", "t1", "high"),
            incident("e2", "2024-05-30T09:00", "berlin", "t2", "low", resolved="2024-05-31T09:00"),
            incident("e3", "2024-05-31T09:00", "emea", "t1", "low", "=cmd|printer"),
            incident("e4", "2024-05-31T10:00", "emea", None, MARKUP, MARKUP),
            incident("e5", "2024-06-01T09:00", "emea", "t1", "high"),
            incident(SECRET, "2024-05-31T11:00", "apac", "t3", SECRET, SECRET),
            incident(f"{SECRET}-rejected", "2024-05-31T11:00", "apac", "t3", SECRET, SECRET, at=f"{SECRET} o'clock"),
        ]
    )
    with desk.store.write() as connection:
        for name, domain in ((MARKUP, "emea"), (SECRET, "apac")):
            for hour in ("2024-06-01T09:00", "2024-06-01T10:00"):
                identity = Identity("SCRIPT_V2", "incident", name, domain)
                tables.add(connection, [report(identity=identity, hour=instant(hour), messages=7, bytes=700)])
    return desk
