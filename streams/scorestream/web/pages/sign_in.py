"""Signing in, with a token or through the OpenID provider, and signing out."""

import logging
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated
from urllib.parse import parse_qs, quote, unquote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from scorestream.errors import ScorestreamError
from scorestream.runtime.operations.domains import known_domains
from scorestream.storage import sessions
from scorestream.web import cookies
from scorestream.web.access import Anyone, holder_of
from scorestream.web.rendering import render
from scorestream.web.site import Site

if TYPE_CHECKING:
    from scorestream.web.oidc import Person

log = logging.getLogger(__name__)

router = APIRouter()

Wanted = Annotated[str, Query(alias="next")]

_OWN_ADDRESS = re.compile(r"/(?![/\\])[^\x00-\x1f]*")
_ATTEMPT_SECONDS = 600
_LONGEST_WANTED = 3000  # a cookie holds 4,096 bytes


async def _typed_token(request: Request) -> str:
    return parse_qs((await request.body()).decode("latin-1")).get("token", [""])[0].strip()


@router.get("/sign-in")
def form(request: Request, visitor: Anyone, wanted: Wanted = "/") -> Response:
    return _form(request, visitor.site, wanted)


@router.post("/sign-in")
def sign_in(
    request: Request, visitor: Anyone, secret: Annotated[str, Depends(_typed_token)], wanted: Wanted = "/"
) -> Response:
    try:
        holder_of(visitor.site, secret)
    except HTTPException as refusal:
        return _form(request, visitor.site, wanted, HTTPException(403, refusal.detail))
    answer = RedirectResponse(_own(wanted), 303)
    cookies.keep(request, answer, cookies.TOKEN, secret)
    _end_session(request, answer, visitor.site)
    return answer


@router.get("/sign-in/provider")
async def go_to_provider(request: Request, visitor: Anyone, wanted: Wanted = "/") -> Response:
    """The attempt is kept in a cookie, so only this browser can finish it, and it can do so at any server."""
    try:
        address, attempt = await visitor.site.provider.begin()
    except HTTPException as refusal:
        return _form(request, visitor.site, wanted, refusal)
    answer, back = RedirectResponse(address, 303), quote(wanted, safe="")
    kept = f"{attempt.nonce}.{attempt.code_verifier}.{back if len(back) <= _LONGEST_WANTED else ''}"
    cookies.keep(request, answer, _attempt_cookie(attempt.state), kept, _ATTEMPT_SECONDS)
    return answer


@router.get("/sign-in/callback")
async def return_from_provider(
    request: Request, visitor: Anyone, state: str = "", code: str = "", error: str = ""
) -> Response:
    from scorestream.web.oidc import Attempt

    site, kept = visitor.site, (cookies.read(request, _attempt_cookie(state)) or "").split(".", 2)
    if len(kept) != 3 or not all(kept[:2]):
        late = HTTPException(403, "that sign-in took too long, or began in another browser; try again")
        return _form(request, site, "/", late)
    nonce, code_verifier, wanted = map(unquote, kept)
    try:
        if error or not code:
            log.warning("The OpenID provider signed nobody in: %.100r", error)
            raise HTTPException(403, "the sign-in provider did not let you in")
        person = await site.provider.person(code, Attempt(state, nonce, code_verifier))
        answer = await run_in_threadpool(_admit, request, site, person, wanted)
    except HTTPException as refusal:
        answer = _form(request, site, wanted, refusal)
    cookies.drop(request, answer, _attempt_cookie(state))
    return answer


@router.post("/sign-out")
def sign_out(request: Request, visitor: Anyone) -> Response:
    answer = RedirectResponse("/sign-in", 303)
    cookies.drop(request, answer, cookies.TOKEN)
    _end_session(request, answer, visitor.site)
    return answer


def _admit(request: Request, site: Site, person: "Person", wanted: str) -> Response:
    if not (groups := site.groups.keys() & set(person.groups)):
        log.warning("Refused %s: SCORESTREAM_OIDC_GROUPS has none of the groups %.1000r", person.name, person.groups)
        raise HTTPException(403, f"the account {person.name} is in no group that has access")
    seconds = round(site.settings.oidc_session_hours * 3600)
    with site.store.write() as connection:
        if earlier := cookies.read(request, cookies.SESSION):
            sessions.end(connection, earlier)
        secret = sessions.begin(connection, person.name, groups, site.clock(), seconds)
    log.info("Signed in %s (subject %r), of the groups %s", person.name, person.subject, ", ".join(sorted(groups)))
    if domains := {domain for group in groups for domain in site.groups[group].domains}:
        with suppress(ScorestreamError), site.snapshot() as snapshot:
            for domain in sorted(domains - known_domains(snapshot)):
                log.warning("SCORESTREAM_OIDC_GROUPS names the domain %r, which has no records", domain)
    answer = RedirectResponse(_own(wanted), 303)
    cookies.keep(request, answer, cookies.SESSION, secret, seconds)
    cookies.drop(request, answer, cookies.TOKEN)
    return answer


def _end_session(request: Request, answer: Response, site: Site) -> None:
    if secret := cookies.read(request, cookies.SESSION):
        with site.store.write() as connection:
            sessions.end(connection, secret)
        cookies.drop(request, answer, cookies.SESSION)


def _form(request: Request, site: Site, wanted: str, refusal: HTTPException | None = None) -> Response:
    """The link to the provider is under the public address, since the attempt's cookie must be there."""
    return render(
        request,
        "sign_in.html",
        status_code=refusal.status_code if refusal else 200,
        problem=refusal and refusal.detail,
        wanted=_own(wanted),
        provider=site.groups and f"{site.settings.public_url}/sign-in/provider",
    )


def _own(wanted: str) -> str:
    return wanted.removesuffix("?") if _OWN_ADDRESS.fullmatch(wanted) else "/"


def _attempt_cookie(state: str) -> str:
    """One for each attempt, so that several tabs can sign in at once."""
    return f"scorestream_attempt_{state}"
