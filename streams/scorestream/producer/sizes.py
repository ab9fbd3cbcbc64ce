"""The bytes of a message as a consumer reads them back, from the arguments of `produce`."""

from typing import Any

_MOST_NAMES = 1_000
_NAME_SIZES: dict[str, int] = {}  # a program has few names, and looking one up is quicker than measuring it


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
