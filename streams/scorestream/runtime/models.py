"""The messages of our topics as Faust records. The files in `topics/` describe their fields."""

from datetime import datetime
from typing import Any, Self

import faust
import orjson
from faust.exceptions import ValueDecodeError
from faust.types import Message

from scorestream.clock import to_datetime


class _Record(faust.Record, abstract=True, coerce=True):
    @classmethod
    def read(cls, message: Message) -> Self:
        return cls.from_data(orjson.loads(message.value or b""))


class Report(_Record):
    """A tombstone becomes a report with the status `withdrawn`, and only the fields of its key."""

    indicator: str
    breakdowns: list[str]
    domain: str | None
    start: datetime
    part: int
    status: str
    period: str | None = None
    end: datetime | None = None
    reason: str | None = None
    notes: Any = ()
    value: float | None = None
    cells: Any = None
    parts: int | None = None
    revision: int | None = None
    digest: str | None = None

    @classmethod
    def read(cls, message: Message) -> Self:
        if message.value is not None:
            return super().read(message)
        key = zip(("indicator", "breakdowns", "domain", "start", "part"), orjson.loads(message.key or b""), strict=True)
        return cls.from_data(dict(key, status="withdrawn"))


class Alert(_Record):
    id: int
    at: datetime
    rule: str
    kind: str
    indicator: str
    elements: Any
    period: str
    start: datetime
    value: float
    limit: float
    title: str
    text: str
    series: str | None = None
    domain: str | None = None


class DeadLetter(_Record):
    """A tombstone becomes a letter with the cause `withdrawn`, and only the fields of its key."""

    table: str
    offset: int
    cause: str
    part: int
    time: datetime | None = None
    reason: str | None = None
    parts: int | None = None
    topic: str | None = None
    partition: int | None = None
    cluster: str | None = None
    file: str | None = None
    key: Any = None  # the original bytes, like `value`
    value: Any = None

    @classmethod
    def read(cls, message: Message) -> Self:
        if message.value is None:
            table, *_, offset, part = (message.key or b"").decode().split("/")
            return cls.from_data({"table": table, "offset": offset, "part": part, "cause": "withdrawn"})
        headers = dict(message.headers or ())
        original = {"key": headers.pop("key", None), "value": None if "tombstone" in headers else message.value}
        texts = {name: text.decode() for name, text in headers.items() if name in cls._options.fields}
        return cls.from_data(texts | original | {"time": to_datetime(int(texts["time"]) * 1000)})


class Schema(faust.Schema[bytes, Any]):
    """Reads a topic with its record's `read`, whatever serializers the app has. Keys stay bytes."""

    def __init__(self, record: type[_Record]) -> None:
        super().__init__(key_type=bytes, key_serializer="raw", value_type=record, value_serializer="json")
        self._record = record

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        try:
            return self._record.read(message)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueDecodeError(f"{message.topic} offset {message.offset} is no {self._record.__name__}") from error
