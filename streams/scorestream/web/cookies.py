"""Cookies that scripts cannot read and other sites cannot post with."""

from fastapi import Request, Response

TOKEN, SESSION = "scorestream_token", "scorestream_session"


def read(request: Request, name: str) -> str | None:
    return request.cookies.get(_full_name(request, name))


def keep(request: Request, answer: Response, name: str, value: str, seconds: int | None = None) -> None:
    """Without `seconds`, it lasts until the browser is closed."""
    full_name = _full_name(request, name)
    secure = full_name != name or request.headers.get("origin", "").startswith("https:")
    answer.set_cookie(full_name, value, max_age=seconds, httponly=True, samesite="lax", secure=secure)


def drop(request: Request, answer: Response, name: str) -> None:
    keep(request, answer, name, "", 0)


def _full_name(request: Request, name: str) -> str:
    """A browser takes a cookie with this prefix only over TLS, and never from a neighbouring host."""
    public: str = request.app.state.site.settings.public_url
    return f"__Host-{name}" if public.startswith("https:") else name
