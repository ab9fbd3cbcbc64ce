"""Speaks OpenID Connect with the provider: the authorization code flow, with state, nonce and PKCE."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import HTTPException
from joserfc.errors import JoseError

from scorestream.settings import Settings

log = logging.getLogger(__name__)

CALLBACK = "/sign-in/callback"

_TIMEOUT_SECONDS = 10
_LONGEST_NAME = 200


class Attempt(NamedTuple):
    """What the provider's answer is checked against."""

    state: str
    nonce: str
    code_verifier: str


class Person(NamedTuple):
    subject: str
    name: str
    groups: list[str]


class Provider:
    """Its methods raise `HTTPException`, with words that anybody may see. The log has the cause."""

    def __init__(self, settings: Settings) -> None:
        self._groups_claim, self._callback = settings.oidc_groups_claim, settings.public_url + CALLBACK
        self._client = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret.get_secret_value() if settings.oidc_client_secret else None,
            issuer=settings.oidc_issuer,
            server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.replace(",", " ").split()])),
                "code_challenge_method": "S256",
                "timeout": _TIMEOUT_SECONDS,
            },
        )

    async def begin(self) -> tuple[str, Attempt]:
        """The address to send the browser to, and what `person` needs when it comes back."""
        with _explained():
            begun = await self._client.create_authorization_url(self._callback)
        return begun["url"], Attempt(*(begun[name] for name in Attempt._fields))

    async def person(self, code: str, attempt: Attempt) -> Person:
        """From the verified ID token. If that names no groups, the user info is asked for them."""
        with _explained():
            token = await self._client.fetch_access_token(
                self._callback, code=code, code_verifier=attempt.code_verifier
            )
            if not (verified := await self._client.parse_id_token(token, attempt.nonce)):
                raise ValueError("its answer has no ID token")
            claims = dict(verified)
            if self._groups(claims) is None and "userinfo_endpoint" in self._client.server_metadata:
                claims = await self._client.userinfo(token={**token, "userinfo": verified}) | claims
        return Person(str(claims["sub"]), _name(claims), self._groups(claims) or [])

    def _groups(self, claims: Mapping[str, Any]) -> list[str] | None:
        """Dots lead into an object, unless a claim has that very name."""
        found: Any = claims
        for name in [self._groups_claim] if self._groups_claim in claims else self._groups_claim.split("."):
            found = found.get(name) if isinstance(found, Mapping) else None
        if isinstance(found, list):
            return [group for group in found if isinstance(group, str)]
        return [found] if isinstance(found, str) else None


def _name(claims: Mapping[str, Any]) -> str:
    """Anybody can claim an address that the provider has not verified."""
    email = claims.get("email") if claims.get("email_verified") not in (False, "false") else None
    name = str(email or claims.get("preferred_username") or claims["sub"])
    return "".join(filter(str.isprintable, name))[:_LONGEST_NAME]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, AuthlibBaseError, JoseError, ValueError, RuntimeError) as error:
        log.warning("Signing in through the OpenID provider failed: %s: %.300s", type(error).__name__, error)
        if isinstance(error, httpx2.HTTPError):
            raise HTTPException(503, "the sign-in provider does not answer; the server's log says why") from None
        raise HTTPException(403, "the sign-in provider's answer was refused; the server's log says why") from None
