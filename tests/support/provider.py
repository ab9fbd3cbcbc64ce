"""An OpenID provider on loopback, and a proxy that ends TLS in front of some servers."""

import json
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from itertools import cycle
from operator import attrgetter
from urllib.parse import urlsplit

import flask
import pytest
import trustme
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from joserfc.jwk import RSAKey
from oidc_provider_mock import User, run_server_in_thread
from oidc_provider_mock._app import OpenIDCode, storage

CLIENT_SECRET = "hunter2-of-the-client"
GROUPS = {
    "ops": {"roles": ["admin"]},
    "staff": {"roles": ["viewer"]},
    "emea": {"roles": ["admin"], "domains": ["emea"]},
    "apac": {"roles": ["viewer"], "domains": ["apac"]},
    "kafka": {"roles": ["kafka_admin"]},
}
PEOPLE = {
    "olga": {"email": "olga@example.com", "groups": ["ops", "choir"]},
    "emil": {"email": "olga@example.com", "email_verified": False, "groups": ["emea"], "realm": {"roles": "ops"}},
    "both": {"groups": ["emea", "apac"]},
    "mixed": {"groups": ["emea", "staff"]},
    "guest": {"groups": ["choir"]},
    "loner": {},
}


@contextmanager
def provider():
    """Gives the settings that name it, and the list of the forms with which it was asked for tokens."""
    people, asked = [User(sub=name, claims=claims) for name, claims in PEOPLE.items()], []
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(require_nonce=True, user_claims=people) as server:
        _fit_to_authlib(patch)

        @server.app.before_request
        def note():
            if flask.request.path.endswith("/token"):
                asked.append(flask.request.form.to_dict())

        settings = {
            "oidc_issuer": f"http://127.0.0.1:{server.server_port}",
            "oidc_client_id": "scorestream",
            "oidc_client_secret": CLIENT_SECRET,
            "oidc_groups": json.dumps(GROUPS),
        }
        yield settings, asked


def _fit_to_authlib(patch):
    """The mock's last release for Python 3.11 relies on names that Authlib has since moved."""
    for name in ("redirect_uri", "data"):
        patch.setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    patch.setattr(OpenIDCode, "get_client_claims", lambda *_: {"iss": flask.request.host_url.rstrip("/")})
    patch.setattr(OpenIDCode, "_get_id_token_signing_key", lambda *_: RSAKey.import_key(storage.jwk.as_dict(True)))


@contextmanager
def tls_proxy(servers):
    """Gives its address. Connections go in turn to the addresses that the list has by the first of them."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("localhost").configure_cert(context)
    turns = cycle(servers)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            to = urlsplit(next(turns))
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as outer,
                socket.create_connection((to.hostname, to.port)) as inner,
            ):
                while True:
                    ready = outer if outer.pending() else select.select([outer, inner], [], [])[0][0]
                    if not (data := ready.recv(65536)):
                        return
                    (inner if ready is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"https://localhost:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()
