import pytest

from tests.support.desk import Desk

DEFINITIONS = """
tables:
  ticket: {topics: [tickets], key: id, updated_at: at, fields: {cost: decimal}}
sources:
  open: {table: ticket, where: state = 'open'}
breakdowns:
  team: {value: team, labels: {a: Team A}}
  site: {value: site}
indicators:
  open: {source: open, aggregate: count, breakdowns: [team, site], matrix: true}
  cost: {source: open, aggregate: sum, value: cost, breakdowns: [team]}
  mean: {formula: "[[cost]] / [[open]]"}
"""
TICKETS = """
id,at,state,team,site,cost,region
1,2024-05-28 10:00:00,open,a,x,1.5,east
2,2024-05-29 10:00:00,open,b,,2,west
3,2024-05-30 10:00:00,open,a,y,3,east
"""


@pytest.fixture
def definitions():
    return DEFINITIONS


@pytest.fixture
def store_url():
    return None


@pytest.fixture
def desk(tmp_path, definitions, store_url):
    """Three tickets, collected at noon on 1 June."""
    with Desk(tmp_path, definitions, store_url, now="2024-06-01T12:00") as desk:
        desk.collect(TICKETS)
        yield desk


@pytest.fixture
def change(desk):
    """Collects a version of a ticket, a minute later."""

    def change(id, at, state="open", **fields):
        desk.now += 60_000_000
        desk.collect([{"id": id, "at": at, "state": state, "team": "a", "site": "x", "cost": 1, **fields}])

    return change
