"""The bytes of a message as a consumer reads them back, from the arguments of `produce`."""

from typing import Any


def size_of(part: str | bytes | None) -> int:
    if part is None:
        return 0
    return len(part.encode()) if isinstance(part, str) else len(part)


def size_of_headers(headers: Any) -> int:
    """Of names and values. Malformed headers give 0, and are left for the client to refuse in its own words."""
    size = 0
    try:
        for name, value in headers.items() if isinstance(headers, dict) else headers:
            # The client sends `str()` of any name, and ends text at its first NUL.
            if type(name) is str and name.isascii() and "\0" not in name:
                size += len(name)
            else:
                size += len(str(name).partition("\0")[0].encode())
            if isinstance(value, str):
                size += len(value.partition("\0")[0].encode())
            elif value is not None:
                size += len(value)
    except (TypeError, ValueError):
        return 0
    return size
