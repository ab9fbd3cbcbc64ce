"""Who is asking, and what they may see. Every route takes one of the annotations at the end as a parameter."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer

from scorestream.settings import is_loopback
from scorestream.storage import sessions, tokens
from scorestream.web import cookies
from scorestream.web.grants import Grant, domains_under
from scorestream.web.guard import host_name
from scorestream.web.site import Site

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


@dataclass(frozen=True)
class Visitor:
    site: Site
    name: str | None = None  # of the token or the person
    grants: tuple[Grant, ...] = ()
    domains: tuple[str, ...] = ()  # under the role that the route needs; none means all

    def may(self, role: str, *, by_domain: bool = False) -> bool:
        """`by_domain` says that what is asked for will be narrowed to the visitor's domains."""
        domains = domains_under(self.grants, role)
        return domains is not None and (by_domain or not domains)

    @property
    def actor(self) -> str:
        return self.name or "a local user"

    @property
    def allowed_domains(self) -> tuple[str, ...] | None:
        """As `parse_query` takes them."""
        return self.domains or None


Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
Basic = Annotated[
    HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False, description="Any name, and a token as password."))
]


def is_local(request: Request) -> bool:
    """Whether it came straight from this machine, to a server that listens nowhere else."""
    return (
        is_loopback(request.app.state.site.settings.http_host)
        and is_loopback(host_name(request.headers.get("host", "")))
        and not any(header in request.headers for header in _PROXY_HEADERS)
    )


def holder_of(site: Site, secret: str) -> Visitor:
    with site.store.read() as connection:
        token = tokens.find(connection, secret)
    if token is None:
        raise _unknown("that token is unknown or revoked")
    return Visitor(site, token.name, (Grant(roles=token.roles, domains=token.domains),))


def _signed_in(site: Site, secret: str) -> Visitor:
    with site.store.read() as connection:
        session = sessions.find(connection, secret, site.clock())
    if not (session and (grants := tuple(site.groups[group] for group in session.groups if group in site.groups))):
        raise _unknown("your session has ended; sign in again")
    return Visitor(site, session.name, grants)


def identify(request: Request, bearer: Bearer, basic: Basic) -> Visitor:
    """Until a store's first token is made, a local visitor has every role, unless there is an OpenID provider."""
    site: Site = request.app.state.site
    if bearer:
        return holder_of(site, bearer.credentials)
    if basic:
        return holder_of(site, basic.password)
    if is_local(request) and not site.groups:
        with site.store.read() as connection:
            if not tokens.every(connection):
                return Visitor(site, grants=(Grant(roles=tokens.ROLES),))
    if secret := cookies.read(request, cookies.SESSION):
        return _signed_in(site, secret)
    if secret := cookies.read(request, cookies.TOKEN):
        return holder_of(site, secret)
    raise _unknown("send a token as 'Authorization: Bearer TOKEN'; 'scorestream tokens create NAME' makes one")


@dataclass(frozen=True)
class Needs:
    """A route's rule. A visitor who is limited to domains is refused unless the route says that it narrows."""

    role: str
    by_domain: bool = False

    def __call__(self, request: Request, visitor: Annotated[Visitor, Depends(identify)]) -> Visitor:
        visitor = request.state.visitor = replace(visitor, domains=domains_under(visitor.grants, self.role) or ())
        if not visitor.may(self.role, by_domain=True):
            raise HTTPException(403, f"this needs the role {self.role}")
        if not visitor.may(self.role, by_domain=self.by_domain):
            raise HTTPException(403, "this spans all domains, and your access is limited to some")
        return visitor


async def anyone(request: Request) -> Visitor:
    return Visitor(request.app.state.site)


def _unknown(reason: str) -> HTTPException:
    return HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})


Anyone = Annotated[Visitor, Depends(anyone)]
Viewer = Annotated[Visitor, Depends(Needs("viewer"))]
Admin = Annotated[Visitor, Depends(Needs("admin"))]
KafkaAdmin = Annotated[Visitor, Depends(Needs("kafka_admin"))]
DomainViewer = Annotated[Visitor, Depends(Needs("viewer", by_domain=True))]
DomainKafkaAdmin = Annotated[Visitor, Depends(Needs("kafka_admin", by_domain=True))]
