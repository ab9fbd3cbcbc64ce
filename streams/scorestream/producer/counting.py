"""Measures a producer's messages, and counts them by topic and by the UTC hour in which `produce` was called."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, Message

from scorestream.producer.report import Totals

OnDelivery = Callable[[KafkaError | None, Message], None]

_MESSAGE = 1 << 48  # more bytes than a producer sends in an hour

_MOST_NAMES = 1_000
_NAME_SIZES: dict[str, int] = {}  # a program has few names, and looking one up is quicker than measuring it


@dataclass(slots=True, eq=False)
class Counts:
    acknowledged: int = 0  # _MESSAGE for each message, plus its bytes: one sum is quicker to keep than two
    failed: int = 0
    aborted: int = 0


def counter(counts: Counts, header_bytes: int, callback: OnDelivery | None, only_errors: bool) -> OnDelivery:
    """A delivery callback that counts, then calls the user's. Delivery reports lack headers, hence `header_bytes`."""
    on_success, fixed = None if only_errors else callback, _MESSAGE + header_bytes

    def count(error: KafkaError | None, message: Message) -> None:
        if error is None:
            more = len(message) + len(message.key() or b"") + fixed
            counts.acknowledged += more  # CPython switches threads only at calls and loops, so this needs no lock
            if on_success is not None:
                on_success(None, message)
        else:
            counts.failed += 1
            if callback is not None:
                callback(error, message)

    return count


class HourlyCounts:
    """Hands out the counts of each topic and hour, and keeps those of an open transaction aside until it ends."""

    def __init__(self) -> None:
        self._settled: dict[tuple[str, int], Counts] = {}
        self._transaction: dict[tuple[str, int], Counts] | None = None
        self._lock = threading.Lock()

    def of(self, topic: str, hour: int) -> Counts:
        by_hour = self._settled if self._transaction is None else self._transaction
        return by_hour.get((topic, hour)) or by_hour.setdefault((topic, hour), Counts())

    def begin(self) -> None:
        self.end(committed=False)
        self._transaction = {}

    def end(self, *, committed: bool) -> None:
        """The client has served every delivery report of a transaction by the time that it ends."""
        with self._lock:
            pending, self._transaction = self._transaction or {}, None
            for (topic, hour), counts in pending.items():
                settled = self.of(topic, hour)
                settled.failed += counts.failed
                if committed:
                    settled.acknowledged += counts.acknowledged
                else:
                    settled.aborted += counts.acknowledged // _MESSAGE

    def totals(self, since: int) -> dict[tuple[str, int], Totals]:
        """By topic and hour. Hours before `since` are forgotten."""
        totals = {}
        with self._lock:
            for (topic, hour), counts in self._settled.copy().items():
                if hour < since:
                    del self._settled[topic, hour]
                elif counts.acknowledged or counts.failed or counts.aborted:
                    totals[topic, hour] = Totals(*divmod(counts.acknowledged, _MESSAGE), counts.failed, counts.aborted)
        return totals


def size_of(part: str | bytes | None) -> int:
    if part is None:
        return 0
    return len(part.encode()) if isinstance(part, str) else len(part)


def size_of_headers(headers: Any) -> int:
    """Of names and values. Malformed headers give 0, and are left for the client to refuse in its own words."""
    size = 0
    try:
        for name, value in headers.items() if isinstance(headers, dict) else headers:
            size += _NAME_SIZES[name] if type(name) is str and name in _NAME_SIZES else _size_of_name(name)
            if type(value) is bytes:
                size += len(value)
            elif isinstance(value, str):
                size += len(value) if value.isascii() and "\0" not in value else _size_of_text(value)
            elif value is not None:
                size += len(value)
    except (TypeError, ValueError):
        return 0
    return size


def _size_of_name(name: object) -> int:
    """The client sends `str()` of any name."""
    size = _size_of_text(text := str(name))
    if len(_NAME_SIZES) < _MOST_NAMES:
        _NAME_SIZES[text] = size
    return size


def _size_of_text(text: str) -> int:
    """The client ends a header's text at its first NUL."""
    return len(text.partition("\0")[0].encode())
