"""The peers: how each is built and started.

The streaming peers take `BROKERS TOPIC RESULTS CHANGES plain|debezium single|pairs`, print "reading from" at their
first message and "caught up" after their last, and end. But for the bare consumer, they write cells (see `cells.py`) to
the topic RESULTS. Kafka Streams also takes `live` for CHANGES, and then runs until it is stopped.

ClickHouse and DuckDB write the daily history (see `history.py`) to a file, and are timed as whole commands.
"""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from scorestream.errors import ScorestreamError

_JAVA = ["java", "-Xms1g", "-Xmx4g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
_PYTHON = {"faust": "faust_tables", "bare": "bare", "clickhouse": "clickhouse_history", "duckdb": "duckdb_history"}


@cache
def command(peer: str) -> tuple[str, ...]:
    """Builds the peer, if it needs building."""
    if peer in _PYTHON:
        return sys.executable, "-m", f"{__name__}.{_PYTHON[peer]}"
    if not (shutil.which("mvn") and shutil.which("java")):
        raise ScorestreamError(f"{peer} needs Maven and a JDK, 17 or later. Leave it out with --contenders.")
    folder = Path(__file__).with_name(peer.replace("-", "_"))
    build = ["mvn", "--quiet", "--batch-mode", "compile", "dependency:copy-dependencies"]
    built = subprocess.run(build, cwd=folder, capture_output=True, text=True)
    if built.returncode:
        raise ScorestreamError(f"Could not build {peer}:\n{built.stdout}{built.stderr}")
    return *_JAVA, "-cp", os.pathsep.join(str(folder / "target" / part) for part in ("classes", "dependency/*")), "Peer"
