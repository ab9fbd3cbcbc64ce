"""Which roles a token or a group gives, and for which domains."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from scorestream.errors import UsageError
from scorestream.settings import Settings
from scorestream.storage.tokens import ROLES


class Grant(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")  # a misspelt `domains` would give all of them

    roles: tuple[str, ...] = Field(min_length=1)
    domains: tuple[Annotated[str, Field(min_length=1)], ...] = ()  # none means all

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if unknown := sorted(set(self.roles) - set(ROLES)):
            raise ValueError(f"there is no role {unknown[0]!r}; the roles are {', '.join(ROLES)}")
        return self

    def gives(self, role: str) -> bool:
        return role in self.roles or (role == "viewer" and "admin" in self.roles)


def domains_under(grants: Iterable[Grant], role: str) -> tuple[str, ...] | None:
    """Empty for all domains, and None without the role. One grant's domains never widen another's role."""
    if not (given := [grant.domains for grant in grants if grant.gives(role)]):
        return None
    return tuple(dict.fromkeys(domain for some in given for domain in some)) if all(given) else ()


def group_grants(settings: Settings) -> dict[str, Grant]:
    """By group of the OpenID provider; empty if there is none. Raises `UsageError` if its settings are incomplete."""
    needed = {name: getattr(settings, name) for name in ("oidc_issuer", "oidc_client_id", "oidc_groups")}
    if not any(needed.values()) and not settings.oidc_client_secret:
        return {}
    needed["public_url"] = settings.public_url
    if missing := [f"SCORESTREAM_{name.upper()}" for name, value in needed.items() if not value]:
        raise UsageError(f"signing in by OpenID Connect also needs {', '.join(missing)}")
    try:
        groups: TypeAdapter[dict[str, Grant]] = TypeAdapter(Annotated[dict[str, Grant], Field(min_length=1)])
        return groups.validate_json(settings.oidc_groups)
    except ValidationError as error:
        problem = error.errors()[0]
        words = filter(None, [".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")])
        example = '{"desk-leads": {"roles": ["viewer"], "domains": ["emea"]}}'
        raise UsageError(f"SCORESTREAM_OIDC_GROUPS: {': '.join(words)}. An example is {example}") from None
