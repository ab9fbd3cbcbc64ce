"""A desk with a weekly review. Today is Tuesday 17 March 2026, so the last whole week is that of 9 March."""

from scorestream.features.dashboards.board import read_board
from scorestream.features.dashboards.selection import Wanted
from scorestream.web.access import Visitor
from scorestream.web.parameters import Choice
from scorestream.web.site import Site
from tests.support.desk import Desk
from tests.support.web import settings_of

NOW = "2026-03-17T12:00"
FORMULA, MARKUP = "=cmd|'/c calc'!A1", "<b>bold</b>"

DEFINITIONS = """
tables:
  ticket:
    key: id
    updated_at: at
    domain: customer
    fields: {opened: datetime, resolved: datetime, cost: decimal}
    keep: [text]
sources:
  new: {table: ticket, where: opened >= period_start AND opened < period_end}
  open: {table: ticket, where: opened < period_end AND (resolved IS NULL OR resolved >= period_end)}
  resolved: {table: ticket, where: resolved >= period_start AND resolved < period_end}
breakdowns:
  group: {value: team}
  priority: {value: priority, labels: {1: High, 2: Low}}
  caller: {value: caller}
indicators:
  new: {source: new, breakdowns: [group, priority, caller], direction: minimize}
  open: {source: open, breakdowns: [group, priority], direction: minimize}
  resolved: {source: resolved, breakdowns: [group, priority]}
  callers: {source: new, aggregate: count_distinct, value: caller}
  share: {formula: "100 * [[resolved]] / [[new]]", unit: "%", precision: 0, direction: maximize}
  turnover: {formula: "[[resolved]] / [[open]]", direction: maximize}
  survey: {manual: true, frequency: monthly}
targets:
  backlog: {indicator: open, value: 3}
  daily: {indicator: new, value: 1}
  weekly: {indicator: new, series: By week SUM, value: 5}
  share: {indicator: share, value: 25.2}
  turnover: {indicator: turnover, value: 0.1}
dashboards:
  desk:
    title: Weekly review
    frequency: weekly
    filters: [group, priority]
    tiles:
      - {indicator: open}
      - {indicator: new}
      - {indicator: callers}
      - {indicator: share}
      - {indicator: turnover}
      - {indicator: survey}
      - {indicator: [new, resolved], show: line}
      - {indicator: open, by: priority, show: stacked}
      - {indicator: open, by: group, show: bars}
      - {indicator: [new, share], by: caller, show: leaderboard, top: 1}
      - {indicator: open, by: [group, priority], show: heat_map}
      - {indicator: new, by: group, show: heat_map, title: Arrivals}
      - {indicator: [open, resolved], by: priority, show: table}
      - {indicator: [open, new], show: table, title: Totals}
      - {indicator: new, elements: {priority: High}, title: Urgent}
      - {indicator: new, show: records, fields: [id, text, opened, cost]}
      - {text: "**Ask** <b>Kim</b>, [here](javascript:x) ![logo](logo.png)"}
"""


def ticket(number, opened, team, priority, caller, customer="acme", **more):
    fields = {"team": team, "priority": priority, "caller": caller, "customer": customer, "cost": "1.50"}
    return {"id": number, "at": opened, "opened": opened, "text": "jam", **fields, **more}


TICKETS = [
    ticket("1", "2026-02-24T09:00", "Desk", 1, "ann"),
    ticket("2", "2026-03-03T09:00", "Desk", 2, "ann"),
    ticket("3", "2026-03-09T09:00", "Network", 1, "bob", text=FORMULA),
    ticket("4", "2026-03-09T10:00", "Network", 2, "bob", text=MARKUP),
    ticket("5", "2026-03-11T09:00", "Desk", 2, "bob", text="<r><t>007</t></r>"),
    ticket("6", "2026-03-15T09:00", "Field", 2, "zoe", "zenith", text="0042"),
    ticket("7", "2026-03-16T09:00", "Desk", 1, "ann"),
    ticket("1", "2026-02-24T09:00", "Desk", 1, "ann", at="2026-03-10T09:00", resolved="2026-03-10T09:00"),
]


def filled(folder, definitions=DEFINITIONS, url=None):
    desk = Desk(folder, definitions, url, now=NOW)
    desk.collect(TICKETS)
    return desk


def board_of(desk, snapshot, *elements, **wanted):
    visitor = Visitor(Site(settings_of(desk), desk.clock))
    wanted = Wanted(**wanted, choice=Choice(elements))
    return read_board(snapshot, visitor, "desk", desk.definitions.dashboards["desk"], wanted)


def tile(board, title):
    return next(one for one in board.tiles if one.title == title)


def values(board, title):
    return {line.label: [one and one.value for one in line.figures] for line in tile(board, title).lines}


def total(board, title):
    return tile(board, title).readings[0].total
