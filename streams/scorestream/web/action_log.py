"""Notes who made each change through the pages or the API."""

import logging
from collections.abc import AsyncIterator

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from scorestream.storage import actions
from scorestream.storage.actions import Action
from scorestream.storage.database import StoreError
from scorestream.web.access import Visitor

log = logging.getLogger(__name__)

# No other part of a body is noted, since it may name a record that is erased later.
_DETAILS = ("table", "rule", "ids", "all", "active", "since", "through", "from", "dry_run", "edit", "outcome")
_LONGEST_DETAIL = 300


async def note_action(request: Request) -> AsyncIterator[None]:
    """A dependency of every route. A request that is refused or fails raises at the `yield`, and is not noted."""
    yield
    if request.method == "POST" and (visitor := getattr(request.state, "visitor", None)):
        body = await request.json()
        given = [f"{name}={body[name]}" for name in _DETAILS if isinstance(body, dict) and name in body]
        detail = "".join(filter(str.isprintable, ", ".join(given)))[:_LONGEST_DETAIL]
        await run_in_threadpool(_store, visitor, Action(visitor.site.clock(), visitor.actor, request.url.path, detail))


def _store(visitor: Visitor, action: Action) -> None:
    log.info("%s called %s %s", action.actor, action.route, action.detail)
    try:
        with visitor.site.store.write() as connection:
            actions.add(connection, action)
    except StoreError as error:  # the change is made, so the answer must not say that it failed
        log.error("That call is missing from the list of actions: %s", error)
