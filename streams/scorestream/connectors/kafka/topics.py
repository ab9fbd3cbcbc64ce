"""Our own topics and consumer groups, as the files in `topics/` declare them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict

from scorestream.errors import UsageError
from scorestream.settings import PREFIX, Settings
from scorestream.suggest import did_you_mean

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the folder inside the package; a checkout has it at the top.
FOLDER = _PACKAGE / "topics" if (_PACKAGE / "topics").is_dir() else _PACKAGE.parents[1] / "topics"


class _Declared(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    role: str
    purpose: str


class ConsumerGroup(_Declared):
    pass


class Topic(_Declared):
    partitions: int
    exact_partitions: bool = False
    config: dict[str, str | int] = {}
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


def own_topics(settings: Settings) -> dict[str, Topic]:
    """By their names on the cluster. A read-only worker has none."""
    names = _names("topic", settings.topic_names, {role: settings.topic(role) for role in declared_topics()})
    return {} if settings.read_only else {name: declared_topics()[role] for name, role in names.items()}


def own_groups(settings: Settings) -> dict[str, ConsumerGroup]:
    """By their names on the cluster. A read-only worker has none."""
    names = _names("group", settings.group_names, {role: settings.group(role) for role in declared_groups()})
    return {} if settings.read_only else {name: declared_groups()[role] for name, role in names.items()}


def check_apart(settings: Settings, record_topics: Iterable[str]) -> None:
    """Refuses a topic of ours that is also a table's, because we would write into the records."""
    ours = own_topics(settings)
    for name in record_topics:
        if name in ours:
            variable = variable_for("topic", ours[name].role)
            raise UsageError(f"'{name}' is both a table's topic and one of Scorestream's; rename ours with {variable}")


def variable_for(kind: str, role: str) -> str:
    return f"{PREFIX}{kind}_{role}".upper().replace("-", "_")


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
