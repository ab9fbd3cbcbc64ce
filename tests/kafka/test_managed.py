"""The settings of named clusters, and what managed services ask for."""

import base64
import json
import socket
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource

from scorestream.connectors.kafka.access import try_access
from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.clusters import named_clusters, settings_on
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.connectors.kafka.errors import LoginFailed, SettingRefused
from scorestream.connectors.kafka.topics import declared_topics, own_topics
from scorestream.errors import UsageError
from scorestream.settings import Settings


def test_a_named_cluster_has_its_own_settings_and_none_of_the_default_login(monkeypatch, tmp_path):
    (tmp_path / "eu.properties").write_text("bootstrap.servers=c:3\n")
    variables = {
        "KAFKA_SASL_PASSWORD": "home secret",
        "MSK_REGION": "eu-west-1",
        "BROKERS": "home:1",
        "CLUSTER_EU_CLIENT_PROPERTIES": str(tmp_path / "eu.properties"),
        "CLUSTER_EU_KAFKA_BROKERS": "b:2",
        "CLUSTER_EU_KAFKA_KAFKA_SASL_PASSWORD": "other secret",
        "CLUSTER_EU_KAFKA_NAME": "snc.acme.scores",
        "CLUSTER_EU_KAFKA_GROUP_REPLAY": "snc.acme.again",
        "CLUSTER_SERVICE_HOST": "as Kubernetes sets it for a Service of that name",
    }
    for name, text in variables.items():
        monkeypatch.setenv(f"SCORESTREAM_{name}", text)
    home = Settings()
    assert named_clusters(home) == ["eu", "eu_kafka"]
    eu, other = (settings_on(home, name) for name in named_clusters(home))
    assert client_config(eu) == client_config(Settings(brokers="c:3", kafka={}, msk_region=None))
    assert (client_config(other)["sasl.password"], other.brokers) == ("other secret", "b:2")
    assert (other.group("intake"), other.group("replay")) == ("snc.acme.scores.intake", "snc.acme.again")
    assert " secret" not in repr([home, eu, other])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"eats_brokers": "a:1"}, "set SCORESTREAM_CLUSTER_EAST_BROKERS"),
        ({"east_brokers": "me:hunter2@a:1"}, "SCORESTREAM_CLUSTER_EAST_BROKERS: give HOST:PORT"),
        ({"east_brokers": "a:1", "east_sasl_password": "hunter2"}, "EAST_SASL_PASSWORD is no setting of a cluster"),
    ],
)
def test_wrong_variables_of_a_cluster_are_named(variables, message):
    with pytest.raises(UsageError, match=message) as caught:
        settings_on(Settings(cluster_variables=variables), "east")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("entries", "code", "message"),
    [
        ("clusters: [a, b]", 1, "add 'deletes: by_time'"),
        ("clusters: [a, b], deletes: by_time", 0, "without 'updated_at'"),
        ("envelope: debezium, deletes: by_time", 1, "go by their time already"),
        ("clusters: [a, a]", 1, "names a cluster twice"),
        ("clusters: ['kafka:9092']", 1, "its address goes in"),
    ],
)
def test_a_tables_clusters_are_checked(cli, tmp_path, entries, code, message):
    (config := tmp_path / "scorestream.yaml").write_text(f"tables:\n  t: {{topics: t, key: id, {entries}}}\n")
    result = cli("check", "--config", config)
    assert (result.code, message in result.stderr) == (code, True), result.stderr


def test_a_named_cluster_needs_only_reading(cli, tmp_path):
    (config := tmp_path / "scorestream.yaml").write_text("tables: {t: {topics: t, key: id, clusters: east}}")
    env = {"SCORESTREAM_CLUSTER_EAST_BROKERS": "a:1", "SCORESTREAM_CLUSTER_EAST_NAME": "ours"}
    result = cli("topics", "--config", config, "--cluster", "east", "--format", "json", env=env)
    acls = {acl["name"]: acl["operations"] for acl in json.loads(result.stdout)["acls"]}
    assert acls == {"t": ["Read"], "ours.intake": ["Read"], "ours.replay": ["Read"]}
    assert "topics --cluster east" in cli("topics", "--config", config).stderr


def test_msk_gets_a_signed_token_without_a_poll(monkeypatch, tmp_path):
    (tmp_path / "keys").write_text("[made-up]\naws_access_key_id=MADEUPKEY\naws_secret_access_key=made-up\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("getaddrinfo", "socket"):
        monkeypatch.setattr(socket, name, type("Barred", (socket.socket,), {"__init__": lambda *_: pytest.fail()}))
    config = client_config(Settings(msk_region="eu-west-1", msk_profile="made-up"))
    assert (config["security.protocol"], config["sasl.mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    given, sign = [], config["oauth_cb"]
    unaddressed = config | {"bootstrap.servers": "", "oauth_cb": lambda text: given.append(sign(text)) or given[-1]}
    open_client(Producer, unaddressed).close()
    [(token, expiry)] = given
    assert b"X-Amz-Credential=MADEUPKEY%2F" in base64.urlsafe_b64decode(token + "==")
    assert expiry == pytest.approx(time.time() + 900, abs=60)
    with pytest.raises(LoginFailed, match=r"cannot log in to MSK: .*missing"):
        client_config(Settings(msk_region="eu-west-1", msk_profile="missing"))


def test_event_hubs_gets_no_compression_unless_it_is_asked_for():
    hub = "acme.servicebus.windows.net:9093"
    assert client_config(Settings(brokers=hub))["compression.type"] == "none"
    assert client_config(Settings(brokers=hub, kafka={"compression_codec": "gzip"}))["compression.type"] == "gzip"


def test_the_settings_of_topics_can_be_overridden():
    ours = own_topics(Settings(topics_config="scores:segment.ms=5 segment.ms=9 max.compaction.lag.ms="))
    assert ours["scorestream.scores"].config == {"cleanup.policy": "compact", "segment.ms": "5"}
    assert ours["scorestream.dead-letters"].config == {"cleanup.policy": "compact", "segment.ms": "9"}
    for text, message in (("score:a=1", "did you mean 'scores'"), ("segment.ms", "is not SETTING=VALUE")):
        with pytest.raises(UsageError, match=message):
            own_topics(Settings(topics_config=text))


def test_a_refused_setting_is_left_out_unless_the_user_asked_for_it(kafka_settings, monkeypatch, caplog):
    monkeypatch.setitem(declared_topics()["scores"].config, "segment.ms", 0)  # below any broker's floor
    name = kafka_settings.topic("scores")
    insisting = Admin(kafka_settings.model_copy(update={"topics_config": "segment.ms=0"}))
    with insisting, pytest.raises(SettingRefused, match=r"segment\.ms.*SCORESTREAM_TOPICS_CONFIG"):
        insisting.ensure_own_topics(["scores"])
    assert any(f"{name}: can be created without segment.ms;" in str(one) for one in try_access(kafka_settings, []))
    with Admin(kafka_settings) as admin:
        admin.ensure_own_topics(["scores"])
        [answer] = admin.client.describe_configs([ConfigResource("topic", name)]).values()
        kept = {key for key, entry in answer.result().items() if not entry.is_default}
    assert kept & {*declared_topics()["scores"].config} == {"cleanup.policy", "max.compaction.lag.ms"}
    assert "goes without segment.ms, which the cluster refused" in caplog.text
