"""A consumer's counts, reported in the same way as a producer's."""

import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scorestream.clock import HOUR, MINUTE, SECOND, Clock
from scorestream.producer.report import Identity, Totals
from scorestream.producer.reporter import Reporter

RATE_WINDOW = 5 * MINUTE


class ConsumerMeter:
    def __init__(self, config: Mapping[str, Any], report_topic: str | None, identity: Identity, clock: Clock) -> None:
        self._report_topic, self._clock = report_topic, clock
        self._hours: dict[tuple[str, int], Totals] = {}
        self._reads: defaultdict[str, deque[tuple[int, int]]] = defaultdict(deque)  # (when, messages until then)
        self._lock = threading.Lock()
        self._reporter = None
        if report_topic is not None:
            self._reporter = Reporter(config, report_topic, "consumer", identity, self._totals, clock)

    def record(self, topic: str, messages: int, size: int, lag: Mapping[int, int]) -> None:
        """Call it after each batch, and now and then when idle. `lag` is by assigned partition. It never blocks."""
        if topic == self._report_topic:
            return  # or each report that is read would cause another
        now = self._clock()
        key = (topic, now // HOUR * HOUR)
        with self._lock:
            before = self._hours.get(key, Totals())
            after = replace(before, messages=before.messages + messages, bytes=before.bytes + size, lag=dict(lag))
            behind = sum(lag.values())
            if not behind:
                self._reads[topic].clear()
            rate = self._rate(topic, now, messages)
            catch_up = 0.0 if not behind else round(behind / rate, 1) if rate else None
            self._hours[key] = replace(after, catch_up_seconds=catch_up)

    def close(self) -> None:
        if self._reporter:
            self._reporter.close()

    def _rate(self, topic: str, now: int, messages: int) -> float:
        """Messages a second, over the last few minutes or since the consumer was last caught up, if that is later."""
        reads = self._reads[topic]
        total = messages + (reads[-1][1] if reads else 0)
        reads.append((now, total))
        while len(reads) > 2 and reads[1][0] <= now - RATE_WINDOW:
            reads.popleft()
        since, total_then = reads[0]
        return (total - total_then) * SECOND / (now - since) if now > since else 0.0

    def _totals(self, since: int) -> dict[tuple[str, int], Totals]:
        with self._lock:
            self._hours = {key: totals for key, totals in self._hours.items() if key[1] >= since}
            return self._hours.copy()
