"""Renders pages from templates, and escapes whatever they print."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Query, Request
from fastapi.responses import HTMLResponse

from scorestream import features, wording
from scorestream.errors import ScorestreamError
from scorestream.runtime.operations.staleness import Staleness, staleness
from scorestream.web.site import Site

PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]


@dataclass(frozen=True)
class NavigationLink:
    """An entry in the navigation, shown to those whom its page's rule lets in."""

    title: str
    path: str
    order: int = 50  # lower comes first


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), *features.FOLDER.glob("*/")]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
for _words in (wording.number, wording.cell, wording.heading, wording.period, wording.sentence, wording.moment):
    _templates.filters[_words.__name__] = _words
_templates.tests["isodate"] = lambda text: bool(re.match(r"\d{4}-\d\d-\d\d", text or ""))
_templates.filters["exact"] = wording.exact
_templates.filters["segment"] = lambda text: quote(text, safe="")


def render(request: Request, template: str, *, status_code: int = 200, **values: Any) -> HTMLResponse:
    """A template also gets `visitor`, and `here(**changes)`: this page's address with some parameters changed.

    `only(*names, **changes)` keeps just the named ones.
    """

    def here(**changes: object) -> str:
        kept = [(name, value) for name, value in request.query_params.multi_items() if name not in changes and value]
        changed = [(name, value) for name, value in changes.items() if value is not None]
        return "?" + urlencode([*kept, *changed], doseq=True)

    def only(*names: str, **changes: object) -> str:
        return here(**dict.fromkeys(request.query_params.keys() - set(names)) | changes)

    visitor = getattr(request.state, "visitor", None)
    navigation = navigation_of(request)
    shared = {"request": request, "visitor": visitor, "navigation": navigation, "here": here, "only": only}
    if visitor and status_code == 200:
        shared["staleness"] = _staleness(visitor.site)
    return HTMLResponse(filled_template(template, **shared | values), status_code)


def filled_template(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def navigation_of(request: Request) -> list[NavigationLink]:
    """The pages that the visitor may open."""
    visitor = getattr(request.state, "visitor", None)
    links = request.app.state.navigation
    return [link for link, rule in links if visitor and visitor.may(rule.role, by_domain=rule.by_domain)]


def _staleness(site: Site) -> Staleness | None:
    with suppress(ScorestreamError), site.store.read() as connection:  # some pages work on an empty store
        return staleness(connection, site.clock())
    return None
