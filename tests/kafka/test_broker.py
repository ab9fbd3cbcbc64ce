import signal
import subprocess
import sys

import psutil
import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from scorestream.connectors.kafka.admin import Admin, KafkaAway
from scorestream.errors import ScorestreamError
from scorestream.local.broker import BrokerUnavailable, LocalBroker
from scorestream.local.broker_jars import find_jars, find_java
from scorestream.settings import Settings
from tests.support.kafka import need_local_broker, read_all, send
from tests.support.servers import Unavailable, skip_or_fail
from tests.support.waiting import wait_for


@pytest.fixture
def can_run():
    try:
        need_local_broker()
    except Unavailable as error:
        skip_or_fail(str(error))


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """Leaves nothing on the PATH or in the cache, and puts shell scripts there on request."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("JAVA_HOME", raising=False)

    def add(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return add


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_a_broker_dies_with_its_command_and_starts_again_with_its_data(can_run, tmp_path):
    data = tmp_path / "dätä, with spaces"
    arguments = [sys.executable, "-m", "scorestream", "broker", "--port", "0", "--data", data]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as command:
        try:
            settings = Settings(brokers=command.stdout.readline().strip(), broker_timeout=60)
            [jvm] = psutil.Process(command.pid).children()
            assert {link.laddr.ip for link in jvm.net_connections() if link.status == "LISTEN"} == {"127.0.0.1"}
            with Admin(settings) as admin:
                admin.client.create_topics([NewTopic("old", 1)])["old"].result()
                [config] = admin.client.describe_configs([ConfigResource("topic", "old")]).values()
                assert config.result()["retention.ms"].value == "-1"
            send(settings, "old", [b"from 2001"], timestamp=1_000_000_000_000)
            with pytest.raises(ScorestreamError, match="another broker is using"):
                LocalBroker(data=data).start()
        finally:
            command.send_signal(signal.SIGKILL)
    wait_for(lambda: has_ended(jvm), "the JVM to end")

    with Admin(settings.model_copy(update={"broker_timeout": 0.2})) as admin, pytest.raises(KafkaAway):
        admin.describe(["old"])
    with Admin(settings) as admin, LocalBroker(int(settings.brokers.split(":")[1]), data) as broker:
        jvm = psutil.Process(broker.pid)
        assert admin.end_offsets([("old", 0)]) == {("old", 0): 1}
        [message] = read_all(settings, "old")
    assert (message.value(), message.timestamp()[1]) == (b"from 2001", 1_000_000_000_000)
    assert has_ended(jvm)


def test_a_wrong_property_is_reported_and_nothing_is_left(can_run):
    broker = LocalBroker(properties={"num.partitions": "many"})
    with pytest.raises(ScorestreamError, match=r"many.*num\.partitions"), broker:
        pass
    assert not broker.data.exists()


def test_a_busy_port_is_named(can_run, cli, closed_address):
    code, stdout, stderr = cli("broker", "--port", closed_address.split(":")[1])

    assert (code, stdout) == (1, "")
    assert stderr == f"scorestream: cannot listen on {closed_address}: Address already in use; choose another --port\n"


def test_without_java_the_message_says_what_to_install(tools):
    with pytest.raises(BrokerUnavailable, match="needs Java 17 or later, and there is no 'java' on the PATH"):
        find_java()


@pytest.mark.parametrize("version", ["11.0.22", "1.8.0_402"])
def test_an_old_java_is_named(tools, version):
    tools("java", f"""echo 'openjdk version "{version}"' >&2""")
    with pytest.raises(BrokerUnavailable, match=f"is {version}"):
        find_java()


def test_without_maven_the_message_says_so(tools):
    with pytest.raises(BrokerUnavailable, match="'mvn' is not on the PATH"):
        find_jars()


def test_a_failed_fetch_leaves_no_half_cache(tools, tmp_path):
    tools("mvn", "/bin/mkdir jars; echo '[ERROR] Could not transfer artifact'; exit 1")
    with pytest.raises(BrokerUnavailable, match="mvn could not fetch Kafka: Could not transfer artifact"):
        find_jars()
    assert list((tmp_path / "cache" / "scorestream").iterdir()) == []
