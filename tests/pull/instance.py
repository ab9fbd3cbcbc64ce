"""A mock of ServiceNow's Table API on loopback, with the ways in which a real one fails while it seems to succeed."""

import operator
import random
import re
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import orjson

from scorestream.clock import SECOND, to_datetime

PASSWORD, API_KEY, SECRET, REFRESH_TOKEN = "pass-w0rd", "key-4711", "client-s3cret", "refresh-0815"
CANCELLED = {"error": {"message": "Transaction cancelled: maximum execution time exceeded"}, "status": "failure"}

_TERM = re.compile(r"([a-z0-9_.]+)(>=|<=|>|<|=|IN)(.*)")
_TESTS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq}
_GRANTS = {
    "client_credentials": {},
    "password": {"password": PASSWORD},
    "refresh_token": {"refresh_token": REFRESH_TOKEN},
}


def stamp(instant):
    return f"{to_datetime(instant):%Y-%m-%d %H:%M:%S}"


class Instance:
    """It has the table `incident`. Its clock stands still unless it is given one, or a test moves `now`."""

    def __init__(self, now, clock=None):
        self.now, self.clock, self.lock = now, clock or (lambda: self.now), threading.RLock()
        self.rows, self.audit, self.deleted, self._ids = {}, [], [], random.Random(0)
        self.requests, self.tokens, self.grants = [], [], []
        self.before_request = lambda table, query: None  # it may give a status, headers and body to answer with
        self.hidden = set()  # ids that access rules take out after the limit
        self.unreadable = set()  # fields
        self.forbidden = set()  # tables
        self.no_range = set()  # fields whose comparisons and sorting are dropped
        self.invalid_finds_nothing = False
        self.zone_hours = 0  # how far east of UTC the literals in a query are taken to be
        self.most_rows = 10_000  # a longer answer runs out of time

    def insert(self, late=0, **fields):
        """With `late`, it is committed that long after it was stamped."""
        at, key = stamp(self.clock() - late), fields.get("sys_id") or self._id()
        own = {"sys_created_on": at, "sys_updated_on": at, "sys_mod_count": "0", "sys_class_name": "incident"}
        self.rows[key] = {"sys_id": key, "state": "open", "group": "", "active": "true", "notes": "", **own, **fields}
        return key

    def update(self, key, late=0, audited=True, **fields):
        row = self.rows[key]
        at, count = max(stamp(self.clock() - late), row["sys_updated_on"]), str(int(row["sys_mod_count"]) + 1)
        for name, value in fields.items() if audited else ():
            old, new = ({"true": "1", "false": "0"}.get(text, text) for text in (row[name], value))
            about = {"tablename": row["sys_class_name"], "documentkey": key, "fieldname": name, "sys_created_on": at}
            self.audit.append(
                {"sys_id": self._id(), "oldvalue": old, "newvalue": new, "record_checkpoint": count, **about}
            )
        row.update(fields, sys_updated_on=at, sys_mod_count=count)

    def delete(self, key, logged=True):
        row = self.rows.pop(key)
        if logged:
            about = {"tablename": row["sys_class_name"], "documentkey": key, "sys_created_on": stamp(self.clock())}
            self.deleted.append({"sys_id": self._id(), **about})
        return row

    def visible(self):
        return {key: row for key, row in self.rows.items() if key not in self.hidden}

    def token(self, form):
        wanted = {"client_id": "app", "client_secret": SECRET, **_GRANTS[form["grant_type"]]}
        if not wanted.items() <= form.items():
            return 401, {}, {"error": "server_error", "error_description": "access_denied"}
        self.grants.append(form["grant_type"])
        self.tokens.append(f"token-{len(self.grants)}")
        return 200, {}, {"access_token": self.tokens[-1], "expires_in": 1799}

    def get(self, table, asked, headers):
        query = asked.get("sysparm_query", "")
        self.requests.append((table, asked))
        if answer := self.before_request(table, query):
            return answer
        signed = ["Basic " + b64encode(f"reader:{PASSWORD}".encode()).decode(), *(f"Bearer {t}" for t in self.tokens)]
        if headers.get("Authorization") not in signed and headers.get("x-sn-apikey") != API_KEY:
            return 401, {}, {"error": {"message": "User Not Authenticated"}, "status": "failure"}
        if table in self.forbidden:
            return 403, {}, {"error": {"message": "User Not Authorized"}, "status": "failure"}
        tables = {"incident": self.rows.values(), "sys_audit": self.audit, "sys_audit_delete": self.deleted}
        if table not in tables:
            return 400, {}, {"error": {"message": f"Invalid table {table}"}, "status": "failure"}
        found, offset = self._matching(tables[table], query), int(asked.get("sysparm_offset", 0))
        page = found[offset : offset + int(asked["sysparm_limit"])]
        result = [self._shown(row, asked) for row in page if row["sys_id"] not in self.hidden]
        if len(page) > self.most_rows:
            return 200, {"X-Total-Count": len(found)}, {"result": [*result[:1], ""], **CANCELLED}
        return 200, {"X-Total-Count": len(found)}, {"result": result}

    def _matching(self, rows, query):
        conditions, *order = re.split(r"\^?ORDERBY", query)
        sides = [
            [_TERM.fullmatch(term).groups() for term in side.split("^") if term] for side in conditions.split("^NQ")
        ]
        valid = [[term for term in side if term[1] in ("=", "IN") or term[0] not in self.no_range] for side in sides]
        if valid != sides and self.invalid_finds_nothing:
            return []
        tests = [[self._test(*term) for term in side] for side in valid]
        found = [row for row in rows if any(all(test(row) for test in side) for side in tests)]
        return sorted(found, key=lambda row: [row[name] for name in order if name not in self.no_range])

    def _test(self, name, sign, value):
        if sign == "IN":
            values = set(value.split(","))
            return lambda row: row[name] in values
        if name.endswith("_on"):
            value = str(datetime.fromisoformat(value) - timedelta(hours=self.zone_hours))
        return lambda row: _TESTS[sign](row[name], value)

    def _shown(self, row, asked):
        names = asked["sysparm_fields"].split(",") if asked.get("sysparm_fields") else row
        walked = row | {"group.manager": row["group"] and f"head of {row['group']}"} if "group" in row else row
        shown = {name: walked[name] for name in names if name in walked and name not in self.unreadable}
        if asked.get("sysparm_display_value") == "all":
            return {name: {"value": value, "display_value": value.upper()} for name, value in shown.items()}
        return shown

    def _id(self):
        return f"{self._ids.getrandbits(128):032x}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(ConnectionError):  # clients are killed
            super().handle()

    def do_GET(self):
        address = urlsplit(self.path)
        with self.server.instance.lock:
            table = address.path.removeprefix("/api/now/v2/table/")
            answer = self.server.instance.get(table, dict(parse_qsl(address.query)), self.headers)
        self._answer(*answer)

    def do_POST(self):
        assert (self.path, self.headers["Content-Type"]) == ("/oauth_token.do", "application/x-www-form-urlencoded")
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self._answer(*self.server.instance.token(form))

    def _answer(self, status, headers, body):
        body = body if isinstance(body, bytes) else orjson.dumps(body)
        date = formatdate(self.server.instance.clock() // SECOND, usegmt=True)
        self.send_response_only(status)
        for name, value in {
            "Content-Type": "application/json",
            "Date": date,
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(instance=None):
    """The server, whose `instance` may be replaced, and whose `variables` lead a pull there."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.instance, server.block_on_close = instance, False
        given = {"URL": f"http://127.0.0.1:{server.server_port}", "USER": "reader", "PASSWORD": PASSWORD}
        server.variables = {f"SCORESTREAM_SERVICENOW_{name}": value for name, value in given.items()}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
