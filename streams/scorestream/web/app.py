"""The application: every module of `routes` and `pages`, behind the guard."""

import importlib
import logging
import pkgutil
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from scorestream import features
from scorestream.errors import ScorestreamError, UsageError
from scorestream.query.selection import ForeignDomain
from scorestream.storage.database import StoreAway
from scorestream.web import pages, routes
from scorestream.web.access import Needs, anyone
from scorestream.web.action_log import note_action
from scorestream.web.guard import Guard
from scorestream.web.large_answers import LargeAnswerQueue
from scorestream.web.listing import json_answer
from scorestream.web.rendering import NavigationLink, navigation_of, render
from scorestream.web.site import Site

log = logging.getLogger(__name__)


class Failure(BaseModel):
    error: str


def make_app(site: Site) -> FastAPI:
    """`app.state.rules` pairs every route with its rule, or with None if anyone may call it."""
    app = FastAPI(
        title="Scorestream",
        version=version("scorestream"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # both viewers load their scripts from outside
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Failure, "description": "Refused, with the reason"}},
    )
    app.state.site, app.state.rules = site, []
    links: list[NavigationLink] = []
    noted = [Depends(note_action, scope="function")]
    for package in (routes, pages):
        for module in _modules(package):
            app.include_router(module.router, include_in_schema=package is routes, dependencies=noted)
            app.state.rules += [(route, _rule_of(route)) for route in module.router.routes]
            links += getattr(module, "NAVIGATION", [])
    rules = {route.path: rule for route, rule in app.state.rules if "GET" in route.methods}
    app.state.navigation = [(link, rules[link.path]) for link in sorted(links, key=lambda link: link.order)]
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (ScorestreamError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(LargeAnswerQueue)
    app.add_middleware(Guard, settings=site.settings)
    return app


def _modules(package: ModuleType) -> Iterator[ModuleType]:
    """Those in `routes` or `pages`, and the features' modules of that name."""
    own = [found.name for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")]
    return map(importlib.import_module, [*own, *features.modules(package.__name__.rpartition(".")[2])])


def _rule_of(route: APIRoute) -> Needs | None:
    for dependency in route.dependant.dependencies:
        if isinstance(dependency.call, Needs):
            return dependency.call
        if dependency.call is anyone:
            return None
    raise TypeError(f"{route.path} does not say who may call it; give it a parameter from web.access")


def _refuse(request: Request, error: Exception) -> Response:
    status, reason = _explained(request, error)
    if request.url.path.startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return json_answer({"error": reason}, status, getattr(error, "headers", None))
    if status == 401:
        return RedirectResponse(f"/sign-in?{urlencode({'next': f'{request.url.path}?{request.url.query}'})}", 303)
    if status == 403 and request.url.path == "/" and (own := navigation_of(request)) and own[0].path != "/":
        return RedirectResponse(own[0].path, 303)
    return render(request, "refused.html", status_code=status, status=status, reason=reason)


def _explained(request: Request, error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 400, "; ".join(map(_complaint, error.errors()))
    if isinstance(error, UsageError):
        return 403 if isinstance(error, ForeignDomain) else 400, str(error)
    visitor = getattr(request.state, "visitor", None)
    status = 503 if isinstance(error, StoreAway) or visitor is None else 409
    if visitor and not visitor.domains:
        return status, str(error)
    # The text may name the store's address, or quote a record of any domain.
    log.warning("Could not answer %s: %s", request.url.path, error)
    return status, "the store cannot answer this just now; the server's log says why"


def _complaint(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "json_invalid":
        return f"the body is not valid JSON: {problem['ctx']['error']}"
    if place := ".".join(map(str, problem["loc"][1:])):
        return f"{place}: {problem['msg']}"
    if problem["type"] == "missing" or isinstance(problem["input"], bytes):  # bytes were not sent as JSON
        return (
            "the request needs a JSON body, with 'Content-Type: application/json'; send {} if there is nothing to give"
        )
    return f"the body: {problem['msg']}"
