"""An instance's address and credentials. They come from the environment, and no message quotes a secret."""

import os
import re
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from scorestream.errors import ScorestreamError, UsageError

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_FITS_A_HEADER = re.compile(r"[!-~]+")


class InstanceError(ScorestreamError):
    """The instance cannot be read just now, or not with this account."""


@dataclass(frozen=True)
class Access:
    url: str
    auth: httpx.Auth = field(repr=False)
    variables: str  # how their names begin

    @property
    def is_local(self) -> bool:
        return urlsplit(self.url).hostname in _LOOPBACK


def access_to(instance: str | None) -> Access:
    """Raises `UsageError`, naming the variable that is missing or wrong."""
    prefix = "SCORESTREAM_SERVICENOW_" + (f"{instance.upper()}_" if instance else "")

    def needed(name: str, purpose: str) -> str:
        if not (text := _variable(prefix + name)):
            raise UsageError(f"set {prefix}{name}, or {prefix}{name}_FILE, to {purpose}")
        return text

    url = _checked(needed("URL", "the instance's address, such as https://acme.service-now.com"), prefix)
    user, key, client = (_variable(prefix + name) for name in ("USER", "API_KEY", "CLIENT_ID"))
    account = {"username": user, "password": needed("PASSWORD", "the user's password")} if user else {}
    auth: httpx.Auth
    if key and (user or client):
        raise UsageError(f"{prefix}API_KEY is set beside {prefix}{'USER' if user else 'CLIENT_ID'}; keep one of them")
    if key:
        if not _FITS_A_HEADER.fullmatch(key):
            raise UsageError(f"{prefix}API_KEY holds a space or another character that no key has")
        auth = _ApiKey(key)
    elif client:
        form = {"client_id": client, "client_secret": needed("CLIENT_SECRET", "the OAuth client's secret")}
        if token := _variable(prefix + "REFRESH_TOKEN"):
            form |= {"grant_type": "refresh_token", "refresh_token": token}
        else:
            form |= {"grant_type": "password" if user else "client_credentials", **account}
        auth = _OAuth(url, form, prefix)
    elif user:
        auth = httpx.BasicAuth(**account)
    else:
        raise UsageError(f"set {prefix}CLIENT_ID, {prefix}API_KEY or {prefix}USER to sign in to {url}")
    return Access(url, auth, prefix)


def _variable(name: str) -> str:
    if path := os.environ.get(f"{name}_FILE"):
        try:
            return Path(path).read_text(encoding="utf-8", errors="replace").strip()
        except OSError as error:
            raise UsageError(f"cannot read the file that {name}_FILE names: {error.strerror}") from None
    return os.environ.get(name, "")


def _checked(text: str, prefix: str) -> str:
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if not url.host or url.userinfo or url.query or url.path != "/":
        raise UsageError(f"{prefix}URL must be only the instance's address, such as https://acme.service-now.com")
    if url.scheme != "https" and (url.scheme != "http" or url.host not in _LOOPBACK):
        raise UsageError(f"{prefix}URL must begin with https://, since the credentials are sent there")
    return str(url).rstrip("/")


class _ApiKey(httpx.Auth):
    def __init__(self, key: str) -> None:
        self._key = key

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["x-sn-apikey"] = self._key
        yield request


class _OAuth(httpx.Auth):
    """It asks for a token when it has none, or when the instance has refused the one that it has."""

    requires_response_body = True

    def __init__(self, url: str, form: dict[str, str], variables: str) -> None:
        self._url, self._form, self._variables, self._token = f"{url}/oauth_token.do", form, variables, ""

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if self._token and (yield self._signed(request)).status_code != httpx.codes.UNAUTHORIZED:
            return
        answer = yield httpx.Request("POST", self._url, data=self._form, extensions=request.extensions)
        if answer.status_code in (httpx.codes.BAD_REQUEST, httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            grant = self._form["grant_type"]
            raise InstanceError(f"{self._url} refuses the '{grant}' grant; check the {self._variables}* variables")
        try:
            token = answer.json()["access_token"]
        except (ValueError, LookupError, TypeError):
            return  # the client judges this answer as it does any other, such as a 429
        if isinstance(token, str) and _FITS_A_HEADER.fullmatch(token):
            self._token = token
            yield self._signed(request)

    def _signed(self, request: httpx.Request) -> httpx.Request:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request
