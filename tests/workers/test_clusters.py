"""Tables on several clusters. The two shared brokers are the clusters: a plain one, and one with SCRAM over TLS."""

import json
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest
from confluent_kafka import TopicPartition

from scorestream.clock import DAY, system_clock, to_datetime
from scorestream.connectors.kafka.admin import Admin, KafkaAway
from scorestream.model.definitions.load import load
from scorestream.runtime.metrics.names import Metric
from scorestream.runtime.metrics.pipeline import pipeline_samples
from scorestream.settings import Settings
from tests.support.kafka import read_all, send, unique
from tests.support.waiting import wait_for
from tests.support.workers import process, running

DEFINITIONS = """
tables:
  ticket: {topics: [%s], clusters: [%s], key: id, updated_at: at, deletes: by_time}
sources:
  open: {table: ticket, where: "state = 'open'"}
indicators:
  open: {source: open, aggregate: count}
"""
THEN = (system_clock() // DAY - 3) * DAY


@pytest.fixture
def site(tmp_path, cli, kafka_settings):
    topic, config = unique(), tmp_path / "scorestream.yaml"
    env = {"SCORESTREAM_CONFIG": str(config), "SCORESTREAM_NAME": kafka_settings.name}

    def change(settings, key, state, hour):
        at = THEN + hour * DAY // 24
        value = state and json.dumps({"id": key, "state": state, "at": to_datetime(at).isoformat()})
        send(settings, topic, [value], key=key, timestamp=at // 1000)

    def create(settings):
        with Admin(settings) as admin:
            admin.ensure_record_topic(topic, 1)
        return settings

    def score():
        result = cli("scores", "open", "--format", "json", env=env)
        day = str(to_datetime(THEN).date())
        return next(((r["value"], r["status"]) for r in json.loads(result.stdout or "[]") if r["period"] == day), None)

    def run(*words, code=0):
        result = cli(*words, env=env)
        assert result.code == code, result.stderr
        return result.stdout + result.stderr

    def read_from(clusters):
        config.write_text(DEFINITIONS % (topic, clusters))

    return SimpleNamespace(**{name: value for name, value in locals().items() if name not in ("tmp_path", "cli")})


def test_a_failover_loses_nothing(site, kafka_settings, secured):
    home, east = site.create(kafka_settings), site.create(secured.root)
    user = secured.user([("topic", site.topic, ["Read"])])
    site.env |= {key.replace("SCORESTREAM_", "SCORESTREAM_CLUSTER_EAST_"): text for key, text in user.env.items()}
    site.env["SCORESTREAM_BROKERS"] = home.brokers
    for key in "abc":
        site.change(home, key, "open", 1)
    site.read_from("default")
    site.run("run", "--until-caught-up", "--read-only")
    assert site.score() == (3, "final")

    # The second cluster has the same offsets again: an update, a repeat of what it replaced, and a tombstone.
    site.change(east, "a", "closed", 2)
    site.change(east, "a", "open", 1)
    site.change(east, "b", None, 3)
    send(east, site.topic, [b"{"])
    site.read_from("default, east")
    assert "is replayed from its topics: it has not read " in site.run("check", "--diff")
    said = site.run("run", "--until-caught-up")
    assert site.score() == (1, "final")
    [letter] = read_all(home, home.topic("dead-letters"))
    assert {("topic", site.topic.encode()), ("cluster", b"east"), ("offset", b"3")} <= {*letter.headers()}
    with Admin(home) as admin:
        ours = {name.partition(".")[2] for name in admin.client.list_topics(timeout=60).topics if home.name in name}
    assert ours == {"owner", "scores", "dead-letters", "producer-reports", "producer-statistics"}

    for key in "de":
        site.change(east, key, "open", 4)
    with Admin(east) as admin:
        [deleted] = admin.client.delete_records([TopicPartition(site.topic, 0, 5)]).values()
        deleted.result()
    lost = f"offsets 4 to 4 of topic '{site.topic}@east' partition 0 expired"
    assert lost in site.run("run", "--until-caught-up", "--read-only", code=1)
    site.run("resume", "ticket")
    assert "lag of table 'ticket': 0 on default, 1 on east" in site.run("status")
    said += site.run("recollect")
    assert "Replaying ticket" in said
    assert site.score() == (2, "final")  # the first changes on east are in the archive alone by now
    assert user.password not in said
    assert all(user.password.encode() not in path.read_bytes() for path in site.config.parent.iterdir())


@pytest.mark.parametrize("command", ["collect", "recollect"])
def test_nothing_is_final_while_a_topic_that_was_added_is_unread(site, kafka_settings, tmp_path, command):
    site.env["SCORESTREAM_BROKERS"], other = kafka_settings.brokers, unique()
    site.change(site.create(kafka_settings), "a", "open", 1)
    site.read_from("default")
    site.run("run", "--until-caught-up", "--read-only")
    site.config.write_text(DEFINITIONS % (f"{site.topic}, {other}", "default"))
    (file := tmp_path / "ticket.csv").write_text(f"id,state,at\nb,open,{to_datetime(THEN + 3 * DAY)}\n")
    with mock.patch("scorestream.runtime.operations.recollect.why_no_replay", return_value="Kafka is away"):
        said = site.run(command, *([str(file)] if command == "collect" else []))
    assert f"until 'scorestream run' has read {other}" in said
    assert site.score() == (1, "live")
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(other, 1)
    send(kafka_settings, other, [json.dumps({"id": "c", "state": "open", "at": to_datetime(THEN).isoformat()})])
    site.run("run", "--until-caught-up", "--read-only")
    assert site.score() == (2, "final")


def _outages_while_away(worker, step):
    if step not in worker.trouble:
        raise KafkaAway("away")
    return worker.outages()


def test_a_cluster_that_is_away_holds_up_finality_and_nothing_else(site, kafka_settings, closed_address):
    site.change(site.create(kafka_settings), "a", "open", 1)
    site.read_from("east, west")
    clusters = {"east_brokers": closed_address, "west_brokers": kafka_settings.brokers}
    settings = Settings(
        config=site.config, brokers=closed_address, read_only=True, broker_timeout=2, cluster_variables=clusters
    )
    with running(settings, load(site.config)) as worker:
        wait_for(lambda: site.score() == (1, "live"), interval=0.3)
        assert worker.retry("intake@east feed", partial(_outages_while_away, worker, "intake@east feed")) == []
        assert worker.retry("publisher", partial(_outages_while_away, worker, "publisher")) == ["away"]
        with worker.reader.snapshot() as snapshot:
            assert (Metric.TABLE_CLUSTER_LAG_MESSAGES, ("ticket", "west"), 0) in pipeline_samples(snapshot)
    status = site.run("status")
    assert "cluster 'east' does not answer, though reading goes on from west" in status
    assert closed_address not in status


@pytest.mark.slow
def test_two_workers_go_through_an_outage_of_one_cluster(site, kafka_settings, own_broker, secured, postgres_url):
    east, west = site.create(Settings(brokers=own_broker.address)), site.create(secured.root)
    site.read_from("east, west")
    site.env |= {"SCORESTREAM_STORE": postgres_url, "SCORESTREAM_BROKERS": kafka_settings.brokers}
    site.env |= {"SCORESTREAM_CLUSTER_EAST_BROKERS": east.brokers, "SCORESTREAM_CLUSTER_WEST_BROKERS": west.brokers}
    env = site.env | {"SCORESTREAM_BROKER_TIMEOUT": "2"}

    def table():
        return json.loads(site.run("status", "--format", "json"))["tables"][0]

    site.change(east, "a", "open", 1)
    with process("run", env=env) as first, process("run", env=env) as second:
        wait_for(lambda: site.score() == (1, "final"), interval=1)
        own_broker.kill()
        killed = system_clock()
        site.change(west, "b", "open", 2)
        wait_for(lambda: site.score()[0] == 2 and table()["state"] == "unreadable", interval=1)
        first.kill()
        site.change(west, "c", "open", 3)
        wait_for(lambda: site.score()[0] == 3, interval=1)
        assert table()["read_until"] < killed
        own_broker.start()
        site.change(east, "d", "open", 4)
        sent = system_clock()
        wait_for(lambda: table()["read_until"] > sent and site.score() == (4, "final"), interval=1)
        assert (table()["state"], table()["versions"], second.poll()) == ("ok", 4, None)


def test_two_names_for_one_cluster_are_refused(site, kafka_settings, closed_address, tmp_path):
    site.env |= {"SCORESTREAM_BROKERS": closed_address, "SCORESTREAM_CLUSTER_EAST_BROKERS": kafka_settings.brokers}
    site.read_from("east, west")
    (tmp_path / "ticket.csv").write_text("id,state,at\na,open,2020-01-01\n")
    assert f"to {site.topic}@east" in site.run("produce", str(tmp_path / "ticket.csv"))
    site.env["SCORESTREAM_READ_ONLY"] = "true"
    checked = site.run("check", "--connect", code=1)
    assert f"cluster east: topic {site.topic}: ok" in checked
    assert "set SCORESTREAM_CLUSTER_WEST_BROKERS" in checked
    site.env["SCORESTREAM_CLUSTER_WEST_BROKERS"] = kafka_settings.brokers
    for words in (("check", "--connect"), ("run", "--until-caught-up")):
        assert "the clusters 'east' and 'west' are the same one" in site.run(*words, code=2)
