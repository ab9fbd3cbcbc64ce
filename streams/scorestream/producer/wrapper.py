"""`confluent_kafka.Producer`, with hourly statistics and limits."""

import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaException

from scorestream.clock import HOUR, SECOND, Clock, system_clock
from scorestream.errors import ScorestreamError, UsageError
from scorestream.producer.counting import HourlyCounts, OnDelivery, counter, size_of, size_of_headers
from scorestream.producer.limits import Allowance, ProducerLimitError
from scorestream.producer.report import Identity, default_topic
from scorestream.producer.reporter import REPORT_EVERY, REPORT_TIMEOUT, Reporter, disown_in_children

_produce: Callable[..., None] = confluent_kafka.Producer.produce


class Producer(confluent_kafka.Producer):
    """A `confluent_kafka.Producer` that counts what the broker acknowledged, by topic and UTC hour, and reports it.

    Keyword arguments other than those named here are client configuration, as they are for the base class.
    A message is counted when `poll`, `flush` or `close` serves its delivery report.
    """

    __slots__ = (
        "__weakref__",
        "_allowance",
        "_at_exit",
        "_counters",
        "_counts",
        "_default_callback",
        "_hour",
        "_hour_ends",
        "_inherited",
        "_latest",
        "_only_errors",
        "_reporter",
        "_seconds",
    )

    _counters: dict[str, OnDelivery]  # by topic, for sends with no headers and no callback of their own
    _latest: tuple[str, int, OnDelivery | None, Any]  # topic, header bytes, callback and counter of the last other send

    def __init__(
        self,
        config: dict[str, Any] | None = None,
        /,
        *,
        producer_type: str = "SCRIPT_V1",
        producer_table: str = "",
        producer_id: str | None = None,
        domain: str = "global",
        max_message_bytes: int | None = None,
        max_messages_per_hour: int | None = None,
        max_bytes_per_hour: int | None = None,
        report: bool = True,
        report_topic: str | None = None,
        report_every: float = REPORT_EVERY,
        clock: Clock | None = None,
        **more_config: Any,
    ) -> None:
        config = {**(config or {}), **more_config}
        producer_id = producer_id or str(config.get("client.id") or Path(sys.argv[0]).name or "python")
        identity = Identity(producer_type, producer_table, producer_id, domain)
        if not report_every > 0:
            raise UsageError("report_every must be above 0 seconds. To switch reports off, pass report=False.")
        limits = (max_message_bytes, max_messages_per_hour, max_bytes_per_hour)
        self._allowance = None if limits == (None, None, None) else Allowance(*limits)
        # Counting needs every delivery report, so this setting is applied to the user's callbacks only.
        self._only_errors = str(config.pop("delivery.report.only.error", False)).lower() == "true"
        self._default_callback: OnDelivery | None = config.get("on_delivery")
        super().__init__(config)

        self._seconds = time.time if clock is None else lambda: clock() / SECOND
        self._counts = HourlyCounts()
        self._inherited = False
        self._start_hour()
        self._reporter = None
        if report and ("bootstrap.servers" in config or "metadata.broker.list" in config):
            topic = report_topic or default_topic()
            self._reporter = Reporter(
                config, topic, "producer", identity, self._counts.totals, clock or system_clock, report_every
            )
            weakref.finalize(self, self._reporter.stop).atexit = False
        self._at_exit = Finalize(self, _flush_at_exit, [weakref.ref(self)], exitpriority=1)
        disown_in_children(self)

    def produce(
        self,
        topic: str,
        value: str | bytes | None = None,
        key: str | bytes | None = None,
        partition: int = -1,
        callback: OnDelivery | None = None,
        on_delivery: OnDelivery | None = None,
        timestamp: int = 0,
        headers: Any = None,
    ) -> None:
        """As in the base class, but may also raise `ProducerLimitError`."""
        # The base method takes half a microsecond, so the usual send makes no further call and no new object.
        if self._seconds() >= self._hour_ends:
            self._start_hour()
        if callback is None:
            callback = on_delivery
        if callback is None and headers is None:
            count = self._counters.get(topic) or self._counters.setdefault(topic, self._counter(topic, 0, None))
        else:
            header_bytes = 0 if headers is None else size_of_headers(headers)
            last_topic, last_bytes, last_callback, count = self._latest
            if callback is not last_callback or header_bytes != last_bytes or topic != last_topic:
                count = self._counter(topic, header_bytes, callback)
                self._latest = (topic, header_bytes, callback, count)
        try:
            if self._allowance is None:
                if headers is None and timestamp == 0:
                    _produce(self, topic, value, key, partition, count)
                else:
                    _produce(self, topic, value, key, partition, count, None, timestamp, headers)
                return
            hour, sizes = self._hour, [size_of(key) + size_of(value) + size_of_headers(headers or ())]
            self._allowance.take(hour, sizes)
            try:
                _produce(self, topic, value, key, partition, count, None, timestamp, headers)
            except BaseException:
                self._allowance.give_back(hour, sizes)
                raise
        except (KafkaException, ProducerLimitError):
            self._counts.of(topic, self._hour).failed += 1
            raise

    def produce_batch(
        self,
        topic: str,
        messages: list[dict[str, Any]],
        partition: int = -1,
        callback: OnDelivery | None = None,
        on_delivery: OnDelivery | None = None,
    ) -> int:
        """As in the base class, which drops headers. A limit refuses the whole batch."""
        if self._seconds() >= self._hour_ends:
            self._start_hour()
        hour, counts = self._hour, self._counts.of(topic, self._hour)
        copies = [{**message, "_error": None} for message in messages]
        for copy in copies:
            if copy.get("callback") is not None:
                copy["callback"] = self._counter(topic, 0, copy["callback"])
        count = self._counter(topic, 0, on_delivery if callback is None else callback)

        def sizes(batch: list[dict[str, Any]]) -> list[int]:
            return [size_of(message.get("key")) + size_of(message.get("value")) for message in batch]

        if self._allowance:
            try:
                self._allowance.take(hour, sizes(copies))
            except ProducerLimitError:
                counts.failed += len(copies)
                raise
        unqueued = copies
        try:
            queued = super().produce_batch(topic, copies, partition, count)
            unqueued = [copy for copy in copies if copy["_error"] is not None]
        finally:
            if self._allowance:
                self._allowance.give_back(hour, sizes(unqueued))
        for message, copy in zip(messages, copies, strict=True):
            if copy["_error"] is not None:
                message["_error"] = copy["_error"]
                counts.failed += copy["_error"].code() != confluent_kafka.KafkaError._QUEUE_FULL
        return queued

    def begin_transaction(self) -> None:
        super().begin_transaction()
        self._counts.begin()
        self._drop_counters()

    def commit_transaction(self, timeout: float = -1) -> None:
        super().commit_transaction(timeout)
        self._counts.end(committed=True)

    def abort_transaction(self, timeout: float = -1) -> None:
        super().abort_transaction(timeout)
        self._counts.end(committed=False)

    def set_sasl_credentials(self, username: str, password: str) -> None:
        super().set_sasl_credentials(username, password)
        if self._reporter:
            self._reporter.set_sasl_credentials(username, password)

    def close(self) -> bool:
        """As in the base class; then sends the last report, and waits a few seconds at most for that."""
        if self._inherited:
            return True
        closed = super().close()
        self._at_exit.cancel()
        self._counts.end(committed=False)
        if self._reporter:
            self._reporter.close()
        return closed

    def __exit__(self, exc_type: Any, exc_value: Any, exc_traceback: Any) -> None:
        self.close()

    def _counter(self, topic: str, header_bytes: int, callback: OnDelivery | None) -> OnDelivery:
        if callback is None:
            callback = self._default_callback
        return counter(self._counts.of(topic, self._hour), header_bytes, callback, self._only_errors)

    def _start_hour(self) -> None:
        if self._inherited:
            raise ScorestreamError("This producer was made before a fork and cannot send. Make one in each process.")
        self._hour = int(self._seconds()) * SECOND // HOUR * HOUR
        self._drop_counters()
        self._hour_ends = (self._hour + HOUR) / SECOND

    def _disown(self) -> None:
        """A send from the child would be queued and never leave. So it is led to `_start_hour`, which refuses."""
        self._inherited, self._hour_ends = True, 0.0

    def _drop_counters(self) -> None:
        self._counters = {}
        self._latest = ("", -1, None, None)


def _flush_at_exit(reference: "weakref.ref[Producer]") -> None:
    """Serves the delivery reports that a program left behind, or its last messages would arrive uncounted."""
    producer = reference()
    if producer is not None and producer._reporter:
        with suppress(Exception):
            producer.flush(REPORT_TIMEOUT)
