"""A real single-node Apache Kafka on loopback, for trials and tests."""

import base64
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from scorestream.errors import ScorestreamError
from scorestream.local.broker_jars import BrokerUnavailable, find_jars, find_java

__all__ = ["BrokerUnavailable", "LocalBroker", "free_port"]

HOST = "127.0.0.1"

_START_SECONDS = 180
_STOP_SECONDS = 30
_CONFIG = "scorestream-broker.properties"  # written anew at each start, so not a name that a user's own file has
_READY = "Kafka Server started"

_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "log.dirs": "kafka",
    "auto.create.topics.enable": "false",
    # Retention and rolling go by the messages' own times, which may lie years back.
    "log.retention.ms": "-1",
    "log.roll.hours": str(100 * 365 * 24),
    # One small node
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "metadata.max.idle.interval.ms": "0",  # or an idle broker writes to its disk twice a second
    # Starting and stopping each wait for a heartbeat or two.
    "broker.heartbeat.interval.ms": "250",
    # After a crash, the new broker waits this long for the old one to be given up.
    "broker.session.timeout.ms": "3000",
}

JAVA_OPTIONS = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
]

# Becomes the command, and leaves behind a watcher of standard input. That pipe closes however our process ends, also
# by SIGKILL, and the watcher then kills its own process group: itself and the JVM.
_TETHER = 'exec 3<&0; (read _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null'


def free_port(wanted: int = 0) -> int:
    """`wanted`, or any port for 0, if it can be listened on. Raises `OSError` if not."""
    with socket.create_server((HOST, wanted)) as server:
        return int(server.getsockname()[1])


def start_tethered(command: list[str], log: Path) -> subprocess.Popen[bytes]:
    """Starts a program that never outlives this process. It runs in the folder of `log`, which it writes anew."""
    with log.open("wb") as output:
        return subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, "sh", *command],
            cwd=log.parent,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def kill_tethered(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()  # closes the tether


class LocalBroker:
    """Runs from `start` to `stop`, or for a `with` block, and never outlives this process.

    Started again, it has the same port and data. Without `data` it uses a temporary folder, which `close` removes.
    `properties` override the server's, and may be changed between starts.
    """

    def __init__(self, port: int = 0, data: Path | None = None, properties: Mapping[str, str] | None = None) -> None:
        self.port = port or free_port()
        self.controller_port = free_port()
        self.data = data or Path(tempfile.mkdtemp(prefix="scorestream-broker-"))
        self.properties = dict(properties or {})
        self._temporary = data is None
        self._process: subprocess.Popen[bytes] | None = None
        self._held = ExitStack()

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def pid(self) -> int | None:
        """The JVM's, while it is started."""
        return self._process.pid if self._process else None

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Self:
        """Returns once clients are served. Raises `BrokerUnavailable` if this machine cannot run Kafka."""
        if self._process:
            return self
        if sys.platform == "win32":
            raise BrokerUnavailable("the local broker does not run on Windows; use WSL, or name a Kafka with --brokers")
        java = [find_java(), *JAVA_OPTIONS, "-cp", str(find_jars() / "*")]
        try:
            self._prepare()
            if not (self.data / "kafka" / "meta.properties").exists():
                self._format(java)
            self._await_ready(self._spawn([*java, "kafka.Kafka", _CONFIG]))
        except BaseException:
            self.kill()
            raise
        return self

    def wait(self) -> None:
        """Blocks while the broker runs, and raises if it ends by itself."""
        if self._process:
            raise self._failure(f"ended with status {self._process.wait()}")

    def stop(self) -> None:
        """Shuts down in good order, and keeps the data."""
        try:
            if self._process:
                self._process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        """Ends the broker at once, as a crash would, and keeps the data."""
        self._end_process()
        self._held.close()

    def close(self) -> None:
        if self._temporary:
            self.kill()
            shutil.rmtree(self.data, ignore_errors=True)
        else:
            self.stop()

    def _prepare(self) -> None:
        import fcntl

        try:
            free_port(self.port)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise ScorestreamError(f"cannot listen on {self.address}: {reason}; choose another --port") from None
        controller = f"{HOST}:{self.controller_port}"
        addresses = {
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
        }
        # A properties file reads JSON's escapes.
        lines = [
            f"{key}={json.dumps(text)[1:-1]}\n" for key, text in (_PROPERTIES | addresses | self.properties).items()
        ]
        try:
            self.data.mkdir(parents=True, exist_ok=True)
            lock = self._held.enter_context((self.data / "broker.lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (self.data / _CONFIG).write_text("".join(lines))
        except BlockingIOError:
            raise ScorestreamError(f"another broker is using {self.data}; choose another --data") from None
        except OSError as error:
            raise ScorestreamError(f"cannot keep the broker's data in {self.data}: {error.strerror}") from None

    def _format(self, java: list[str]) -> None:
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", f"--config={_CONFIG}"]
        if self._spawn(command).wait():
            raise self._failure("could not format its storage")
        self._end_process()

    def _spawn(self, command: list[str]) -> subprocess.Popen[bytes]:
        self._process = start_tethered(command, self._log)
        return self._process

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process:
            kill_tethered(process)

    def _await_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while _READY not in self._log.read_text(errors="replace"):
            if process.poll() is not None:
                raise self._failure("did not start")
            if time.monotonic() > deadline:
                raise self._failure(f"did not start within {_START_SECONDS} s")
            time.sleep(0.05)

    @property
    def _log(self) -> Path:
        return self.data / "broker.log"

    def _failure(self, what: str) -> ScorestreamError:
        causes = re.findall(r"(?:Exception|Error): (.+)", self._log.read_text(errors="replace"))
        cause = f": {causes[-1]}" if causes else ""
        return ScorestreamError(f"the broker {what}{cause}" + ("" if self._temporary else f" (see {self._log})"))
