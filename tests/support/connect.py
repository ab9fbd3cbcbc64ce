"""Kafka Connect with one of Debezium's connectors, on loopback."""

import httpx

from scorestream.local.broker import JAVA_OPTIONS, BrokerUnavailable, free_port, kill_tethered, start_tethered
from scorestream.local.broker_jars import KAFKA_VERSION, cached_jars, find_java
from tests.support.servers import Unavailable
from tests.support.waiting import wait_for

DEBEZIUM_VERSION = "3.7.1.Final"

_JSON = "org.apache.kafka.connect.json.JsonConverter"


class Connect:
    """A standalone worker for a `with` block. `database` is `postgres` or `mariadb`.

    Entering does not wait for it, so that other servers can start meanwhile.
    """

    def __init__(self, database, brokers, folder):
        artifacts = [("org.apache.kafka", f"connect-{part}", KAFKA_VERSION) for part in ("runtime", "json")]
        artifacts.append(("io.debezium", f"debezium-connector-{database}", DEBEZIUM_VERSION))
        try:
            jars = cached_jars(f"connect-{KAFKA_VERSION}-{database}-{DEBEZIUM_VERSION}", artifacts)
            self._java = [find_java(), *JAVA_OPTIONS, "-cp", str(jars / "*")]
        except BrokerUnavailable as error:
            raise Unavailable(str(error)) from None
        self._url = f"http://127.0.0.1:{free_port()}"
        self._log = folder / "connect.log"
        self._connectors = {}
        self._process = None
        properties = {
            "bootstrap.servers": brokers,
            "listeners": self._url,
            "key.converter": _JSON,
            "value.converter": _JSON,
            "offset.storage.file.filename": "connect.offsets",
            "offset.flush.interval.ms": 10_000,
            "offset.flush.timeout.ms": 120_000,
            "task.shutdown.graceful.timeout.ms": 120_000,
            "plugin.discovery": "service_load",  # scanning every class takes many seconds
        }
        (folder / "connect.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        """After `kill`, its connectors go on from the offsets that were last flushed."""
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        self._process = start_tethered([*self._java, main, "connect.properties"], self._log)
        for name, config in self._connectors.items():
            self.add(name, config)

    def stop(self):
        """Returns when Kafka has all that the connectors have read."""
        self._process.terminate()
        self._process.wait(180)
        self.kill()

    def kill(self):
        process, self._process = self._process, None
        if process:
            kill_tethered(process)

    def await_ready(self):
        wait_for(self._answers, "Kafka Connect to start", timeout=180, interval=0.1)

    def add(self, name, config):
        self.await_ready()
        self._connectors[name] = config
        answer = self._ask("PUT", f"/connectors/{name}/config", json=config)
        assert answer.is_success, answer.text

    def check(self):
        """Fails with the trace of a connector that has failed, so that no wait for its messages has to time out."""
        for name in self._connectors:
            status = self._ask("GET", f"/connectors/{name}/status").json()
            for part in (status.get("connector", {}), *status.get("tasks", ())):
                assert part.get("state") != "FAILED", part["trace"]

    def _ask(self, method, path, **options):
        return httpx.request(method, self._url + path, timeout=120, trust_env=False, **options)

    def _answers(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            return self._ask("GET", "/health").is_success
        except httpx.TransportError:
            return False
