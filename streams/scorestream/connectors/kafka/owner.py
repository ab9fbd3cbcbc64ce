"""The topic on which stores claim an installation's name. Its order decides between claims made at the same moment."""

from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Producer
from pydantic import BaseModel, ValidationError

from scorestream.connectors.kafka.admin import Admin, explain
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.connectors.kafka.reading import read_to_end

OWNER = "owner"  # the role of the topic


class Claim(BaseModel):
    """`topics/owner.yaml` describes it."""

    store: str
    location: str
    take_over: bool


class OwnerTopic:
    def __init__(self, admin: Admin) -> None:
        self._admin, self._settings, self._name = admin, admin.settings, admin.settings.topic(OWNER)
        self._read: object = None  # the topic's id and extent when it was last read
        self._owner: Claim | None = None

    def owner(self) -> Claim | None:
        """The claim that holds now. It creates the topic if that is missing."""
        topic, partition = self._admin.ensure_own_topics([OWNER])[self._name], (self._name, 0)
        start, end = (ask([partition])[partition] for ask in (self._admin.start_offsets, self._admin.end_offsets))
        if (topic.id, start, end) != self._read:
            claims = []
            for message in read_to_end(self._settings, "upkeep", self._name, {0: start}) if start < end else ():
                with suppress(ValidationError):  # it is not one of ours
                    claims.append(Claim.model_validate_json(message.value() or b""))
            taken_over = [claim for claim in claims if claim.take_over]
            self._read, self._owner = (topic.id, start, end), next(iter(taken_over[-1:] or claims), None)
        return self._owner

    def send(self, claim: Claim) -> None:
        """Returns once Kafka has it. The producer is a plain one, since a counted one writes to another topic too."""
        errors: list[KafkaError | None] = []
        timeout = max(1_000, int(self._settings.broker_timeout * 1_000))
        config = client_config(self._settings, enable_idempotence=False, acks="all", message_timeout_ms=timeout)
        producer = open_client(
            Producer, config | {"linger.ms": 0, "on_delivery": lambda error, _: errors.append(error)}
        )
        try:
            producer.produce(self._name, claim.model_dump_json().encode(), partition=0)
            producer.flush()
        except KafkaException as refusal:
            errors.append(refusal.args[0])
        if error := next(filter(None, errors), None):
            raise explain(error, f"write to topic '{self._name}'")
