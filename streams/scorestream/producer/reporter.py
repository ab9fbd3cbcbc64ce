"""Sends totals from a thread and a Kafka client of its own, so that it shares no queue or transaction with the user."""

import ctypes
import logging
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from multiprocessing.util import Finalize
from typing import Any, Literal, Protocol

import confluent_kafka

from scorestream.clock import DAY, Clock
from scorestream.producer.report import HourReport, Identity, Totals

log = logging.getLogger("scorestream.producer")

REPORT_EVERY = 5.0
REPORT_TIMEOUT = 3.0  # seconds that one round of reports, and so `close`, waits for the broker
RETRY_FOR = 7 * DAY

# How to reach the cluster is taken from the user's configuration; tuning, transactions and callbacks are not.
_CONNECTION = (
    *("bootstrap.servers", "metadata.broker.list", "client.", "broker.", "api.version.", "socket.", "allow.auto."),
    *("security.", "ssl.", "enable.ssl.", "sasl.", "enable.sasl.", "https.", "oauth_cb"),
)
_OWN = {
    "log_level": 0,
    "max.in.flight": 1,  # a retry that overtook a later report would be the one that compaction keeps
    "message.timeout.ms": 30_000,
    "topic.metadata.propagation.max.ms": 500,
}

Key = tuple[str, int]

_owners: "weakref.WeakValueDictionary[int, Owner]" = weakref.WeakValueDictionary()


class Reporter:
    """Every few seconds, sends the totals that the broker does not have yet. No method raises."""

    def __init__(
        self,
        config: Mapping[str, Any],
        topic: str,
        role: Literal["producer", "consumer"],
        identity: Identity,
        totals: Callable[[int], dict[Key, Totals]],
        clock: Clock,
        every: float = REPORT_EVERY,
    ) -> None:
        self._config = {name: value for name, value in config.items() if name.startswith(_CONNECTION)} | _OWN
        self._topic, self._totals, self._clock, self._every = topic, totals, clock, every
        self._report = partial(HourReport, role, identity, os.urandom(16).hex())
        self._sequence = 0
        self._delivered: dict[Key, Totals] = {}
        self._client: confluent_kafka.Producer | None = None
        self._credentials: tuple[str, str] | None = None
        self._troubled = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="scorestream-reporter", daemon=True)
        # Unlike `atexit`, this also runs when a `multiprocessing` child ends, and never in a forked copy.
        self._at_exit = Finalize(None, self.close, exitpriority=0)
        disown_in_children(self)
        self._thread.start()

    def set_sasl_credentials(self, username: str, password: str) -> None:
        self._credentials = (username, password)

    def stop(self) -> None:
        """Asks for a last report and returns at once."""
        self._stopping.set()

    def close(self) -> None:
        """Asks for a last report and waits for it, a few seconds at most."""
        self.stop()
        self._thread.join(REPORT_TIMEOUT + 1)

    def _disown(self) -> None:
        self._stopping = threading.Event()  # the parent's thread may have held its lock

    def _run(self) -> None:
        last = False
        while not last:
            last = self._stopping.wait(self._every)
            try:
                self._send_changes()
            except Exception as error:
                self._warn(error)
        if self._client is not None:
            self._client.purge()
            self._client.close()
        self._at_exit.cancel()

    def _send_changes(self) -> None:
        now = self._clock()
        totals = self._totals(now - RETRY_FOR)
        self._delivered = {key: sent for key, sent in self._delivered.items() if key in totals}
        changed = {key: counts for key, counts in totals.items() if self._delivered.get(key) != counts}
        if not changed:
            return
        if self._client is None:
            self._client = confluent_kafka.Producer(self._config)
        if self._credentials:
            self._client.set_sasl_credentials(*self._credentials)
        self._sequence += 1
        for key, counts in changed.items():
            report = self._report(self._sequence, now, *key, counts)
            self._client.produce(self._topic, report.encode(), report.key, callback=partial(self._note, key, counts))
        if self._client.flush(REPORT_TIMEOUT):
            self._warn("the broker did not answer in time")

    def _note(self, key: Key, counts: Totals, error: confluent_kafka.KafkaError | None, _: object) -> None:
        if error is None:
            self._delivered[key] = counts
            self._troubled = False
        else:
            self._warn(error.str())

    def _warn(self, cause: object) -> None:
        if not self._troubled:
            log.warning(
                "Statistics are not reaching the topic %s: %s. Other messages are not affected.", self._topic, cause
            )
        self._troubled = True


class Owner(Protocol):
    """Holds a Kafka client, which a forked child must not use or free, since its threads do not exist there."""

    def _disown(self) -> None:
        """Called in the child, right after the fork."""


def disown_in_children(owner: Owner) -> None:
    _owners[id(owner)] = owner


def _after_fork() -> None:
    for owner in _owners.values():
        # Never freed, not even at exit. Freeing a client joins its threads, whose ids the child's own threads reuse.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
        owner._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
