"""Where things are and how to reach them, from flags and `SCORESTREAM_*` variables."""

import os
import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import Field, PrivateAttr, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from scorestream.cluster_names import DEFAULT
from scorestream.errors import UsageError

PREFIX = "SCORESTREAM_"

Role = Literal["intake", "scoring", "upkeep"]

_KAFKA_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_ADDRESS = re.compile(r"(?P<host>\[[0-9A-Fa-f:.]+\]|[^\s:/@\[\]]+):(?P<port>[0-9]{1,5})")


def _family(word: str) -> dict[str, str]:
    """The variables `SCORESTREAM_<word>_<rest>` that are set, by their rest in lower case."""
    start = f"{PREFIX}{word}_"
    return {key.removeprefix(start).lower(): text for key, text in os.environ.items() if key.startswith(start) and text}


def _renamed(word: str) -> dict[str, str]:
    return {role.replace("_", "-"): name for role, name in _family(word).items()}


def _secrets(word: str) -> dict[str, SecretStr]:
    return {name: SecretStr(text) for name, text in _family(word).items()}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Settings(BaseSettings):
    """Arguments win over variables. Prefer `load_settings`, which words a wrong value for users."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True, hide_input_in_errors=True)

    config: Path = Path("scorestream.yaml")
    store: str | None = Field(default=None, repr=False)  # may hold a password
    brokers: str = "127.0.0.1:9092"
    name: str = Field(default="scorestream", max_length=200)
    http: str = "127.0.0.1:8420"
    http_hosts: str = ""  # the names by which clients reach it, with commas
    public_url: str = ""  # where people open the pages

    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: SecretStr | None = None
    oidc_groups: str = ""  # JSON, which `web/grants.py` reads
    oidc_groups_claim: str = "groups"
    oidc_scopes: str = "openid profile email"
    oidc_session_hours: float = Field(default=8, ge=0.01, le=720)

    roles: Annotated[frozenset[Role], NoDecode] = Field(default=frozenset(get_args(Role)), min_length=1)
    broker_timeout: float = Field(default=8, gt=0, le=3600)
    commit_interval: float = Field(default=0.4, ge=0, le=5)
    read_only: bool = False
    create_topics: bool = True
    replication_factor: int | None = Field(default=None, ge=1)
    topics_config: str = ""  # words such as `scores:segment.ms=600000`
    topic_names: Annotated[dict[str, str], NoDecode] = Field(default_factory=lambda: _renamed("TOPIC"))
    group_names: Annotated[dict[str, str], NoDecode] = Field(default_factory=lambda: _renamed("GROUP"))

    client_properties: Path | None = None
    kafka: Annotated[dict[str, SecretStr], NoDecode] = Field(default_factory=lambda: _secrets("KAFKA"))
    msk_region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    msk_profile: str | None = None
    cluster_variables: Annotated[dict[str, SecretStr], NoDecode] = Field(default_factory=lambda: _secrets("CLUSTER"))
    _cluster: str = PrivateAttr(DEFAULT)

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "plain", "json"] = "auto"

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """The other sources, which are files, would find nothing and take as long."""
        return sources["init_settings"], sources["env_settings"]

    @field_validator("roles", mode="before")
    @classmethod
    def _split_roles(cls, roles: object) -> object:
        return roles.replace(",", " ").split() if isinstance(roles, str) else roles

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _fold_case(cls, word: object) -> object:
        return word.lower() if isinstance(word, str) else word

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not _KAFKA_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a Kafka name: use letters, digits, '.', '_' and '-'")
        return name

    @field_validator("topic_names")
    @classmethod
    def _check_topic_names(cls, names: dict[str, str]) -> dict[str, str]:
        return {role: cls._check_name(name) for role, name in names.items()}

    @field_validator("brokers")
    @classmethod
    def _check_brokers(cls, brokers: str) -> str:
        # The list is quoted in messages, so it must never hold a password.
        if "@" in brokers or not brokers.strip(", "):
            raise ValueError("give HOST:PORT, or several with commas; credentials go in SCORESTREAM_KAFKA_* variables")
        return brokers

    @field_validator("http")
    @classmethod
    def _check_http(cls, http: str) -> str:
        found = _ADDRESS.fullmatch(http)
        if not found or int(found["port"]) > 65535:
            raise ValueError("give HOST:PORT, such as 127.0.0.1:8420")
        return http

    @field_validator("oidc_issuer", "public_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        protected = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
        if url and (not protected or not parts.hostname or "@" in parts.netloc or parts.query or parts.fragment):
            raise ValueError("give an address that starts with https://; only a loopback address may have http://")
        return url

    @field_validator("public_url")
    @classmethod
    def _check_public_url(cls, url: str) -> str:
        if urlsplit(url).path.strip("/"):
            raise ValueError("the pages cannot be served under a path; give only https://HOST or https://HOST:PORT")
        return url.rstrip("/").lower()

    @property
    def cluster(self) -> str:
        """The one that these settings lead to. `connectors/kafka/clusters.py` makes those of a named cluster."""
        return self._cluster

    @property
    def store_url(self) -> str:
        """The database URL, password included: never show it. By default, a SQLite file beside the definitions."""
        return self.store or f"sqlite:///{self.config.absolute().with_suffix('.db')}"

    @property
    def http_host(self) -> str:
        return self.http.rpartition(":")[0].strip("[]")

    @property
    def http_port(self) -> int:
        return int(self.http.rpartition(":")[2])

    def topic(self, role: str) -> str:
        """The name of one of our topics. `role` is the name of its file in `topics/`, such as `dead-letters`."""
        return self.topic_names.get(role, f"{self.name}.{role}")

    def group(self, role: str) -> str:
        """The name of one of our consumer groups. `role` is the name of its file in `topics/groups/`."""
        return self.group_names.get(role, f"{self.name}.{role}")


def load_settings(cluster: str = DEFAULT, /, **given: Any) -> Settings:
    """Settings from the environment, overridden by `given`. Raises `UsageError`, naming every wrong one."""
    try:
        settings = Settings(**given)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            field = str(problem["loc"][0])
            place = f"--{field.replace('_', '-')}" if field in given else PREFIX + field.upper().replace("_NAMES", "_*")
            place = place if cluster == DEFAULT else f"{PREFIX}CLUSTER_{cluster}_{field}".upper()
            problems.append(f"{place}: {problem['msg'].removeprefix('Value error, ')}")
        raise UsageError("; ".join(problems)) from None
    settings._cluster = cluster
    return settings
