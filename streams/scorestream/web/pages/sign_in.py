"""Signing in: the token goes into a cookie that scripts cannot read, and is checked on every request."""

import re
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from scorestream.web.access import COOKIE, Anyone, holder_of
from scorestream.web.rendering import render

router = APIRouter()

_OWN_ADDRESS = re.compile(r"/(?![/\\])[^\x00-\x1f]*")


async def _typed_token(request: Request) -> str:
    return parse_qs((await request.body()).decode("latin-1")).get("token", [""])[0].strip()


@router.get("/sign-in")
def form(request: Request, _: Anyone) -> Response:
    return render(request, "sign_in.html", problem=None)


@router.post("/sign-in")
def sign_in(
    request: Request,
    visitor: Anyone,
    secret: Annotated[str, Depends(_typed_token)],
    wanted: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    try:
        holder = holder_of(visitor.site, secret)
    except HTTPException as refusal:
        return render(request, "sign_in.html", status_code=403, problem=refusal.detail)
    wanted = wanted.removesuffix("?") if _OWN_ADDRESS.fullmatch(wanted) else "/"
    if wanted == "/" and not holder.may("viewer", by_domain=True):
        wanted = "/producers"
    answer = RedirectResponse(wanted, 303)
    encrypted = request.headers.get("origin", "").startswith("https:")
    answer.set_cookie(COOKIE, secret, httponly=True, samesite="lax", secure=encrypted)
    return answer


@router.post("/sign-out")
def sign_out(_: Anyone) -> Response:
    answer = RedirectResponse("/sign-in", 303)
    answer.delete_cookie(COOKIE)
    return answer
