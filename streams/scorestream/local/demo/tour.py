"""Runs the demo: the product's own commands, one after another, on a generated year of changes."""

import os
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from scorestream.clock import DAY, SECOND, Clock, to_datetime
from scorestream.errors import ScorestreamError
from scorestream.local.broker import BrokerUnavailable, LocalBroker
from scorestream.local.demo import workload
from scorestream.producer.wrapper import Producer
from scorestream.settings import PREFIX

EXTRAS = workload.DEFINITIONS.with_name("extras.yaml")
_PAUSE = 0.25  # seconds between live changes

_EMAILS = 60_000  # one every two minutes, so that about two thirds are due


def tour(changes: int, clock: Clock, http: str | None = None) -> None:
    """With `http`, it ends by serving the pages there under live traffic, until it is interrupted."""
    today = clock() // DAY * DAY
    with ExitStack() as stack:
        # As Ctrl-C does, SIGTERM must unwind the stack, or the worker and the folder would be left behind.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scorestream-demo-")))
        topic = _write_files(folder, changes, today)
        shell = _Shell(folder)
        shell.run("clean")  # before a worker begins the hourly run, and leaves it half done
        _say("Starting Apache Kafka on loopback")
        try:
            shell.variables[f"{PREFIX}BROKERS"] = stack.enter_context(LocalBroker()).address
        except BrokerUnavailable as error:
            _say(f"There is no way to run Kafka here, so the same changes are scored from their file: {error}")
            shell.run("collect", "changes.jsonl")
        else:
            shell.run("produce", "changes.jsonl")
            shell.run("run", "--until-caught-up")
        brokers = shell.variables.get(f"{PREFIX}BROKERS")

        yesterday = str(to_datetime(today - DAY).date())
        shell.run("scores", "open", "--to", yesterday)
        shell.run("scores", "open_average_age_days", "--by", "priority", "--from", yesterday, "--to", yesterday)
        shell.run("why", "open", "--period", yesterday, "--by", "group", "--top", "3", "--field", "number")
        shell.run("targets")
        shell.run("controls", "run")
        shell.run("controls", "list")
        shell.run("status")
        if http and brokers:
            _say(f"Open http://{http} to watch today's scores move; Ctrl-C ends the demo")
            with suppress(KeyboardInterrupt), shell.start("run", "--http", http) as worker:
                _send_live(brokers, topic, todays_changes(changes, today, clock()), worker)
        elif http:
            _say(f"Open http://{http} for the pages, which stand still without Kafka; Ctrl-C ends the demo")
            with suppress(KeyboardInterrupt):
                shell.run("serve", "--http", http)


class _Shell:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The user's own settings may name a real store or cluster, which the demo must not touch.
        self.variables = {name: value for name, value in os.environ.items() if not name.upper().startswith(PREFIX)}
        self.variables[f"{PREFIX}LOG_FORMAT"] = "plain"

    @contextmanager
    def start(self, *words: str) -> Iterator["subprocess.Popen[bytes]"]:
        """The command has ended once the block has."""
        print(f"\n$ scorestream {shlex.join(words)}", flush=True)
        command = subprocess.Popen([sys.executable, "-m", "scorestream", *words], cwd=self._folder, env=self.variables)
        try:
            yield command
        finally:
            command.terminate()
            command.wait()

    def run(self, *words: str) -> None:
        with self.start(*words) as command:
            if command.wait():
                raise ScorestreamError(f"the demo stopped, because '{words[0]}' failed")


def _write_files(folder: Path, changes: int, today: int) -> str:
    """The definitions and the changes up to last midnight. Gives the topic's name."""
    definitions, extras = (yaml.safe_load(path.read_bytes()) for path in (workload.DEFINITIONS, EXTRAS))
    for name, looks in extras.pop("indicators").items():
        definitions["indicators"][name] |= looks
    definitions |= extras | {"cleaner": cleaner_section(folder, today)}
    (folder / "scorestream.yaml").write_text(yaml.safe_dump(definitions, sort_keys=False))
    with (folder / "changes.jsonl").open("w", encoding="utf-8") as file:
        for messages in workload.incidents(changes, today + DAY):
            file.writelines(f"{value}\n" for value in messages.filter(pl.col("time") < today)["value"])
    return str(definitions["tables"]["incident"]["topics"][0])


def todays_changes(changes: int, today: int, now: int) -> Iterator[tuple[str, str]]:
    """Keys and values: the rest of the generated year, and then the incidents that other seeds open today.

    The day's times are scaled to end at `now`, since every page would warn of changes that are dated in the future.
    """
    day, elapsed = to_datetime(today), min(1, (now - today) / DAY)
    opened_today = pl.col("value").str.contains(f'"opened_at":"{day.date()}', literal=True)

    def scaled(time: re.Match[str]) -> str:
        return f"{day + (datetime.fromisoformat(f'{time[0]}Z') - day) * elapsed:%Y-%m-%d %H:%M:%S}"

    for seed in count():
        for messages in workload.incidents(changes, today + DAY, seed=seed):
            chosen = messages.filter(opened_today if seed else pl.col("time") >= today)
            for key, value in chosen["key", "value"].iter_rows():
                yield key, re.sub(rf"{day.date()} \d\d:\d\d:\d\d", scaled, value)


def _send_live(brokers: str, topic: str, changes: Iterator[tuple[str, str]], worker: "subprocess.Popen[bytes]") -> None:
    with Producer({"bootstrap.servers": brokers}, producer_table="incident", producer_id="demo") as producer:
        for key, value in changes:
            producer.produce(topic, value, key)
            producer.poll(0)
            with suppress(subprocess.TimeoutExpired):
                if worker.wait(_PAUSE):
                    raise ScorestreamError("the demo stopped, because 'run' failed")
                return


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def cleaner_section(folder: Path, now: int) -> dict[str, Any]:
    """Makes a service desk's mail database in the folder, and gives the `cleaner` section that thins it out.

    A worker with that section begins its first run as it starts.
    """
    database, url = folder.resolve() / "mail.db", folder.resolve() / "mail.url"
    database.unlink(missing_ok=True)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TABLE emails (id integer PRIMARY KEY, sent_at timestamp, state text)")
        connection.execute("CREATE TABLE attachments (id integer PRIMARY KEY, email integer REFERENCES emails)")
        connection.execute("CREATE INDEX attached ON attachments (email)")
        emails = ((n, now // SECOND - 120 * (_EMAILS - n), "sent" if n % 50 else "held") for n in range(_EMAILS))
        connection.executemany("INSERT INTO emails VALUES (?, datetime(?, 'unixepoch'), ?)", emails)
        connection.execute("INSERT INTO attachments (email) SELECT id FROM emails WHERE id % 7 = 0")
    url.write_text(f"sqlite:///{database}")
    old_mail = {"table": "emails", "match": "sent_at", "age": "30 days", "where": "state = 'sent'", "cascade": True}
    return {
        "databases": {"mail": {"url_file": str(url)}},
        "rules": {"old_mail": {"database": "mail", **old_mail}, "job_logs": {"table": "job_logs", "age": "90 days"}},
    }
