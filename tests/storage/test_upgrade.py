"""A store that the first release made. Both releases are used only through their commands and the API."""

import json
import os
import re
import signal
import subprocess
import sys
from datetime import date, datetime, timedelta

import httpx
import pytest
from confluent_kafka import TopicPartition

from scorestream.connectors.kafka.admin import Admin
from scorestream.storage import archive
from scorestream.storage.archive_frames import unpack
from scorestream.storage.database import Store
from tests.support.forked import Forked
from tests.support.kafka import read_all, unique
from tests.support.release import Release
from tests.support.waiting import wait_for

DEFINITIONS = """
tables:
  ticket: {key: id, envelope: debezium, topics: [TOPIC], fields: {size: integer}}
  order: {key: id, updated_at: at, fields: {amount: integer}}
  asset: {key: id}
sources:
  open: {table: ticket, where: "state = 'open'"}
  unpaid: {table: order, where: "state = 'unpaid'"}
  assets: {table: asset}
indicators:
  open: {source: open, aggregate: count}
  size: {source: open, aggregate: sum, value: size}
  unpaid: {source: unpaid, aggregate: count}
  owed: {source: unpaid, aggregate: sum, value: amount}
  assets: {source: assets, aggregate: count}
  budget: {manual: true, frequency: daily}
controls:
  templates:
    few: {table: order, where: "state = 'unpaid'", target: 1, at_target: fail}
  items:
    debts: {templates: [few]}
"""
# Recent days, since every period from the first on is reported.
FIRST, SECOND, DAY = (str(date.today() - timedelta(days)) for days in (5, 4, 3))
NOON = int(datetime.fromisoformat(f"{FIRST}T12:00Z").timestamp()) * 1000
FILES = {
    "orders.csv": f"id,at,state,amount\n1,{FIRST},unpaid,10\n2,{FIRST},unpaid,20\n3,{FIRST},unpaid,40\n"
    f"2,{SECOND},paid,n/a\n,{SECOND},paid,1\n",
    "late.csv": f"id,at,state,amount\n4,{SECOND},unpaid,80\n",
    "assets.csv": "id\na\nb\n",
}

LISTINGS = [
    ("tokens", "list"),
    ("audit",),
    ("producers",),
    ("scores", "budget", "--from", DAY, "--to", DAY),
    *(("controls", part) for part in ("list", "runs", "results", "issues")),
    ("dead-letters", "list"),
]

PRODUCE = """
import json, os, sys
from scorestream import Producer
with Producer({"bootstrap.servers": os.environ["SCORESTREAM_BROKERS"]}, producer_id="connector") as producer:
    for value in json.loads(sys.argv[2]):
        producer.produce(sys.argv[1], json.dumps(value))
"""

DIE_HALF_WAY = """
import itertools, os, signal, sqlalchemy
from scorestream.cli.main import main
changes = itertools.count(1)
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith("ALTER TABLE") and next(changes) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
main(["status"])
"""


def change(position, op, seconds, key, state, size=1):
    source = {"connector": "mysql", "file": "binlog.000001", "pos": position, "row": 0, "ts_ms": NOON + seconds * 1000}
    return {"op": op, "before": None, "after": {"id": key, "state": state, "size": size}, "source": source}


CHANGES = [
    # These three expire before the upgrade, and the last of them is left only as a dead letter.
    change(100, "c", 0, "stays", "open"),
    change(200, "c", 0, "expired", "open"),
    change(300, "u", 1, "expired", "closed", size="n/a"),
    # The closing statement began first, and waited for a lock.
    change(400, "c", 0, "locked", "open"),
    change(500, "u", 20, "locked", "open", size=2),
    change(600, "u", 10, "locked", "closed"),
    change(700, "c", 0, "unreadable", "open"),
    change(800, "u", 1, "unreadable", "open", size="n/a"),
]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


