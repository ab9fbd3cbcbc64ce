"""Our own topics and consumer groups, as the files in `topics/` declare them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict

from scorestream.cluster_names import DEFAULT
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.settings import PREFIX, Settings
from scorestream.suggest import did_you_mean

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the folder inside the package; a checkout has it at the top.
FOLDER = _PACKAGE / "topics" if (_PACKAGE / "topics").is_dir() else _PACKAGE.parents[1] / "topics"

RECORDS = "records"  # in place of a role, for a table's topic that we create
_OVERRIDE = re.compile(r"(?:(?P<role>[a-z-]+):)?(?P<key>[a-z0-9._]+)=(?P<value>.*)")

Config = dict[str, str | int]


class _Declared(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    role: str
    purpose: str
    feature: Literal["alerts", "controls"] | None = None  # it is needed only where the definitions use that


class ConsumerGroup(_Declared):
    reads_records: bool = False  # so it is a group on each cluster that the tables read


class Topic(_Declared):
    partitions: int
    exact_partitions: bool = False
    config: Config = {}
    access: list[Literal["read", "write"]]
    key: dict[str, Any]
    value: dict[str, Any]
    headers: dict[str, str] = {}

    def misfit(self, partition_count: int) -> str | None:
        """What is wrong with an existing topic of that size, if anything."""
        if self.exact_partitions and partition_count != self.partitions:
            return f"has {partition_count} partitions and needs exactly {self.partitions}"
        return None


@cache
def declared_topics() -> Mapping[str, Topic]:
    """By role, which is the file's name."""
    return {role: Topic(role=role, **fields) for role, fields in _read(FOLDER)}


@cache
def declared_groups() -> Mapping[str, ConsumerGroup]:
    return {role: ConsumerGroup(role=role, **fields) for role, fields in _read(FOLDER / "groups")}


def unused_features(definitions: Definitions) -> set[str]:
    used = {"alerts": definitions.alerts.rules, "controls": definitions.controls.items}
    return {feature for feature, entries in used.items() if not entries}


def own_topics(settings: Settings, unused: Collection[str] = ()) -> dict[str, Topic]:
    """By their names on the cluster, less those of `unused` features. A read-only worker or named cluster has none."""
    if settings.cluster != DEFAULT:
        return {}
    names = _names("topic", settings.topic_names, {role: settings.topic(role) for role in declared_topics()})
    return {
        name: topic.model_copy(update={"config": overridden(settings, role, topic.config)})
        for name, role in names.items()
        if not settings.read_only and (topic := declared_topics()[role]).feature not in unused
    }


def own_groups(settings: Settings, unused: Collection[str] = ()) -> dict[str, ConsumerGroup]:
    """By their names on the cluster, less those of `unused` features. A read-only worker has none."""
    roles = [role for role, group in declared_groups().items() if group.reads_records or settings.cluster == DEFAULT]
    names = _names("group", settings.group_names, {role: settings.group(role) for role in roles})
    groups = {} if settings.read_only else {name: declared_groups()[role] for name, role in names.items()}
    return {name: group for name, group in groups.items() if group.feature not in unused}


def overridden(settings: Settings, role: str, config: Config) -> Config:
    """A topic's settings with the user's. One that the user has left empty is left to the cluster."""
    return {key: value for key, value in (config | _overrides(settings, role)).items() if value != ""}


def dispensable(settings: Settings, topic: Topic) -> list[str]:
    """The settings that only tune one of our topics, and that the user has not asked for."""
    return [key for key in topic.config if key != "cleanup.policy" and key not in _overrides(settings, topic.role)]


def check_apart(settings: Settings, record_topics: Iterable[str]) -> None:
    """Refuses a topic of ours that is also a table's, because we would write into the records."""
    ours = own_topics(settings)
    for name in record_topics:
        if name in ours:
            variable = variable_for("topic", ours[name].role)
            raise UsageError(f"'{name}' is both a table's topic and one of Scorestream's; rename ours with {variable}")


def variable_for(kind: str, role: str) -> str:
    return f"{PREFIX}{kind}_{role}".upper().replace("-", "_")


def _overrides(settings: Settings, role: str) -> Config:
    """Those for the one role win over those for all topics."""
    found: dict[str | None, Config] = {None: {}, RECORDS: {}, **{one: {} for one in declared_topics()}}
    for word in settings.topics_config.split():
        if not (entry := _OVERRIDE.fullmatch(word)):
            raise UsageError(f"{PREFIX}TOPICS_CONFIG: {word!r} is not SETTING=VALUE or ROLE:SETTING=VALUE")
        if entry["role"] not in found:
            hint = did_you_mean(entry["role"], [RECORDS, *declared_topics()])
            raise UsageError(f"{PREFIX}TOPICS_CONFIG: Scorestream has no topic '{entry['role']}'{hint}")
        found[entry["role"]][entry["key"]] = entry["value"]
    return found[None] | found[role]


def _names(kind: str, renamed: Iterable[str], by_role: Mapping[str, str]) -> dict[str, str]:
    """Roles by name. Refuses the renaming of a role that does not exist, and two roles with one name."""
    for role in renamed:
        if role not in by_role:
            variable = variable_for(kind, role)
            hint = did_you_mean(role, by_role) or f"; there are {', '.join(by_role)}"
            raise UsageError(f"{variable}: Scorestream has no {kind} '{role}'{hint}")
    roles: dict[str, str] = {}
    for role, name in by_role.items():
        if roles.setdefault(name, role) != role:
            raise UsageError(f"the {kind}s '{roles[name]}' and '{role}' are both named '{name}'; each needs its own")
    return roles


def _read(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for path in sorted(folder.glob("*.yaml")):
        yield path.stem, yaml.load(path.read_bytes(), yaml.CSafeLoader)
