"""SASL/SCRAM over TLS, against a broker whose ACLs deny whatever is not granted."""

from dataclasses import astuple

import pytest
import trustme
from confluent_kafka import Consumer

from scorestream.connectors.kafka.access import needed_acls, try_access
from scorestream.connectors.kafka.admin import AccessDenied, Admin, KafkaAway, LoginFailed
from scorestream.connectors.kafka.config import client_config
from scorestream.settings import Settings
from tests.support.kafka import read_all, send, unique
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def records(secured):
    with Admin(secured.root) as admin:
        name = admin.ensure_record_topic(unique(), 1).name
    send(secured.root, name, [b"change"])
    return name


def granted(secured, records, **given):
    """The settings of a user who has exactly the ACLs that `scorestream topics` asks for."""
    given["name"] = unique()
    return secured.user(map(astuple, needed_acls(Settings(**given), [records]))).settings(**given)


def problems(settings, records):
    return {finding.acl.name: finding.problem for finding in try_access(settings, [records]) if finding.problem}


def test_the_listed_acls_suffice(secured, records):
    settings = granted(secured, records)
    assert problems(settings, records) == {}
    with Admin(secured.root) as root:
        assert settings.topic("shards") not in root.client.list_topics().topics

    with Admin(settings) as admin:
        admin.ensure_own_topics()
        assert admin.end_offsets([(records, 0)]) == {(records, 0): 1}
    send(settings, settings.topic("dead-letters"), [b"unreadable"], key=b"origin")
    with Consumer(client_config(settings, group_id=settings.group("intake"))) as consumer:
        consumer.subscribe([records])
        [message] = wait_for(lambda: consumer.consume(1, 0.05))
        assert message.value() == b"change"
        assert consumer.commit(message, asynchronous=False)[0].offset == 1
    assert {finding.remark for finding in try_access(settings, [records])} == {"ok"}
    assert problems(settings, records) == {}


def test_topics_made_by_the_operators_need_no_right_to_create(secured, records):
    settings = granted(secured, records, create_topics=False)
    assert "CREATE_TOPICS is off" in problems(settings, records)[settings.topic("shards")]

    with Admin(Settings(brokers=secured.root_address, name=settings.name)) as root, Admin(settings) as admin:
        assert root.ensure_own_topics() == admin.ensure_own_topics()
    assert problems(settings, records) == {}


def test_read_access_alone_serves_a_read_only_worker(secured, records):
    settings = granted(secured, records, read_only=True)

    assert [str(finding) for finding in try_access(settings, [records])] == [f"topic {records}: ok"]
    assert [message.value() for message in read_all(settings, records)] == [b"change"]


def test_each_missing_right_is_found(secured, records):
    name = unique()
    acls = [("topic", records, ["Describe"]), ("topic", f"{name}.shards", ["Read"])]
    settings = secured.user([*acls, ("group", f"{name}.intake", ["Describe"])]).settings(name=name)

    found = problems(settings, records)

    assert found[records] == "denied: Read"
    assert found[f"{name}.shards"] == "does not exist, and Create is denied"
    assert found[f"{name}.dead-letters"].startswith("denied: ")
    assert found[f"{name}.intake"] == found[f"{name}.scoring"] == "denied: Read"
    with Admin(settings) as admin:
        with pytest.raises(AccessDenied, match=f"cannot create topic '{name}.shards': access is denied"):
            admin.ensure_own_topics(["shards"])
        with pytest.raises(AccessDenied, match="cannot read topic 'other': access is denied"):
            admin.end_offsets([("other", 0)])


def test_a_wrong_password_is_one_line_without_it(secured, records, capfd):
    settings = secured.user().settings(kafka={"sasl_password": "not-the-password"})
    with Admin(settings) as admin, pytest.raises(LoginFailed, match="invalid credentials") as caught:
        admin.describe([records])

    assert "not-the-password" not in str(caught.value)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr().err == ""


def test_an_unknown_certificate_is_refused(secured, records, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    settings = secured.user().settings(kafka={"ssl_ca_location": str(tmp_path / "other.pem")})
    with Admin(settings) as admin, pytest.raises(LoginFailed, match="certificate verify failed"):
        admin.describe([records])


def test_a_client_without_tls_is_pointed_to_the_setting(secured, records):
    settings = Settings(brokers=secured.address, broker_timeout=1)
    with Admin(settings) as admin, pytest.raises(KafkaAway, match=r"security\.protocol"):
        admin.describe([records])


def test_a_password_from_a_file_logs_in_and_stays_out_of_debug_logs(secured, records, tmp_path, monkeypatch, caplog):
    user = secured.user([("topic", records, ["Read"])])
    (tmp_path / "password").write_text(user.password + "\n")
    for variable, text in user.env.items():
        monkeypatch.setenv(variable, text)
    monkeypatch.delenv("SCORESTREAM_KAFKA_SASL_PASSWORD")
    monkeypatch.setenv("SCORESTREAM_KAFKA_SASL_PASSWORD_FROM_FILE", str(tmp_path / "password"))
    monkeypatch.setenv("SCORESTREAM_KAFKA_DEBUG", "all")
    caplog.set_level("DEBUG", "librdkafka")

    with Admin(Settings()) as admin:
        assert admin.describe([records])[records].partition_count == 1

    assert "SCRAM-SHA-512" in caplog.text
    assert user.password not in caplog.text
