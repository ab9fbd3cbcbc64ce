"""Checks on every request before it reaches a route, and the headers of every answer."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scorestream.settings import Settings, is_loopback

MAX_BODY = 1 << 20

# An orchestrator and Prometheus ask for these by the address of the moment. Under such a name, metrics need a token.
_UNDER_ANY_NAME = ("/healthz", "/readyz", "/metrics")
_EMPTY = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"  # Plotly adds its rules to an empty <style>
_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY}; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._answers_to(host_name(host)) and scope["path"] not in _UNDER_ANY_NAME:
            return 400, "this server does not answer to that host name; SCORESTREAM_HTTP_HOSTS adds names"
        if origin is not None and origin.lower().partition("://")[2] != host:
            return 403, "requests from another origin are refused"
        if "transfer-encoding" in headers:
            return 411, "a body needs a Content-Length"
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return 413, f"a body holds at most {MAX_BODY:,} bytes"
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return 400, "an address cannot hold a NUL character"
        return None

    def _answers_to(self, name: str) -> bool:
        listed = self._settings.http_hosts.lower().replace(",", " ").split()
        if public := urlsplit(self._settings.public_url).hostname:
            listed.append(public)
        # On an outside address every request needs a token, which a page under a foreign name does not have.
        return is_loopback(name) or name in listed or not (listed or is_loopback(self._settings.http_host))


def host_name(host: str) -> str:
    """A Host header without its port. Empty if it is malformed."""
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
