"""A producer's counts, by topic and by the UTC hour in which `produce` was called."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from confluent_kafka import KafkaError, Message

from scorestream.producer.report import Totals

OnDelivery = Callable[[KafkaError | None, Message], None]


@dataclass(slots=True, eq=False)
class Tally:
    messages: int = 0
    bytes: int = 0
    failed: int = 0
    aborted: int = 0


def counter(tally: Tally, header_bytes: int, callback: OnDelivery | None, only_errors: bool) -> OnDelivery:
    """A delivery callback that counts, then calls the user's. Delivery reports lack headers, hence `header_bytes`."""
    on_success = None if only_errors else callback

    def count(error: KafkaError | None, message: Message) -> None:
        if error is None:
            key = message.key()
            size = len(message) + header_bytes if key is None else len(message) + len(key) + header_bytes
            # CPython switches threads only at calls and loops, so these two lines are one step and need no lock.
            tally.messages += 1
            tally.bytes += size
            if on_success is not None:
                on_success(None, message)
        else:
            tally.failed += 1
            if callback is not None:
                callback(error, message)

    return count


class Ledger:
    """Hands out tallies, and keeps those of an open transaction aside until it ends."""

    def __init__(self) -> None:
        self._settled: dict[tuple[str, int], Tally] = {}
        self._transaction: dict[tuple[str, int], Tally] | None = None
        self._lock = threading.Lock()

    def tally(self, topic: str, hour: int) -> Tally:
        tallies = self._settled if self._transaction is None else self._transaction
        return tallies.get((topic, hour)) or tallies.setdefault((topic, hour), Tally())

    def begin(self) -> None:
        self.end(committed=False)
        self._transaction = {}

    def end(self, *, committed: bool) -> None:
        """The client has served every delivery report of a transaction by the time that it ends."""
        with self._lock:
            pending, self._transaction = self._transaction or {}, None
            for (topic, hour), tally in pending.items():
                settled = self.tally(topic, hour)
                settled.failed += tally.failed
                if committed:
                    settled.messages += tally.messages
                    settled.bytes += tally.bytes
                else:
                    settled.aborted += tally.messages

    def totals(self, since: int) -> dict[tuple[str, int], Totals]:
        """By topic and hour. Hours before `since` are forgotten."""
        totals = {}
        with self._lock:
            for (topic, hour), tally in self._settled.copy().items():
                if hour < since:
                    del self._settled[topic, hour]
                elif tally.messages or tally.failed or tally.aborted:
                    totals[topic, hour] = Totals(tally.messages, tally.bytes, tally.failed, tally.aborted)
        return totals
