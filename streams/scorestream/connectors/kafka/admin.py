"""Questions to the cluster about topics and offsets, and the creation of topics."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from scorestream.cluster_names import DEFAULT, qualified
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.connectors.kafka.errors import (
    AccessDenied,
    KafkaAway,
    LoginFailed,
    SettingRefused,
    TopicMissing,
    explain,
)
from scorestream.connectors.kafka.topics import RECORDS, Config, check_apart, dispensable, overridden, own_topics
from scorestream.errors import ScorestreamError, UsageError
from scorestream.settings import PREFIX, Settings

__all__ = ["AccessDenied", "Admin", "KafkaAway", "LoginFailed", "Partition", "TopicInfo", "TopicMissing", "explain"]

Partition = tuple[str, int]
Key = TypeVar("Key")
_Retried = tuple[type[ScorestreamError], ...]

# Brokers hear of a new topic a moment after the controller has created it.
_WHILE_NEW = (KafkaAway, TopicMissing)

RECORD_PARTITIONS = 8
# Every version is kept, however old its time: replay needs them, and compaction would drop history.
_RECORD_CONFIG: Config = {"cleanup.policy": "delete", "retention.ms": "-1"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TopicInfo:
    name: str
    id: str  # differs once a topic has been deleted and created again
    partition_count: int

    @property
    def partitions(self) -> list[Partition]:
        return [(self.name, number) for number in range(self.partition_count)]


class Admin:
    """Each request blocks for at most `settings.broker_timeout`, and fails only with a `ScorestreamError`.

    Of those, `KafkaAway` is worth retrying; `LoginFailed`, `AccessDenied` and `TopicMissing` need a person.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._trouble: deque[KafkaError] = deque(maxlen=100)  # with connections, which no request is told of
        self._cause: ScorestreamError | None = None  # the latest since an answer; librdkafka does not repeat itself
        # An admin client is a producer inside, and an idempotent one dies where it may write nothing.
        self._config = client_config(settings, error_cb=self._trouble.append, enable_idempotence=False)
        self.client = open_client(AdminClient, self._config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.client.__exit__(None, None, None)

    def named(self, topic: str) -> str:
        """As messages and the store name it."""
        return qualified(topic, self.settings.cluster)

    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        return _all(self._describe(topics))

    def start_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The first offset that each partition still holds."""
        return self._offsets(partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def end_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offset after the last that a `read_committed` consumer can reach. Transaction markers take offsets."""
        return self._offsets(partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def offsets_at(self, partitions: Collection[Partition], instant: int) -> dict[Partition, int]:
        """The first offset with a message time of `instant` or later, or else the end offset."""
        ends = self.end_offsets(partitions)
        found = self._offsets(partitions, OffsetSpec.for_timestamp(max(instant // 1000, 0)))
        return {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}

    def compaction(self, topics: Iterable[str]) -> dict[str, bool]:
        """Whether each topic is compacted. One whose settings may not be read is left out."""
        resources = [ConfigResource("topic", name) for name in topics]
        if not resources:
            return {}
        answers = self.ask(
            lambda seconds: self.client.describe_configs(resources, request_timeout=seconds),
            lambda resource: f"read the settings of topic '{self.named(resource.name)}'",
        )
        return {
            resource.name: "compact" in settings["cleanup.policy"].value
            for resource, settings in answers.items()
            if not isinstance(settings, ScorestreamError) and "cleanup.policy" in settings
        }

    def ensure_own_topics(
        self, roles: Collection[str] | None = None, *, record_topics: Iterable[str] = ()
    ) -> dict[str, TopicInfo]:
        """Creates what is missing of our topics, or of those with `roles`, and alters none that exists.

        `record_topics`, the tables' own, are only checked to be none of ours.
        """
        check_apart(self.settings, record_topics)
        ours = {
            name: topic for name, topic in own_topics(self.settings).items() if roles is None or topic.role in roles
        }
        found = self._ensure([self.new_topic(name, topic.partitions, topic.config) for name, topic in ours.items()])
        for name, topic in ours.items():
            if problem := topic.misfit(found[name].partition_count):
                raise ScorestreamError(f"topic '{name}' {problem}")
        return found

    def ensure_record_topic(self, name: str, partitions: int = RECORD_PARTITIONS) -> TopicInfo:
        """A topic to send records to. One that exists is left as it is."""
        if self.settings.read_only:
            raise UsageError(f"cannot write to topic '{name}': SCORESTREAM_READ_ONLY is on")
        check_apart(self.settings, [name])
        return self._ensure([self.new_topic(name, partitions, overridden(self.settings, RECORDS, _RECORD_CONFIG))])[
            name
        ]

    def new_topic(self, name: str, partitions: int, config: Mapping[str, str | int]) -> NewTopic:
        texts = {key: str(value) for key, value in config.items()}
        return NewTopic(name, partitions, self.settings.replication_factor or -1, config=texts)

    def create(self, topics: list[NewTopic], *, validate_only: bool = False) -> dict[str, list[str] | ScorestreamError]:
        """By topic, the settings that it went without because the cluster refused them, or why it was not created."""

        def attempt(some: list[NewTopic]) -> dict[str, ScorestreamError | None]:
            return self.ask(
                lambda seconds: self.client.create_topics(some, validate_only=validate_only, request_timeout=seconds),
                lambda name: f"create topic '{self.named(name)}'",
            )

        def outcome(topic: NewTopic, refusal: ScorestreamError | None) -> list[str] | ScorestreamError:
            # Clusters word their refusals as they like, so it tries without ever more of the settings.
            spare = dispensable(self.settings, ours[topic.topic]) if topic.topic in ours else []
            choices = (keys for count in range(len(spare)) for keys in combinations(spare, count + 1))
            left_out: tuple[str, ...] = ()
            while isinstance(refusal, SettingRefused):
                if not (left_out := next(choices, ())):
                    return SettingRefused(f"{refusal}; see {PREFIX}TOPICS_CONFIG and {PREFIX}REPLICATION_FACTOR")
                config = {key: value for key, value in (topic.config or {}).items() if key not in left_out}
                refusal = attempt([self.new_topic(topic.topic, topic.num_partitions, config)])[topic.topic]
            return refusal or list(left_out)

        ours, refusals = own_topics(self.settings), attempt(topics)
        return {topic.topic: outcome(topic, refusals[topic.topic]) for topic in topics}

    def ask(
        self,
        request: Callable[[float], Mapping[Key, Future[Any]]],
        action: Callable[[Key], str],
        *,
        retry: _Retried = (KafkaAway,),
    ) -> dict[Key, Any]:
        """The answer to each part of a request, or the error that words its refusal with `action`.

        `request` is given the seconds that are left, and is made again while a part fails with one of `retry`.
        Raises if the cluster is away or refuses the login.
        """
        deadline = time.monotonic() + self.settings.broker_timeout
        while True:
            try:
                futures = request(max(deadline - time.monotonic(), 0.1))
            except (KafkaException, ValueError) as error:
                raise ScorestreamError(f"Kafka's client refused the request: {error}") from None
            self._await(futures.values())
            answers = {key: self._answer(future, action(key)) for key, future in futures.items()}
            failures = [answer for answer in answers.values() if isinstance(answer, retry)]
            if not failures:
                self._cause = None
                return answers
            if time.monotonic() >= deadline:
                raise self._away(failures[0]) if isinstance(failures[0], KafkaAway) else failures[0]
            time.sleep(0.05)

    def _await(self, futures: Collection[Future[Any]]) -> None:
        pending = True
        while pending:
            pending = bool(wait(futures, timeout=0.05).not_done)
            self.client.poll(0)
            while self._trouble:
                error = self._trouble.popleft()
                if error.code() != KafkaError._ALL_BROKERS_DOWN:
                    self._cause = explain(error, "connect")
                    if isinstance(self._cause, LoginFailed) and self.settings.cluster != DEFAULT:
                        self._cause = LoginFailed(f"cluster '{self.settings.cluster}': {self._cause}")
                    if pending and isinstance(self._cause, LoginFailed):
                        raise self._cause

    @staticmethod
    def _answer(future: Future[Any], action: str) -> Any:
        try:
            return future.result()
        except KafkaException as failure:
            error = failure.args[0]
            # Another worker was quicker, which is as good.
            return None if error.code() == KafkaError.TOPIC_ALREADY_EXISTS else explain(error, action)

    def _away(self, failure: KafkaAway) -> ScorestreamError:
        if isinstance(self._cause, LoginFailed):
            return self._cause
        brokers, seconds = self._config["bootstrap.servers"], self.settings.broker_timeout
        cause = str(self._cause or failure)
        if "waiting for controller" in cause:  # all that is seen of a listener that expects TLS or SASL
            cause = "check the address, and that security.protocol is what the cluster expects"
        whom = "Kafka" if self.settings.cluster == DEFAULT else f"cluster '{self.settings.cluster}'"
        return KafkaAway(f"no answer from {whom} at {brokers} within {seconds:g} s: {cause}")

    def _describe(
        self, topics: Iterable[str], retry: _Retried = (KafkaAway,)
    ) -> dict[str, TopicInfo | ScorestreamError]:
        names = list(dict.fromkeys(topics))
        if not names:
            return {}
        answers = self.ask(
            lambda seconds: self.client.describe_topics(TopicCollection(names), request_timeout=seconds),
            lambda name: f"read topic '{self.named(name)}'",
            retry=retry,
        )
        return {
            name: answer
            if isinstance(answer, ScorestreamError)
            else TopicInfo(name, str(answer.topic_id), len(answer.partitions))
            for name, answer in answers.items()
        }

    def _offsets(self, partitions: Iterable[Partition], spec: OffsetSpec) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): spec for partition in partitions}
        if not wanted:
            return {}

        def request(seconds: float) -> Mapping[TopicPartition, Future[Any]]:
            # librdkafka takes partitions and their leaders from a cache, which this refreshes.
            self.describe(partition.topic for partition in wanted)
            return self.client.list_offsets(
                wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=seconds
            )

        answers = self.ask(
            request, lambda key: f"read partition {key.partition} of topic '{self.named(key.topic)}'", retry=_WHILE_NEW
        )
        return {(key.topic, key.partition): answer.offset for key, answer in _all(answers).items()}

    def _ensure(self, topics: list[NewTopic]) -> dict[str, TopicInfo]:
        # Looking first means that no right to create is needed where the topics exist.
        found = self._describe(topic.topic for topic in topics)
        missing = [topic for topic in topics if isinstance(found[topic.topic], TopicMissing)]
        _all({name: answer for name, answer in found.items() if not isinstance(answer, TopicMissing)})
        if missing:
            self._create(missing)
            found = self._describe(found, retry=_WHILE_NEW)
            # Once every leader answers, producers and consumers will find the topics too.
            self.end_offsets(partition for topic in _all(found).values() for partition in topic.partitions)
        return _all(found)

    def _create(self, topics: list[NewTopic]) -> None:
        names = ", ".join(self.named(topic.topic) for topic in topics)
        if not self.settings.create_topics:
            raise TopicMissing(
                f"SCORESTREAM_CREATE_TOPICS is off and topics are missing: {names}; see 'scorestream topics'"
            )
        for name, left_out in _all(self.create(topics)).items():
            if left_out:
                log.warning("Topic '%s' goes without %s, which the cluster refused", name, " and ".join(left_out))
        log.info("Created %s", names)


def _all(answers: Mapping[Key, Any]) -> dict[Key, Any]:
    """Raises the first error among the answers."""
    for answer in answers.values():
        if isinstance(answer, ScorestreamError):
            raise answer
    return dict(answers)
