"""The message in which a process tells its totals for one topic and UTC hour."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal

import orjson

from scorestream.errors import UsageError

REPORTS = "producer-reports"  # the role of the topic
MAX_NAME_BYTES = 255
_TYPE = re.compile(r"(ACTION|SCRIPT_ACTION|SCRIPT|SYSTEM)_V[1-9][0-9]{0,3}")


def default_topic() -> str:
    """What `Settings.topic` would give, which is too slow to import into users' programs."""
    prefix = os.environ.get("SCORESTREAM_NAME") or "scorestream"
    return os.environ.get("SCORESTREAM_TOPIC_PRODUCER_REPORTS") or f"{prefix}.{REPORTS}"


@dataclass(frozen=True, slots=True)
class Identity:
    """Who sends or reads. Processes with the same identity add up to one producer."""

    type: str
    table: str
    id: str
    domain: str

    def __post_init__(self) -> None:
        if not _TYPE.fullmatch(self.type):
            raise UsageError(
                f"The producer type {self.type!r} is not ACTION, SCRIPT_ACTION, SCRIPT or SYSTEM with a version, "
                "as in SCRIPT_V2."
            )
        for label, name in (("table", self.table), ("id", self.id), ("domain", self.domain)):
            if not isinstance(name, str) or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
                raise UsageError(f"The producer {label} must be printable text of at most {MAX_NAME_BYTES} bytes.")


@dataclass(frozen=True, slots=True)
class Totals:
    """Counts since the hour began. `bytes` are those of the keys, values and headers of `messages`."""

    messages: int = 0
    bytes: int = 0
    failed: int = 0
    aborted: int = 0
    # Consumers only: unread messages by partition, and how long they would take at the recent rate.
    lag: dict[int, int] = field(default_factory=dict)
    catch_up_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class HourReport:
    """Replaces every report with the same `key` and a lower `sequence`. `hour` and `at` are instants."""

    role: Literal["producer", "consumer"]
    identity: Identity
    process: str
    sequence: int
    at: int
    topic: str
    hour: int
    totals: Totals

    @property
    def key(self) -> str:
        return f"{self.process}/{self.topic}/{self.hour}"

    def encode(self) -> bytes:
        return orjson.dumps(self, option=orjson.OPT_NON_STR_KEYS)
