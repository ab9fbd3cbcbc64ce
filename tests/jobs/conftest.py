import pytest

from tests.support.desk import Desk

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: at, fields: {size: integer}}
  user: {key: id, updated_at: at}
sources:
  open: {table: ticket, where: "state = 'open'"}
  users: {table: user}
breakdowns:
  team: {value: team}
indicators:
  open: {source: open, aggregate: count, breakdowns: [team]}
  size: {source: open, aggregate: average, value: size, value_when_nil: 7}
  users: {source: users, aggregate: count}
"""


def ticket(key, day="2024-05-29", **fields):
    return {"id": key, "at": f"{day}T10:00:00Z", "state": "open", "team": "a", "size": 1, "site": "x"} | fields


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    with Desk(tmp_path, DEFINITIONS, url) as made:
        yield made


@pytest.fixture
def small_desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as made:
        yield made
