"""A long run of a real connector: one hazard after another under a live worker, then the comparison.

Each step writes rows of its own, so that no later change can hide what it got wrong.
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from random import Random

from tests.debezium.comparison import groups, scores
from tests.support.kafka import read_all
from tests.support.servers import frozen
from tests.support.waiting import wait_for
from tests.support.workers import process

_ROWS = {"snapshot": 4_000, "incremental": 3_000, "locks": 200, "keys": 500, "alter": 1_000, "kill": 3_000}
_STATES = ("open", "waiting", "resolved", "closed")
_PARTITIONS = 3
_TABLES = [
    """CREATE TABLE ticket (
        id integer PRIMARY KEY, step varchar(20), state varchar(20), team varchar(20) DEFAULT 'desk',
        cost decimal(12, 2), points integer
    )""",
    "CREATE TABLE cart (id integer PRIMARY KEY, step varchar(20))",
    "CREATE TABLE ballast (id integer PRIMARY KEY, n integer)",
    "CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048))",
]
_DEFINITIONS = """
tables:
  ticket:
    topics: [%(prefix)sticket]
    envelope: debezium
    key: id
    fields: {cost: decimal, points: integer}
    %(renamed)s
  cart: {topics: [%(prefix)scart], envelope: debezium, key: id}
sources:
  carts: {table: cart}
  tickets: {table: ticket}
breakdowns:
  id: {value: id}
  step: {value: step}
  state: {value: state}
  team: {value: team}
  channel: {value: channel}
indicators:
  carts: {source: carts, breakdowns: [step, id], matrix: true}
  tickets: {source: tickets, breakdowns: [step, state, team, channel], matrix: true}
  cost: {source: tickets, aggregate: sum, value: cost, breakdowns: [step, id], matrix: true}
  points: {source: tickets, aggregate: sum, value: points, where: step = 'alter', breakdowns: [step]}