class Site:
    def __init__(self, folder, cli, url=None, topic="tickets"):
        self.folder, self._cli = folder, cli
        for name, text in (FILES | {"scorestream.yaml": DEFINITIONS.replace("TOPIC", topic)}).items():
            (folder / name).write_text(text)
        self.env = {
            "SCORESTREAM_CONFIG": str(folder / "scorestream.yaml"),
            "SCORESTREAM_STORE": url or f"sqlite:///{folder}/scorestream.db",
            "SCORESTREAM_HTTP": "127.0.0.1:0",
        }

    def collecting(self, table, *names):
        return "collect", "--table", table, *(self.folder / name for name in names)

    def do(self, *command):
        result = self._cli(*command, env=self.env)
        assert result.code == 0, result.stderr
        return result

    def rows(self, *command):
        return _rows(self.do(*command, "--format", "json"))

    def score(self, indicator):
        (row,) = self.rows("scores", indicator, "--from", DAY, "--to", DAY)
        return row["value"], row["status"]

    def letters(self, table, indicator):
        """How many the table has, and how many of those do not count."""
        note = re.search(r"(\d+) changes? \w+ rejected", self.do("scores", indicator, "--format", "csv").stderr)
        return len(self.rows("dead-letters", "list", "--table", table)), int(note[1]) if note else 0

    def noted(self):
        """The tables with versions that the first release read."""
        return set(
            re.findall(r"(ticket|order|asset).*some versions are as an earlier release", self.do("status").stdout)
        )

    def start(self, *command):
        return Forked(*command, env=self.env, log=self.folder / f"{command[0]}.log")


def _rows(result):
    assert result.code == 0, result.stderr
    return json.loads(result.stdout)


def _holds(rows, earlier):
    """A later release may list more, of a row or of rows."""
    return bool(earlier) and all(any(old.items() <= row.items() for row in rows) for old in earlier)


@pytest.mark.parametrize("database", [pytest.param("sqlite", marks=pytest.mark.slow), "postgresql"])
def test_a_store_stays_whole_and_is_rebuilt_by_the_first_run(database, release, kafka_settings, request, tmp_path, cli):
    topic, url = unique(), request.getfixturevalue("postgres_url") if database == "postgresql" else None
    site = Site(tmp_path, cli, url, topic)
    site.env |= {"SCORESTREAM_BROKERS": kafka_settings.brokers, "SCORESTREAM_NAME": kafka_settings.name}
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic, 1)
        admin.ensure_own_topics()
        release.python(PRODUCE, topic, json.dumps(CHANGES), env=site.env)
        listings = [(*listing, "--format", "json") for listing in LISTINGS]
        results = release.commands(
            ("tokens", "create", "ann", "--role", "admin"),
            site.collecting("order", "orders.csv"),
            site.collecting("order", "late.csv"),
            site.collecting("asset", "assets.csv"),
            ("run", "--until-caught-up"),
            ("clean", "--forget", "order", "3"),
            ("enter", "budget", "--period", DAY, "--value", "7"),
            ("controls", "run"),
            ("scores", "open", "--from", DAY, "--to", DAY, "--format", "json"),
            *listings,
            env=site.env,
        )
        for answer in admin.client.delete_records([TopicPartition(topic, 0, 3)]).values():
            answer.result()
    assert [result.stderr for result in results if result.code] == []
    token, (old_score, *before) = results[0].stdout.strip(), map(_rows, results[-len(listings) - 1 :])
    assert [(row["value"], row["status"]) for row in old_score] == [(4, "final")]

    killed = subprocess.run([sys.executable, "-c", DIE_HALF_WAY], env=os.environ | site.env)
    assert killed.returncode == -signal.SIGKILL
    assert [_rows(result) for result in release.commands(*listings, env=site.env)] == before

    # It is migrated, and not yet rebuilt.
    for listing, earlier in zip(LISTINGS, before, strict=True):
        assert _holds(site.rows(*listing), earlier), listing
    assert [site.score(name) for name in ("open", "owed")] == [(4, "estimated"), (110, "estimated")]
    assert "'scorestream run' or 'scorestream recollect' rebuilds it" in site.do("status").stdout
    assert site.letters("ticket", "open") == (2, 2)
    assert len(site.rows("records", "open", "--period", DAY)) == 4
    with site.start("serve") as server:
        address = wait_for(lambda: re.search(r"http://[\d.:]+", server.said))[0]
        with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {token}"}, timeout=60) as client:
            for path in ("/", "/indicators/open", "/operations", "/api/scorecards", "/metrics"):
                assert client.get(path).status_code == 200, path
            assert "as an earlier release read it" in client.get("/api/indicators/open/scores").text
    for refusal in release.commands(("status",), ("run", "--until-caught-up"), env=site.env):
        assert refusal.code == 1 and "from a newer release of Scorestream" in refusal.stderr

    if database == "sqlite":  # `collect` rebuilds the tables of files, and leaves the replay to `run`
        (tmp_path / "dump.jsonl").write_text(json.dumps(change(50, "c", 0, "filed", "closed")))
        site.do(*site.collecting("ticket", "dump.jsonl"))
        assert [site.score(name) for name in ("open", "unpaid")] == [(4, "estimated"), (2, "final")]

    with site.start("run", "--until-caught-up") as worker:
        assert worker.wait() == 0, worker.said
    assert [site.score(name) for name in ("open", "unpaid", "owed")] == [(2, "final"), (2, "final"), (90, "final")]
    assert site.score("size") == (2, "estimated")
    assert (site.letters("order", "unpaid"), site.letters("ticket", "open")) == ((2, 1), (2, 0))
    assert site.noted() == {"ticket", "order", "asset"}
    for listing, earlier in zip(LISTINGS[:-1], before, strict=False):
        assert _holds(site.rows(*listing), earlier), listing
    restated = site.rows("audit", "open", "--period", DAY)[0]
    assert (restated["cause"], restated["before"], restated["after"]) == ("upgrade", 4, 2)
    site.do(*site.collecting("order", "orders.csv"))
    assert site.score("owed") == (90, "final"), "the erased order stays barred"

    def published_letters():
        last = {one.key(): one.value() for one in read_all(kafka_settings, kafka_settings.topic("dead-letters"))}
        return b"".join(filter(None, last.values()))

    if database == "sqlite":  # the first release sent this letter
        assert b'"amount":"n/a"' in published_letters()
        site.do("clean", "--forget", "order", "2")
        with site.start("run", "--until-caught-up") as worker:
            assert worker.wait() == 0, worker.said
        assert b'"amount":"n/a"' not in published_letters()


