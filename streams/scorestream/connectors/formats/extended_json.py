"""MongoDB's Extended JSON, in which a value such as an id or a date is an object: `{"$oid": "65e1..."}`."""

from base64 import b64decode
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from scorestream.connectors.formats.jsontext import number_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def plain(value: Any) -> Any:
    """What `loads_exactly` gave, with those objects replaced by their values. A malformed one stays an object."""
    if isinstance(value, list):
        return [plain(element) for element in value]
    if not isinstance(value, dict):
        return value
    value = {name: plain(inner) for name, inner in value.items()}
    try:
        return _resolved(value) if value and next(iter(value)).startswith("$") else value
    except (ValueError, TypeError, OverflowError):
        return value


def _resolved(value: dict[str, Any]) -> Any:
    match value:
        case {"$oid": text} | {"$uuid": text} | {"$symbol": text} | {"$numberLong": text} | {"$numberInt": text}:
            return text
        case {"$numberDecimal": text} | {"$numberDouble": text}:
            return text
        case {"$date": time}:
            count = number_text(time)
            return _iso(int(count)) if count.lstrip("-").isdecimal() else time
        case {"$timestamp": {"t": seconds}}:
            return _iso(int(number_text(seconds)) * 1000)
        case {"$binary": {"base64": text, "subType": kind}} | {"$binary": text, "$type": kind}:
            return str(UUID(bytes=b64decode(text))) if kind in ("04", "4") else text
        case {"$undefined": _}:
            return None
    return value


def _iso(milliseconds: int) -> str:
    return (_EPOCH + timedelta(milliseconds=milliseconds)).isoformat(timespec="milliseconds")