"""


@dataclass(frozen=True)
class Outcome:
    events: int
    repeated: int  # events that were sent more than once
    scores: Counter  # that were compared, by step
    differences: dict[str, list[str]]  # by step


class Steps:
    def __init__(self, upstream, seed):
        self._upstream, self._random = upstream, Random(seed)
        self._ids = count(1)
        self._rows = {step: [next(self._ids) for _ in range(size)] for step, size in _ROWS.items()}
        self._state = "state"  # the column's present name
        self._notices = f"{upstream.settings.name}-notices"
        self.last_points = None
        tickets = (f"({id}, '{step}', 'new', 'desk', 0, {id % 7})" for step, ids in self._rows.items() for id in ids)
        ballast = (f"({id}, 0)" for id in range(5_000))
        upstream.sql(*_TABLES)
        upstream.sql(
            *(f"INSERT INTO {to} VALUES {', '.join(rows)}" for to, rows in [("ticket", tickets), ("ballast", ballast)])
        )
        upstream.create_topic(upstream.topic("ticket"), _PARTITIONS)
        upstream.create_topic(upstream.topic("cart"))
        upstream.create_topic(self._notices)

    def in_order(self):
        middle = self._random.sample([self.incremental, self.locks, self.keys, self.truncate], 4)
        return [self.snapshot, *middle, self.alter, self.kill]

    def snapshot(self):
        """The first snapshot, under writers."""
        upstream = self._upstream
        upstream.connect.await_ready()
        with self._writers("snapshot"):
            upstream.capture(
                {
                    "signal.data.collection": f"{upstream.schema}.signals",
                    "notification.enabled.channels": "sink",
                    "notification.sink.topic.name": self._notices,
                }
            )
            upstream.await_read()

    def incremental(self):
        """An incremental snapshot, under writers, by a connector that is behind."""
        upstream, table = self._upstream, f"{self._upstream.schema}.ticket"
        own_rows = {"data-collection": table, "filter": "step = ''incremental''"}
        signal = json.dumps({"data-collections": [table], "additional-conditions": [own_rows]})

        def has_ended():
            upstream.connect.check()
            upstream.sql("UPDATE ballast SET n = n + 1 WHERE id < 1000")
            notices = (json.loads(message.value())["payload"] for message in read_all(upstream.settings, self._notices))
            return ("Incremental Snapshot", "COMPLETED") in [(one["aggregate_type"], one["type"]) for one in notices]

        with frozen(upstream.connect.pid):
            upstream.sql(f"INSERT INTO signals VALUES ('1', 'execute-snapshot', '{signal}')")
            upstream.sql(*["UPDATE ballast SET n = n + 1"] * 4)
        with self._writers("incremental"):
            wait_for(has_ended, "the incremental snapshot", timeout=300, interval=0.5)

    def locks(self):
        """Updates that begin, wait for a lock while its holder changes the row, and so are logged after a later one."""
        upstream, ids = self._upstream, self._rows["locks"]
        with upstream.session() as holder, ThreadPoolExecutor(10) as waiters:
            for first in range(0, len(ids), 50):
                held = ids[first : first + 50]
                holder("BEGIN")
                holder(f"SELECT id FROM ticket WHERE id IN ({_listed(held)}) FOR UPDATE")
                waiting = [waiters.submit(upstream.sql, self._update(*held[n::10])) for n in range(10)]
                time.sleep(1.5)  # MariaDB's log has whole seconds
                holder(self._update(*held))
                holder("COMMIT")
                for waiter in waiting:
                    waiter.result()

    def keys(self):
        """Keys change, change back and are used again, between updates, deletions and transactions that roll back."""
        random, present, free = self._random, list(self._rows["keys"]), []

        def take(ids):
            return ids.pop(random.randrange(len(ids)))

        def vacant():
            return take(free) if free and random.random() < 0.7 else next(self._ids)

        with self._upstream.session() as execute:
            for _ in range(1_000):
                id, chance = take(present), random.random()
                if chance < 0.4:
                    present.append(vacant())
                    execute(f"UPDATE ticket SET id = {present[-1]}, cost = cost + 1 WHERE id = {id}")
                    free.append(id)
                elif chance < 0.6:
                    execute(f"DELETE FROM ticket WHERE id = {id}")
                    free.append(id)
                    present.append(vacant())
                    execute(f"INSERT INTO ticket (id, step, cost) VALUES ({present[-1]}, 'keys', {id})")
                else:
                    for statement in ("BEGIN", self._update(id), "ROLLBACK" if chance < 0.7 else "COMMIT"):
                        execute(statement)
                    present.append(id)
                time.sleep(random.choice((0, 0, 0.01)))

    def truncate(self):
        """A second table is truncated and filled again in quick succession, with some keys as before."""
        with self._upstream.session() as execute:
            for _ in range(5):
                execute("TRUNCATE TABLE cart")
                for id in self._random.sample(range(100), 50):
                    execute(f"INSERT INTO cart VALUES ({id}, 'truncate')")

    def alter(self):
        """A column is added, one is dropped and one is renamed, each between updates."""
        upstream = self._upstream

        def update_some(more=""):
            upstream.sql(*(self._update(id, more=more) for id in self._random.sample(self._rows["alter"], 300)))

        update_some(", points = points + 1")
        upstream.sql("ALTER TABLE ticket ADD COLUMN channel varchar(20)")
        update_some(", channel = 'mail'")
        self.last_points = upstream.sql("SELECT step, sum(points) FROM ticket WHERE step = 'alter' GROUP BY 1")
        upstream.sql("ALTER TABLE ticket DROP COLUMN points")
        update_some()
        upstream.sql("ALTER TABLE ticket RENAME COLUMN state TO status")
        self._state = "status"
        update_some(", channel = 'phone'")

    def kill(self):
        """Kafka Connect is killed twice under writers, and sends again what followed its last flush of offsets."""
        upstream = self._upstream
        with self._writers("kill", rounds=3):
            for _ in range(2):
                upstream.await_read()
                time.sleep(self._random.uniform(1, 3))
                upstream.connect.kill()
                upstream.connect.start()
            upstream.await_read()

    def _writers(self, step, rounds=1):
        """Two sessions, which update each of the step's rows once a round for as long as the block lasts."""
        ids, stack = self._rows[step], ExitStack()
        updates = [self._update(id) for _ in range(rounds) for id in self._random.sample(ids, len(ids))]
        for half in (updates[::2], updates[1::2]):
            stack.enter_context(self._upstream.writing(half, pause=0.008))
        return stack

    def _update(self, *ids, more=""):
        """It changes the cost, so that each lost or misplaced update is a difference."""
        state, team = self._random.choice(_STATES), self._random.choice(("'desk'", "'field'", "NULL"))
        cost = self._random.randrange(1, 10**6) / 100
        changes = f"{self._state} = '{state}', team = {team}, cost = {cost}{more}"
        return f"UPDATE ticket SET {changes} WHERE id IN ({_listed(ids)})"


