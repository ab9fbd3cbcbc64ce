"""PgBouncer on loopback, in front of a PostgreSQL server of the tests."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from scorestream.local.broker import free_port
from tests.support.servers import skip_or_fail
from tests.support.waiting import wait_for

# Going round the server's sessions in turn shows at once whatever a client leaves behind in one.
_CONFIG = """
[databases]
{url.database} = host={url.host} port={url.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = {folder}/users
pool_mode = {mode}
server_round_robin = 1
server_login_retry = 0
"""


@contextmanager
def pgbouncer(database_url, mode="transaction"):
    """Gives the URL of that database through the pooler."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        skip_or_fail("this test needs Debian's package 'pgbouncer'")
    url, port = sa.make_url(database_url), free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "pgbouncer.ini")
        config.write_text(_CONFIG.format(url=url, port=port, mode=mode, folder=folder))
        Path(folder, "users").write_text(f'"{url.username}" ""\n')
        Path(folder).chmod(0o755)
        user = ["--user=nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
        with subprocess.Popen([program, *user, config]) as server:

            def listens():
                assert server.poll() is None
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", port)) == 0

            try:
                wait_for(listens, interval=0.01)
                yield url.set(port=port).render_as_string()
            finally:
                server.kill()
