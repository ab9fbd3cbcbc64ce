"""The librdkafka properties of every client: safe defaults, then the user's, then what the caller depends on."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from scorestream.connectors.kafka.errors import KafkaAway
from scorestream.connectors.kafka.msk import iam_properties
from scorestream.errors import UsageError
from scorestream.settings import Settings

Client = TypeVar("Client")

DEFAULTS: Mapping[str, Any] = {
    "client.id": "scorestream",
    "allow.auto.create.topics": False,
    "socket.keepalive.enable": True,
    # Producers
    "partitioner": "murmur2_random",  # as Java clients do, so a key has one partition whoever sends it
    "enable.idempotence": True,
    "compression.type": "lz4",
    # Consumers
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "auto.offset.reset": "earliest",
    "check.crcs": True,
    "fetch.queue.backoff.ms": 10,  # the default stops fetching for a second whenever the local queue fills
}

# Azure Event Hubs refuses lz4 on every tier, and closes connections that are idle for four minutes.
_EVENT_HUBS: Mapping[str, Any] = {
    "compression.type": "none",
    "metadata.max.age.ms": 180_000,
    "connections.max.idle.ms": 180_000,
}

# With both spellings of a property in one configuration, their order would decide.
_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "compression.codec": "compression.type",
    "sasl.mechanisms": "sasl.mechanism",
    "queue.buffering.max.ms": "linger.ms",
    "request.required.acks": "acks",
    "delivery.timeout.ms": "message.timeout.ms",
    "log.level": "log_level",  # the one settable property with an underscore
}
_FROM_FILE = ".from.file"
_SECRET = re.compile(r"password|passphrase|secret|key\.pem|jaas|oauthbearer\.config|user\.info")
_PROPERTY = re.compile(r"\s*([\w.]+)\s*=\s*(.*?)\s*")

librdkafka_log = logging.getLogger("librdkafka")
librdkafka_log.addHandler(logging.NullHandler())
# One set of properties serves producers and consumers, and each kind remarks on those of the other.
librdkafka_log.addFilter(lambda record: not record.getMessage().startswith("CONFWARN"))


def client_config(settings: Settings, **overrides: Any) -> dict[str, Any]:
    """Properties for a producer, consumer or admin client. They hold secrets: never show them.

    An override is spelt `group_id="x"` or `**{"group.id": "x"}`; callbacks such as `error_cb` keep their names.
    """
    brokers = brokers_of(settings)
    config = {**DEFAULTS, **(_EVENT_HUBS if ".servicebus." in brokers else {})}
    if settings.msk_region:
        config |= iam_properties(settings.msk_region, settings.msk_profile)
    config |= {**user_properties(settings), "bootstrap.servers": brokers, "logger": librdkafka_log}
    for key, value in overrides.items():
        config[key if key.endswith("_cb") or key == "on_delivery" else _property_name(key)] = value
    return config


def brokers_of(settings: Settings) -> str:
    """Those that are set, or else the properties' own, or else the default ones."""
    if "brokers" in settings.model_fields_set:
        return settings.brokers
    return user_properties(settings).get("bootstrap.servers", settings.brokers)


def open_client(kind: Callable[[dict[str, Any]], Client], config: dict[str, Any]) -> Client:
    """`kind(config)`, with a property that librdkafka refuses raised as a `UsageError` free of secrets."""
    try:
        return kind(config)
    except KafkaException as error:
        reason = without_secrets(error.args[0].str(), config)
        if error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED:  # the callback gave no token in time
            raise KafkaAway(f"cannot get a token to log in with: {reason}") from None
        raise UsageError(f"the Kafka client settings are wrong: {reason}") from None


def user_properties(settings: Settings) -> dict[str, str]:
    """Those of the properties file, overridden by `SCORESTREAM_KAFKA_*` variables."""
    from_file = _parse(settings.client_properties) if settings.client_properties else []
    from_variables = [(key, secret.get_secret_value()) for key, secret in settings.kafka.items()]
    properties = {}
    for key, value in from_file + from_variables:
        name = _property_name(key)
        if name.endswith(_FROM_FILE):
            name = _property_name(name.removesuffix(_FROM_FILE))
            value = _read(Path(value), f"the file that holds {name}").rstrip("\r\n")
        properties[name] = value
    return properties


def without_secrets(text: str, config: Mapping[str, Any]) -> str:
    for name, value in config.items():
        if value and _SECRET.search(name):
            text = text.replace(str(value), "[hidden]")
    return text


def _property_name(key: str) -> str:
    name = key.replace("_", ".")
    return _ALIASES.get(name, name)


def _parse(path: Path) -> list[tuple[str, str]]:
    pairs = []
    for number, line in enumerate(_read(path, str(path)).splitlines(), start=1):
        if found := _PROPERTY.fullmatch(line):
            pairs.append((found[1], found[2]))
        elif line.strip() and not line.lstrip().startswith("#"):
            raise UsageError(f"{path}, line {number}: expected property=value")
    return pairs


def _read(path: Path, called: str) -> str:
    """Errors say `called` and not the path, which may be a secret that was given in the wrong variable."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {called}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"cannot read {called}: it is not UTF-8 text") from None
