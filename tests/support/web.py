"""The API and the pages of a `Desk`, called in this process."""

from contextlib import closing, contextmanager
from itertools import count

from fastapi.testclient import TestClient

from scorestream.settings import Settings
from scorestream.storage import tokens
from scorestream.web.app import make_app
from scorestream.web.site import Site

_names = count(1)


def settings_of(desk, **more):
    return Settings(**{"config": desk.config, "store": desk.url, "http": "127.0.0.1:0"} | more)


@contextmanager
def client_of(desk, **settings):
    """It has every role until the desk's first token is made."""
    with closing(Site(settings_of(desk, **settings), desk.clock)) as site:
        yield TestClient(make_app(site), base_url="http://127.0.0.1", follow_redirects=False)


def token(desk, *roles, domains=()):
    with desk.store.write() as connection:
        return tokens.create(connection, f"token-{next(_names)}", roles, domains, desk.now)


def bearer(desk, *roles, domains=()):
    """The headers of a new token."""
    return {"Authorization": f"Bearer {token(desk, *roles, domains=domains)}"}
