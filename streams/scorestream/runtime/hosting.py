"""`install`: runs the pipeline inside a user's own Faust app."""

import asyncio
import logging
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

import faust
import mode
from pydantic import SecretStr

from scorestream.clock import system_clock
from scorestream.connectors.kafka.admin import AccessDenied, Admin, TopicMissing
from scorestream.connectors.kafka.config import librdkafka_log, user_properties
from scorestream.errors import UsageError
from scorestream.model.definitions.load import load
from scorestream.runtime import models
from scorestream.runtime.app import add_agents, find_agents
from scorestream.runtime.run import start
from scorestream.runtime.worker import Stopped, Worker
from scorestream.settings import Settings, load_settings


def install(app: faust.App, config: str | Path | None = None, **settings: Any) -> "Pipeline":
    """Adds the pipeline's agents to `app`. It reads the definitions in `config`, and opens nothing until `app` starts.

    `settings`, such as `store` or `roles`, win over the `SCORESTREAM_*` variables of the same names.
    """
    if unknown := settings.keys() - Settings.model_fields.keys():
        raise UsageError(f"install() has no setting '{min(unknown)}'")
    chosen = load_settings(**settings, **({"config": Path(config).absolute()} if config else {}))
    if f"{chosen.name}.health" in app.agents:
        raise UsageError(f"this app already has a pipeline named '{chosen.name}'; give the second another name=")
    librdkafka_log.setLevel(librdkafka_log.level or logging.CRITICAL)  # or it logs an outage 20 times a second
    return Pipeline(app, chosen)


class Pipeline(mode.Service):
    """`scores`, `alerts` and `dead_letters` are the topics for the user's agents."""

    def __init__(self, app: faust.App, settings: Settings) -> None:
        super().__init__()
        self._app, self._definitions, self._worker = app, load(settings.config), Worker(settings, system_clock)
        self._agents_ended = add_agents(app, self._worker, find_agents(settings))
        self.scores = app.topic(settings.topic("scores"), schema=models.Schema(models.Report))
        self.alerts = app.topic(settings.topic("alerts"), schema=models.Schema(models.Alert))
        self.dead_letters = app.topic(settings.topic("dead-letters"), schema=models.Schema(models.DeadLetter))
        app.add_dependency(self)  # it starts before Faust's consumer, which would have the broker create our topics
        app.on_before_shutdown.connect(self._drain)  # Faust cancels its agents next

    async def on_start(self) -> None:
        if not (self._app.producer_only or self._app.client_only):
            worker = self._worker
            worker.settings = _with_broker_of(self._app, worker.settings)
            with suppress(Stopped):
                await worker.call(start, worker, self._definitions, name="starting", timed=False)
                await worker.call(_ensure_alerts_topic, worker.settings, name="starting", timed=False)
            self.add_future(self._crash_on_failure())

    async def on_stop(self) -> None:
        await asyncio.to_thread(self._worker.join)
        await asyncio.to_thread(self._worker.closing.close)

    async def _crash_on_failure(self) -> None:
        await self._agents_ended()
        if self._worker.failure:
            self._crashing = asyncio.create_task(self._stop_and_crash(self._worker.failure))  # it outlives this service

    async def _stop_and_crash(self, failure: BaseException) -> None:
        """A crash ends the thread of Faust's consumer, so that a commit after it would wait for ever."""
        try:
            await self._app.stop()
        finally:
            await self._app.crash(failure)

    async def _drain(self, *_: object, **__: object) -> None:
        self._worker.stop()
        await self._agents_ended()


def _ensure_alerts_topic(settings: Settings) -> None:
    """The user's agents may listen to it before the definitions have any alert."""
    if not settings.read_only:
        with Admin(settings) as admin, suppress(AccessDenied, TopicMissing):
            admin.ensure_own_topics(["alerts"])


def _with_broker_of(app: faust.App, settings: Settings) -> Settings:
    """The app's brokers and login, unless the settings name brokers. Client properties win over the login's."""
    given, login = user_properties(settings), app.conf.broker_credentials
    if "brokers" in settings.model_fields_set or "bootstrap.servers" in given:
        return settings
    found = {"security.protocol": login.protocol.value} if login else {}
    if isinstance(login, faust.SASLCredentials):
        found |= {"sasl.mechanism": login.mechanism.value, "sasl.username": login.username or ""}
        found["sasl.password"] = login.password or ""
    elif login and not isinstance(login, faust.SSLCredentials) and "sasl.mechanism" not in given:
        raise UsageError(f"cannot take over the app's {type(login).__name__}; set SCORESTREAM_KAFKA_SASL_* variables")
    context = getattr(login, "ssl_context", None) or getattr(login, "context", None)
    if context and "ssl.ca.location" not in given and (authorities := context.get_ca_certs(binary_form=True)):
        found["ssl.ca.pem"] = "".join(map(ssl.DER_cert_to_PEM_cert, authorities))
    brokers = ",".join(f"{url.host_subcomponent}:{url.port or 9092}" for url in app.conf.broker_consumer)
    properties = {name: SecretStr(value) for name, value in found.items() if name not in given}
    return settings.model_copy(update={"brokers": brokers, "kafka": properties | settings.kafka})
