import pytest
from confluent_kafka import Consumer, Producer

from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.errors import UsageError
from scorestream.settings import Settings
from tests.support.kafka import read_all, send, unique


def test_the_caller_wins_over_variables_which_win_over_the_file(tmp_path, monkeypatch):
    file = tmp_path / "client.properties"
    file.write_text("# pasted\n\nbootstrap.servers=kafka:9093\ncompression.codec = zstd\nclient.rack=a\ngroup.id=x=y\n")
    monkeypatch.setenv("SCORESTREAM_CLIENT_PROPERTIES", str(file))
    monkeypatch.setenv("SCORESTREAM_KAFKA_CLIENT_RACK", "b")
    monkeypatch.setenv("SCORESTREAM_KAFKA_LOG_LEVEL", "3")

    config = client_config(Settings())

    expected = {"bootstrap.servers": "kafka:9093", "compression.type": "zstd", "client.rack": "b", "group.id": "x=y"}
    assert config.items() >= (expected | {"log_level": "3"}).items()
    assert "compression.codec" not in config
    assert client_config(Settings(), client_rack="c")["client.rack"] == "c"
    assert client_config(Settings(brokers="other:1"))["bootstrap.servers"] == "other:1"


def test_keys_land_where_java_clients_put_them(kafka_settings):
    with Admin(kafka_settings) as admin:
        topic = admin.ensure_record_topic(unique(), 7).name
    send(kafka_settings, topic, [b""], key=b"foobar")

    murmur2 = -790332482  # of "foobar", from Kafka's own UtilsTest
    assert [message.partition() for message in read_all(kafka_settings, topic)] == [(murmur2 & 0x7FFFFFFF) % 7]


@pytest.mark.parametrize("kind", [Producer, Consumer])
def test_clients_take_the_defaults_in_silence(kind, closed_address, capfd, caplog):
    with open_client(kind, client_config(Settings(brokers=closed_address), group_id="g")) as client:
        client.poll(0.05)

    assert capfd.readouterr().err == ""
    assert "CONFWARN" not in caplog.text


@pytest.mark.parametrize(
    ("properties", "named"),
    [
        ({"sasl_pasword": "hunter2"}, "sasl.pasword"),
        ({"security_protocol": "ssl", "ssl_key_pem": "hunter2"}, "ssl.key.pem"),
        ({"sasl_password_from_file": "hunter2"}, "the file that holds sasl.password"),
        ({"sasl_jaas_config": "Module required password=hunter2;"}, "JAAS"),
        ({"security_protocol": "tls"}, "security.protocol"),
        ({"error_cb": "hunter2"}, "error.cb"),
    ],
)
def test_a_wrong_property_is_named_without_its_secret(properties, named, closed_address, capfd):
    with pytest.raises(UsageError, match=named) as caught:
        Admin(Settings(brokers=closed_address, kafka=properties))
    assert "hunter2" not in str(caught.value) + capfd.readouterr().err


def test_a_wrong_line_is_located_and_not_quoted(tmp_path):
    file = tmp_path / "client.properties"
    file.write_text("client.rack=a\nhunter2\n")
    with pytest.raises(UsageError, match=r"line 2: expected property=value$"):
        client_config(Settings(client_properties=file))
