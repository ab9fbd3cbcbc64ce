"""The topics and ACLs that Scorestream needs: trying them on a cluster, and listing them for its operators."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import orjson
from confluent_kafka import TopicCollection

from scorestream.connectors.kafka.admin import AccessDenied, Admin, TopicMissing
from scorestream.connectors.kafka.config import brokers_of, user_properties
from scorestream.connectors.kafka.topics import ConsumerGroup, Topic, check_apart, own_groups, own_topics
from scorestream.errors import ScorestreamError
from scorestream.settings import Settings


@dataclass(frozen=True)
class Acl:
    resource: Literal["topic", "group"]
    name: str
    operations: tuple[str, ...]  # as kafka-acls.sh spells them


@dataclass(frozen=True)
class AccessCheck:
    acl: Acl
    problem: str | None = None
    remark: str = "ok"

    def __str__(self) -> str:
        return f"{self.acl.resource} {self.acl.name}: {self.problem or self.remark}"


def needed_acls(settings: Settings, record_topics: Iterable[str], unused: Collection[str] = ()) -> list[Acl]:
    """All that `run` needs on one cluster, without the `unused` features. Read and Write each imply Describe."""
    records = list(dict.fromkeys(record_topics))
    check_apart(settings, records)
    create = ("Create",) if settings.create_topics else ()
    ours = own_topics(settings, unused)
    return [
        *(Acl("topic", name, ("Read",)) for name in records),
        *(Acl("topic", name, (*map(str.title, topic.access), *create)) for name, topic in ours.items()),
        *(Acl("group", name, ("Read",)) for name in own_groups(settings, unused)),
    ]


def try_access(settings: Settings, record_topics: Iterable[str], unused: Collection[str] = ()) -> list[AccessCheck]:
    """One check for each needed ACL. It creates, writes and joins nothing.

    Raises if the cluster is away or refuses the login.
    """
    acls = needed_acls(settings, record_topics, unused)
    with Admin(settings) as admin:
        return [
            *_try_topics(admin, settings, [acl for acl in acls if acl.resource == "topic"]),
            *_try_groups(admin, [acl for acl in acls if acl.resource == "group"]),
        ]


def _try_topics(admin: Admin, settings: Settings, acls: list[Acl]) -> Iterator[AccessCheck]:
    if not acls:
        return
    names = TopicCollection([acl.name for acl in acls])
    answers = admin.ask(
        lambda seconds: admin.client.describe_topics(
            names, include_authorized_operations=True, request_timeout=seconds
        ),
        lambda _: "describe it",
    )
    ours = own_topics(settings)
    for acl in acls:
        answer, topic = answers[acl.name], ours.get(acl.name)
        if not isinstance(answer, TopicMissing):
            problem = _refusal(acl, answer)
            yield AccessCheck(acl, problem or (topic.misfit(len(answer.partitions)) if topic else None))
        elif topic is None:
            yield AccessCheck(acl, "does not exist")
        elif not settings.create_topics:
            yield AccessCheck(acl, "does not exist, and SCORESTREAM_CREATE_TOPICS is off")
        else:
            yield _try_creating(admin, acl, topic)


def _try_creating(admin: Admin, acl: Acl, topic: Topic) -> AccessCheck:
    new = admin.new_topic(acl.name, topic.partitions, topic.config)
    answer = admin.create([new], validate_only=True)[acl.name]
    if isinstance(answer, AccessDenied):
        return AccessCheck(acl, "does not exist, and Create is denied")
    if isinstance(answer, ScorestreamError):
        return AccessCheck(acl, str(answer))
    without = f" without {' and '.join(answer)}" if answer else ""
    return AccessCheck(acl, remark=f"can be created{without}; its other rights show once it exists")


def _try_groups(admin: Admin, acls: list[Acl]) -> Iterator[AccessCheck]:
    if not acls:
        return
    names = [acl.name for acl in acls]
    answers = admin.ask(
        lambda seconds: admin.client.describe_consumer_groups(
            names, include_authorized_operations=True, request_timeout=seconds
        ),
        lambda _: "describe it",
    )
    for acl in acls:
        yield AccessCheck(acl, _refusal(acl, answers[acl.name]))


def _refusal(acl: Acl, answer: Any) -> str | None:
    """`answer` is the description of the resource, or the error that asking for it gave."""
    if isinstance(answer, AccessDenied):
        allowed = set()
    elif isinstance(answer, ScorestreamError):
        return str(answer)
    elif answer.authorized_operations is None:  # the cluster does not say
        return None
    else:
        allowed = {operation.name.title() for operation in answer.authorized_operations} | {"Create"}  # it exists
    denied = [operation for operation in acl.operations if operation not in allowed]
    return f"denied: {', '.join(denied)}" if denied else None


def as_text(settings: Settings, acls: Sequence[Acl]) -> str:
    lines, (topics, groups) = [], _declared(settings, acls)
    if topics:
        lines.append("Topics" + (" (run creates those that are missing)" if settings.create_topics else " to create"))
        for name, topic in topics.items():
            partitions = f"partitions={topic.partitions}" + (" (exactly)" if topic.exact_partitions else "")
            config = [f"{key}={value}" for key, value in topic.config.items()]
            lines += [f"  {name}", f"    {topic.purpose}", f"    {', '.join([partitions, *config])}"]
        lines.append("")
    if groups:
        lines += ["Consumer groups", *_aligned([(name, group.purpose) for name, group in groups.items()]), ""]
    lines += ["ACLs", *_aligned([(acl.resource, acl.name, ", ".join(acl.operations)) for acl in acls])]
    return "\n".join(lines)


def as_json(settings: Settings, acls: Sequence[Acl]) -> str:
    topics, groups = _declared(settings, acls)
    report = {
        "topics": [{"name": name, **topic.model_dump()} for name, topic in topics.items()],
        "groups": [{"name": name, **group.model_dump()} for name, group in groups.items()],
        "acls": [asdict(acl) for acl in acls],
    }
    return orjson.dumps(report, option=orjson.OPT_INDENT_2).decode()


def as_shell(settings: Settings, acls: Sequence[Acl], principal: str | None) -> str:
    """A script for Kafka's own tools. Its arguments go to each of them, such as `--command-config FILE`."""
    server = ["--bootstrap-server", brokers_of(settings)]
    principal = principal or f"User:{user_properties(settings).get('sasl.username', settings.name)}"
    commands = []
    for name, topic in _declared(settings, acls)[0].items():
        words = ["kafka-topics.sh", *server, "--create", "--if-not-exists", "--topic", name]
        words += ["--partitions", str(topic.partitions)]
        if settings.replication_factor:
            words += ["--replication-factor", str(settings.replication_factor)]
        commands.append(words + _each("--config", (f"{key}={value}" for key, value in topic.config.items())))
    for acl in acls:
        words = ["kafka-acls.sh", *server, "--add", "--allow-principal", principal, f"--{acl.resource}", acl.name]
        commands.append(words + _each("--operation", acl.operations))
    return "\n".join(["#!/bin/sh", "set -e", *(f'{shlex.join(words)} "$@"' for words in commands)])


def _declared(settings: Settings, acls: Sequence[Acl]) -> tuple[dict[str, Topic], dict[str, ConsumerGroup]]:
    """Those of our topics and groups that the ACLs are about."""
    named = {(acl.resource, acl.name) for acl in acls}
    topics = {name: topic for name, topic in own_topics(settings).items() if ("topic", name) in named}
    return topics, {name: group for name, group in own_groups(settings).items() if ("group", name) in named}


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
