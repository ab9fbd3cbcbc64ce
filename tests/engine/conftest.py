from contextlib import ExitStack
from itertools import count

import orjson
import pytest

from scorestream.pipeline.steps import catch_up
from tests.support.desk import Desk, instant
from tests.support.oracle_trial import Feed

OPEN = "closed IS NULL OR closed >= period_end"


class Tickets:
    """A Debezium feed of tickets. The indicator `score` counts the open ones unless told otherwise."""

    def __init__(self, desk):
        self.desk, self._feed, self._offsets = desk, Feed(desk), count()

    def send(self, op, when, id=None, *, log=0, lsn=None, table="ticket", extra=None, schema=None, **row):
        """`op` is Debezium's, or None for a tombstone. `when` is a day of March 2024, or any time as text."""
        at = instant(when if isinstance(when, str) else f"2024-03-{when:02}T12:00")
        rows = {} if op == "t" else {"before" if op == "d" else "after": {"id": id, **row}}
        event = {"op": op, "source": {"ts_ms": at // 1000, "lsn": lsn}, **rows, **(extra or {})}
        value = {"schema": schema, "payload": event} if schema else event
        self.send_value(value if op else None, at, id, log, table)

    def send_value(self, value, at, id=None, log=0, table="ticket"):
        message = (log, next(self._offsets), orjson.dumps({"id": id}), value and orjson.dumps(value), at)
        self._feed.offer(table, [message])

    def catch_up(self):
        catch_up(self.desk.store, self.desk.clock)

    def score(self):
        self._feed.mark_read()
        self.catch_up()

    def days(self, last=3, indicator="score", **more):
        """The scores from 1 March on."""
        self.score()
        return self.desk.values(indicator, "2024-03-01", f"2024-03-{last:02}", **more)

    def groups(self, day, indicator="score"):
        self.score()
        return {group: value for _, group, value, _ in self.desk.rows(indicator, f"2024-03-{day:02}", by=["group"])}


@pytest.fixture
def tickets(tmp_path):
    """Makes `Tickets`. Each argument is merged into its part of the definitions."""
    with ExitStack() as stack:

        def make(table=None, source=None, indicator=None, *, tables=None, indicators=None, by="grp", **top):
            fields = {"opened": "datetime", "closed": "datetime", "due": "datetime", "cost": "decimal"}
            ticket = {"key": "id", "envelope": "debezium"} | (table or {})
            ticket["fields"] = fields | ticket.get("fields", {})
            every = {"score": indicator or {}} | (indicators or {})
            definitions = top | {
                "tables": {"ticket": ticket} | (tables or {}),
                "sources": {"main": {"table": "ticket", "where": OPEN} | (source or {})},
                "breakdowns": {"group": {"value": by}},
                "indicators": {name: {"source": "main", "breakdowns": ["group"]} | one for name, one in every.items()},
            }
            return Tickets(stack.enter_context(Desk(tmp_path, orjson.dumps(definitions).decode())))

        yield make
