"""The pipeline in a user's own Faust app, under the `faust` command."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import faust
import pytest
import sqlalchemy as sa
from faust.exceptions import ValueDecodeError

import scorestream
from scorestream.connectors.kafka.topics import declared_topics
from scorestream.errors import UsageError
from scorestream.features.alerts.delivery import publish
from scorestream.features.alerts.tables import StoredAlert
from scorestream.runtime import models
from tests.support.kafka import send, unique
from tests.support.waiting import wait_for

EXAMPLE = re.search(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs/guides/faust.md").read_text())[1]
ALERT = {"id": 1, "at": 0, "start": 0, "rule": "many", "kind": "above", "value": 2.0, "limit": 1.0, "elements": {}}
ALERT |= {"indicator": "ticket_open", "period": "1970-01-01", "title": "Many", "text": "There are many."}
MORE = """
@app.agent(pipeline.scores)
async def withdrawn(reports):
    async for report in reports.filter(lambda report: report.status == "withdrawn"):
        print(f"withdrawn {report.indicator} {report.start.year}")

@app.agent(pipeline.dead_letters)
async def letters(stream):
    async for letter in stream:
        if letter.cause == "withdrawn":
            print(f"withdrawn {letter.table} {letter.offset + 1}")
        else:
            print(f"letter {letter.table} {letter.partition + 1} {letter.key} {letter.value}")

@app.agent(pipeline.alerts)
async def alerts(stream):
    async for alert in stream:
        print(f"alert {alert.rule} {alert.kind} {alert.value > alert.limit} {alert.at.tzname()}")
"""
LAST_WORDS = """
@app.on_before_shutdown.connect
async def last_words(*_, **__):
    print(f"stopping in order: {not app.crashed}")
"""


@contextmanager
def desk(site, *words, broker=None, more="", options=""):
    """`faust -A desk ...` on the manual's example. Scorestream is told of no broker but the app's."""
    example = EXAMPLE.replace('"kafka://127.0.0.1:9092"', f'"kafka://{broker or site.settings.brokers}"{options}')
    (site.folder / "desk.py").write_text(f"import ssl\n{example}{more}".replace('"desk"', repr(site.settings.name)))
    log, env = site.folder / "faust.log", os.environ | {"SCORESTREAM_NAME": site.settings.name}
    command = [sys.executable, "-m", "faust", "-A", "desk", *words]
    with log.open("w") as out, subprocess.Popen(command, cwd=site.folder, env=env, stdout=out, stderr=out) as host:

        def says(text):
            ended = host.poll() is not None
            assert text in log.read_text() or not ended, log.read_text()
            return text in log.read_text()

        host.says, host.log = lambda text: wait_for(lambda: says(text), f"{text!r} in {log}"), log
        try:
            yield host
        finally:
            host.kill()


def test_the_example_follows_our_topics_and_stops_on_sigterm(site):
    site.send()
    send(site.settings, site.topic, [b"\xff{"], key="k", partition=2)
    with desk(site, "worker", "--without-web", more=MORE) as host:
        host.says("] ticket_open")
        host.says("letter ticket 3 b'k' b'\\xff{'")
        publish(site.settings, [StoredAlert(**dict.fromkeys(StoredAlert._fields) | ALERT)])
        host.says("alert many above True UTC")
        send(site.settings, site.settings.topic("scores"), [None], key='["gone",[],null,"2020-01-01T00:00:00Z",0]')
        host.says("withdrawn gone 2020")
        send(site.settings, site.settings.topic("dead-letters"), [None], key="ticket/a/b/6/0")
        host.says("withdrawn ticket 7")
        site.settle()
        host.send_signal(signal.SIGTERM)
        assert host.wait(60) == 0
    assert "Traceback" not in host.log.read_text()


def test_the_apps_login_is_used_and_a_fatal_error_stops_the_host(site_of, secured):
    site = site_of(secured.root.model_copy(update={"name": unique()}))
    site.send()
    ours = f"{site.settings.name}*"
    user = secured.user([("topic", site.topic, ["read"]), ("topic", ours, ["all"]), ("group", ours, ["all"])])
    tls = f"ssl.create_default_context(cafile={str(secured.ca_file)!r})"
    login = f"username={user.name!r}, password={user.password!r}, mechanism='SCRAM-SHA-512', ssl_context={tls}"
    options = f", broker_credentials=faust.SASLCredentials({login})"
    with desk(site, "worker", "--without-web", broker=secured.address, more=LAST_WORDS, options=options) as host:
        host.says("] ticket_open")
        with site.store.write() as connection:
            connection.execute(sa.text("UPDATE scorestream_version SET version_num = '9999'"))
        site.send()
        assert host.wait(60) == 1
    assert "format 9999, from a newer release" in host.log.read_text()
    assert "stopping in order: True" in host.log.read_text()
    assert user.password not in host.log.read_text()


def test_the_agents_are_listed_without_opening_the_store(site, closed_address):
    with desk(site, "agents", broker=closed_address) as host:
        assert host.wait(60) == 0
    listed = set(re.findall(rf"@{site.settings.name}\.([\w-]+)", host.log.read_text()))
    assert listed >= {"intake", "watch", "scoring", "upkeep", "collector", "publisher", "alerts", "cleaner"}
    assert not list(site.folder.glob("*.db"))


def test_installing_starts_nothing_and_follows_the_settings(tmp_path):
    (config := tmp_path / "scorestream.yaml").write_text("tables: {ticket: {key: id, topics: [tickets]}}")
    app, before = faust.App("desk"), (set(threading.enumerate()), signal.getsignal(signal.SIGTERM))
    pipeline = scorestream.install(app, config, roles="scoring", name="it")
    assert set(threading.enumerate()) <= before[0] and signal.getsignal(signal.SIGTERM) == before[1]
    assert set(app.agents) == {"it.scoring", "it.health", "it.ownership", "it.sweeper"}
    assert pipeline.scores.topics == ("it.scores",)
    with pytest.raises(UsageError, match="already has a pipeline named 'it'"):
        scorestream.install(app, config, name="it")
    with pytest.raises(UsageError, match="no setting 'stor'"):
        scorestream.install(app, config, stor="sqlite://")


@pytest.mark.parametrize(("role", "record"), [("scores", models.Report), ("alerts", models.Alert)])
def test_a_record_has_the_fields_of_its_topic_and_names_a_message_that_does_not_fit(role, record):
    assert set(record._options.fields) == set(declared_topics()[role].value["properties"])
    for value in (b"\xff", b"[]", b"{}", None):
        with pytest.raises(ValueDecodeError, match=f"{role} offset 7"):
            models.Schema(record).loads_value(None, SimpleNamespace(topic=role, offset=7, key=b"k", value=value))
