"""The topics and ACLs to ask for, in the forms that a cluster's operators read or run."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

import orjson

from scorestream.connectors.kafka.access import Acl
from scorestream.connectors.kafka.config import client_config
from scorestream.connectors.kafka.topics import own_groups, own_topics
from scorestream.settings import Settings


def as_text(settings: Settings, acls: Iterable[Acl]) -> str:
    lines = []
    if topics := own_topics(settings):
        lines.append("Topics" + (" (run creates those that are missing)" if settings.create_topics else " to create"))
        for name, topic in topics.items():
            partitions = f"partitions={topic.partitions}" + (" (exactly)" if topic.exact_partitions else "")
            config = [f"{key}={value}" for key, value in topic.config.items()]
            lines += [f"  {name}", f"    {topic.purpose}", f"    {', '.join([partitions, *config])}"]
        lines += ["", "Consumer groups"]
        lines += [*_aligned([(name, group.purpose) for name, group in own_groups(settings).items()]), ""]
    lines += ["ACLs", *_aligned([(acl.resource, acl.name, ", ".join(acl.operations)) for acl in acls])]
    return "\n".join(lines)


def as_json(settings: Settings, acls: Iterable[Acl]) -> str:
    report = {
        "topics": [{"name": name, **topic.model_dump()} for name, topic in own_topics(settings).items()],
        "groups": [{"name": name, **group.model_dump()} for name, group in own_groups(settings).items()],
        "acls": [asdict(acl) for acl in acls],
    }
    return orjson.dumps(report, option=orjson.OPT_INDENT_2).decode()


def as_shell(settings: Settings, acls: Iterable[Acl], principal: str | None) -> str:
    """A script for Kafka's own tools. Its arguments go to each of them, such as `--command-config FILE`."""
    config = client_config(settings)
    server = ["--bootstrap-server", config["bootstrap.servers"]]
    principal = principal or f"User:{config.get('sasl.username', settings.name)}"
    commands = []
    for name, topic in own_topics(settings).items():
        words = ["kafka-topics.sh", *server, "--create", "--if-not-exists", "--topic", name]
        words += ["--partitions", str(topic.partitions)]
        if settings.replication_factor:
            words += ["--replication-factor", str(settings.replication_factor)]
        commands.append(words + _each("--config", (f"{key}={value}" for key, value in topic.config.items())))
    for acl in acls:
        words = ["kafka-acls.sh", *server, "--add", "--allow-principal", principal, f"--{acl.resource}", acl.name]
        commands.append(words + _each("--operation", acl.operations))
    return "\n".join(["#!/bin/sh", "set -e", *(f'{shlex.join(words)} "$@"' for words in commands)])


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