def test_a_store_of_files_needs_no_broker_and_a_file_collected_again_is_read_anew(release, tmp_path, cli):
    site = Site(tmp_path, cli)
    made = release.commands(
        site.collecting("order", "orders.csv", "late.csv"),
        site.collecting("asset", "assets.csv"),
        ("recollect", "--no-wait"),  # and it never finished
        ("scores", "assets", "--from", DAY, "--to", DAY, "--format", "json"),
        env=site.env,
    )
    assert [(row["value"], row["status"]) for row in _rows(made[-1])] == [(0, "final")]
    site.do("recollect")
    assert site.score("assets") == (2, "estimated"), "its rows are known to be undated"
    assert site.score("unpaid") == (3, "final") and site.noted() == {"order", "asset"}

    site.do(*site.collecting("order", "orders.csv"))
    assert site.noted() == {"order", "asset"}
    site.do(*site.collecting("order", "late.csv"))
    assert site.score("unpaid") == (3, "final") and site.noted() == {"asset"}
    assert site.letters("order", "unpaid") == (2, 1)

    # The assets are still as the release kept them.
    assert [load["file"].rpartition("/")[2] for load in site.rows("loads")] == ["orders.csv", "late.csv", "assets.csv"]
    site.do("loads", "undo", 3)
    assert site.score("assets") == (0, "live")
    site.do("loads", "redo", 3)
    assert site.score("assets") == (2, "estimated")


def test_what_a_release_kept_survives_a_typo(release, tmp_path, cli):
    site = Site(tmp_path, cli)
    release.commands(site.collecting("order", "orders.csv", "late.csv"), env=site.env)
    config = tmp_path / "scorestream.yaml"
    right = config.read_text()
    for text, owed in ((right.replace("amount", "amuont"), (None, "withheld")), (right, (130, "final"))):
        config.write_text(text)
        site.do("recollect")
        assert site.score("owed") == owed


def test_keys_that_had_space_around_them_are_the_same_records(release, tmp_path, cli):
    site = Site(tmp_path, cli)

    def collecting(name, at, *orders):
        rows = ({"id": key, "at": at, "state": state, "amount": amount} for key, state, amount in orders)
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return site.collecting("order", name)

    first = [("paid  ", "unpaid", 1), ("erased ", "unpaid", 2), ("owed", "unpaid ", 4), (" erased later", "unpaid", 8)]
    commands = collecting("first.jsonl", FIRST, *first), ("clean", "--forget", "order", "erased ")
    assert [result.stderr for result in release.commands(*commands, env=site.env) if result.code] == []
    site.do(*collecting("second.jsonl", SECOND, ("paid  ", "paid", 1), ("erased ", "unpaid", 2)))
    assert site.score("owed") == (12, "final")
    site.do("clean", "--forget", "order", "erased later")
    site.do("recollect")
    assert site.score("owed") == (4, "final")
    with Store(site.env["SCORESTREAM_STORE"]) as store, store.read() as connection:
        forms = {form.id: form.kind for form in archive.forms_of(connection, "order")}
        blocks = archive.blocks_of(connection, forms)
        held = [unpack(forms[block.form], archive.data_of(connection, block)).rows() for block in blocks]
    assert "paid" in str(held)
    assert "erased" not in str(held)
