"""Sending to one of our topics, and knowing that Kafka has it all."""

from collections.abc import Iterable, Sequence

from confluent_kafka import KafkaError, KafkaException, Message

from scorestream.connectors.kafka.admin import KafkaAway, explain
from scorestream.connectors.kafka.producers import system_producer
from scorestream.producer.wrapper import Producer
from scorestream.settings import Settings

Headers = Sequence[tuple[str, str | bytes | None]]
Outgoing = tuple[bytes, bytes | None, Headers]  # the key, the value, the headers

_QUEUE_KILOBYTES = 64 << 10


class Sender:
    """By default it writes to the first partition, so that a key never moves. With -1 the key chooses."""

    def __init__(self, settings: Settings, role: str, partition: int = 0) -> None:
        self._settings, self._role, self.topic = settings, role, settings.topic(role)
        self._partition = partition
        self._producer: Producer | None = None
        self._errors: list[KafkaError] = []

    def send(self, messages: Iterable[Outgoing]) -> int:
        """How many there were, once all are acknowledged. If it raises, any of them may have arrived."""
        count = 0
        try:
            for count, (key, value, headers) in enumerate(messages, 1):  # noqa: B007
                try:
                    self._produce(key, value, headers)
                except BufferError:
                    self._flush()
                    self._produce(key, value, headers)
            self._flush()
        except KafkaException as refusal:
            self.close()
            raise explain(refusal.args[0], f"write to topic '{self.topic}'") from None
        except BaseException:
            self.close()
            raise
        return count

    def connect(self) -> None:
        """Ahead of the first `send`, since a new producer waits up to half a second for its id."""
        if self._producer is None:
            self._opened()

    def close(self) -> None:
        """Drops what is unsent. The next `send` starts with a new producer."""
        if self._producer is not None:
            self._producer.purge()
            self._producer.close()
        self._producer, self._errors = None, []

    def _produce(self, key: bytes, value: bytes | None, headers: Headers) -> None:
        producer = self._opened() if self._producer is None else self._producer
        producer.produce(self.topic, value, key, self._partition, headers=list(headers) if headers else None)

    def _opened(self) -> Producer:
        self._producer = system_producer(
            self._settings,
            self._role,
            queue_buffering_max_kbytes=_QUEUE_KILOBYTES,
            on_delivery=self._note,
            delivery_report_only_error=True,
        )
        return self._producer

    def _note(self, error: KafkaError | None, _: Message) -> None:
        if error is not None:
            self._errors.append(error)

    def _flush(self) -> None:
        timeout, waiting = self._settings.broker_timeout, -1
        while self._producer is not None and (left := self._producer.flush(timeout)) and not self._errors:
            if left == waiting:
                raise KafkaAway(f"no answer from Kafka within {timeout:g} s, writing to topic '{self.topic}'")
            waiting = left
        if self._errors:
            raise KafkaException(self._errors[0])
