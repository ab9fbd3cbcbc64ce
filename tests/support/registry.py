"""A mock Schema Registry on loopback, and messages framed for it."""

from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from threading import Thread

import orjson

from scorestream.connectors.formats.registry import PREFIX

_USER = "me:opensesame"


@contextmanager
def schema_registry(entries):
    """Serves each of `entries` at the addresses that end in its key, and gives the variables that lead there."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            found = next((entry for key, entry in entries.items() if path.endswith(f"/{key}")), None)
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
            if self.headers["Authorization"] != f"Basic {b64encode(_USER.encode()).decode()}":
                status, body = 401, {"error_code": 401, "message": "Unauthorized"}
            elif found:
                is_text = found.get("schemaType") == "PROTOBUF"
                status, body = 200, found if is_text else {**found, "schema": orjson.dumps(found["schema"]).decode()}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(orjson.dumps(body))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {PREFIX + "URL": f"http://127.0.0.1:{server.server_port}", PREFIX + "BASIC_AUTH_USER_INFO": _USER}
        finally:
            server.shutdown()


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": name, "type": type} for name, type in fields.items()]}


def framed(id, value):
    return b"\x00" + id.to_bytes(4) + value


def avro_message(id, schema, value):
    from fastavro import schemaless_writer

    body = BytesIO()
    schemaless_writer(body, schema, value)
    return framed(id, body.getvalue())