def _listed(ids):
    return ", ".join(map(str, ids))


def trial(folder, upstream, *, seed, sources=None, say=lambda line: None):
    """The seed gives the statements and the order of the steps. `sources` is a folder with another `scorestream`."""
    config = folder / "scorestream.yaml"
    env = {"CONFIG": config, "STORE": f"sqlite:///{folder}/store.db", "HTTP": "127.0.0.1:0"}
    env |= {"BROKERS": upstream.settings.brokers, "NAME": upstream.settings.name}
    env = {f"SCORESTREAM_{name}": str(value) for name, value in env.items()}
    env |= {"PYTHONPATH": str(sources)} if sources else {}

    def command(*arguments):
        line = [sys.executable, "-m", "scorestream", *arguments]
        done = subprocess.run(line, env=os.environ | env, capture_output=True, text=True, timeout=300)
        if done.returncode:
            raise ChildProcessError(done.stderr)
        return done.stdout

    config.write_text(_DEFINITIONS % {"prefix": upstream.topic(""), "renamed": "renamed: {status: state}"})
    try:
        command("check")
    except ChildProcessError as error:
        if not sources or "unknown key 'renamed'" not in str(error):
            raise
        config.write_text(_DEFINITIONS % {"prefix": upstream.topic(""), "renamed": ""})

    steps = Steps(upstream, seed)
    with (folder / "worker.log").open("wb") as log, process("run", env=env, log=log) as worker:
        for step in steps.in_order():
            say(step.__doc__)
            step()
            upstream.await_read()
        upstream.connect.stop()
        assert worker.poll() is None, "the worker has ended by itself"
        worker.terminate()
        worker.wait(120)
    command("run", "--until-caught-up")
    return _compare(upstream, steps, command)


def _compare(upstream, steps, command):
    expected = {
        ("cost", "id"): upstream.sql("SELECT step, id, sum(cost) FROM ticket GROUP BY 1, 2"),
        ("carts", "id"): upstream.sql("SELECT step, id, count(*) FROM cart GROUP BY 1, 2"),
        ("points",): steps.last_points,  # a dropped column keeps its last value
    }
    for field, column in {"state": "status", "team": "team", "channel": "channel"}.items():
        expected["tickets", field] = upstream.sql(f"SELECT step, {column}, count(*) FROM ticket GROUP BY 1, 2")
    compared, differences = Counter(), {}
    for (indicator, *by), rows in expected.items():
        ours, theirs = scores(command, indicator, "step", *by), groups(rows)
        for cell in ours | theirs:
            compared[cell[0]] += 1
            lines = differences.setdefault(cell[0], [])
            if ours.get(cell) != theirs.get(cell):
                lines.append(f"{indicator} {by} {cell} is {ours.get(cell)}, and the database has {theirs.get(cell)}")
    if letters := json.loads(command("dead-letters", "list", "--format", "json")):
        differences["rejected"] = list(map(str, letters))
    events = upstream.events("ticket")
    distinct = {
        json.dumps([event["op"], event["before"], event["after"], event["source"]["ts_us"]]) for event in events
    }
    return Outcome(len(events), len(events) - len(distinct), compared, differences)
