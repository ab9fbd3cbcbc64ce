"""Optional limits on what one producer object may send."""

import threading
from dataclasses import dataclass, field

from scorestream.clock import HOUR, to_datetime
from scorestream.errors import ScorestreamError, UsageError


class ProducerLimitError(ScorestreamError):
    """Nothing was sent. `limit` is the name of the argument that set the limit."""

    def __init__(self, text: str, limit: str = "") -> None:
        super().__init__(text)
        self.limit = limit


@dataclass
class Allowance:
    """What is left to send in a UTC hour. Messages use it up when they are queued, whatever becomes of them."""

    max_message_bytes: int | None
    max_messages_per_hour: int | None
    max_bytes_per_hour: int | None
    _hour: int = 0
    _messages: int = 0
    _bytes: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        for name in ("max_message_bytes", "max_messages_per_hour", "max_bytes_per_hour"):
            limit = getattr(self, name)
            if limit is not None and (not isinstance(limit, int) or limit < 0):
                raise UsageError(f"{name} must be a whole number of 0 or more, or None, not {limit!r}.")

    def take(self, hour: int, sizes: list[int]) -> None:
        """Admits messages of these sizes all together, or raises `ProducerLimitError` and admits none."""
        if self.max_message_bytes is not None and (size := max(sizes, default=0)) > self.max_message_bytes:
            raise ProducerLimitError(
                f"A message of {size:,} bytes (key, value and headers) is over max_message_bytes, "
                f"which is {self.max_message_bytes:,}.",
                "max_message_bytes",
            )
        with self._lock:
            if hour > self._hour:
                self._hour, self._messages, self._bytes = hour, 0, 0
            messages, size = self._messages + len(sizes), self._bytes + sum(sizes)
            self._check("max_messages_per_hour", self.max_messages_per_hour, messages)
            self._check("max_bytes_per_hour", self.max_bytes_per_hour, size)
            self._messages, self._bytes = messages, size

    def give_back(self, hour: int, sizes: list[int]) -> None:
        """For admitted messages that the client then did not queue."""
        with self._lock:
            if hour == self._hour:
                self._messages -= len(sizes)
                self._bytes -= sum(sizes)

    def _check(self, name: str, limit: int | None, wanted: int) -> None:
        if limit is not None and wanted > limit:
            raise ProducerLimitError(
                f"This send would make {wanted:,} in this hour, and {name} is {limit:,}. "
                f"The count starts again at {to_datetime(self._hour + HOUR):%H:%M} UTC.",
                name,
            )
