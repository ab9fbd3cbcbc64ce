"""The named clusters that tables read from, each with the settings that its `SCORESTREAM_CLUSTER_*` variables give."""

import re
from collections.abc import Mapping
from typing import Any

from scorestream.cluster_names import DEFAULT
from scorestream.connectors.kafka.admin import Admin, TopicInfo
from scorestream.connectors.kafka.config import user_properties
from scorestream.errors import UsageError
from scorestream.settings import PREFIX, Settings, load_settings
from scorestream.suggest import did_you_mean

_ADDRESS = re.compile(r"(.+)_(?:brokers|client_properties)")
# What says where a cluster is and how to log in is never taken from the default one, whose secrets would go astray.
_UNSET: dict[str, Any] = {"client_properties": None, "msk_region": None, "msk_profile": None}
_SINGLE = ("brokers", "name", *_UNSET)


class ClusterUnknown(UsageError):
    """The definitions name a cluster for which this process has no settings."""


def named_clusters(settings: Settings) -> list[str]:
    """Those that the variables give an address for."""
    return sorted({found[1] for found in map(_ADDRESS.fullmatch, settings.cluster_variables) if found} - {DEFAULT})


def settings_on(settings: Settings, cluster: str) -> Settings:
    """For the clients of that cluster. `settings` are the process's own, which serve for the default cluster."""
    if cluster == DEFAULT:
        return settings
    prefix, named = f"{PREFIX}CLUSTER_{cluster.upper()}_", named_clusters(settings)
    if cluster not in named:
        raise ClusterUnknown(f"cluster '{cluster}' has no address: set {prefix}BROKERS{did_you_mean(cluster, named)}")
    given: dict[str, Any] = _UNSET | {"kafka": {}, "group_names": {}, "cluster_variables": {}}
    longer = tuple(f"{other}_" for other in named if other.startswith(f"{cluster}_"))
    for variable, secret in settings.cluster_variables.items():
        if (rest := variable.removeprefix(f"{cluster}_")) == variable or variable.startswith(longer):
            continue
        if rest in _SINGLE:
            given[rest] = secret.get_secret_value()
        elif rest.startswith("kafka_"):
            given["kafka"][rest.removeprefix("kafka_")] = secret
        elif rest.startswith("group_"):
            given["group_names"][rest.removeprefix("group_")] = secret.get_secret_value()
        else:
            endings = ", ".join(map(str.upper, (*_SINGLE, "kafka_<property>", "group_<role>")))
            raise UsageError(f"{prefix}{rest.upper()} is no setting of a cluster; there are {endings}")
    if "brokers" not in given:
        given["brokers"] = user_properties(load_settings(cluster, **dict(settings) | given)).get("bootstrap.servers")
        if not given["brokers"]:
            raise UsageError(f"cluster '{cluster}' has no address: set {prefix}BROKERS, or bootstrap.servers")
    return load_settings(cluster, **dict(settings) | given)


class Admins:
    """An `Admin` for each cluster, opened when it is first needed. So a cluster that nothing uses is never called."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: dict[str, Admin] = {}

    def __getitem__(self, cluster: str) -> Admin:
        if cluster not in self._open:
            self._open[cluster] = Admin(settings_on(self._settings, cluster))
        return self._open[cluster]

    def close(self) -> None:
        for admin in self._open.values():
            admin.close()


def check_distinct(topics: Mapping[str, Mapping[str, TopicInfo]]) -> None:
    """Takes the topics by cluster. Refuses two names for one cluster, since the one that was meant would go unread."""
    first: dict[str, str] = {}
    for cluster, found in topics.items():
        for topic in found.values():
            # A cluster without topic ids gives zeros, which are `A` in base 64.
            if topic.id.strip("A") and (other := first.setdefault(topic.id, cluster)) != cluster:
                raise UsageError(f"the clusters '{other}' and '{cluster}' are the same one; check their brokers")
