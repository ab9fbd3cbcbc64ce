"""Splits JSON Lines and JSON documents into records, each as the file's own text, so that no digit is lost.

ijson takes three times the CPU on a large array, respells numbers such as 1e2, and gives no line for an error.
"""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import orjson
import polars as pl

from scorestream.connectors.files import opening
from scorestream.connectors.files.opening import LONGEST_RECORD, TOO_LONG, FileError, as_text, peek
from scorestream.connectors.files.pages import Pages, Route

Numbered = tuple[pl.Series, pl.Series]

_PREAMBLE = re.compile(rb"(\xef\xbb\xbf)?(\s*/\*.*?\*/)?", re.DOTALL)
_SPACE = re.compile(r"[ \t\n]*")
_GAP = re.compile(r"\}[ \t\n]*,[ \t\n]*\{")
_NEAR = 1 << 16  # characters searched for a gap
_LONG = 1 << 20  # characters of an array, past which it is read before its page has ended
_SCANNER = json.JSONDecoder(parse_float=str, parse_int=str)
_BATCH = 20_000
_PIECE = 1 << 20  # bytes of lines that are split at a time, which stay in the cache meanwhile
_MOST_LINES, _MOST_BYTES = 50_000, 48 << 20  # past either, a batch of lines is full


def read_json(stream: IO[bytes], pages: Pages, *, lines: bool) -> Iterator[Numbered]:
    """Records with their line, or their number in a document."""
    head = peek(stream, 1 << 20)
    if b"\0" in head[:4]:
        raise FileError("JSON must have the encoding UTF-8, and this is UTF-16 or not text")
    preamble = stream.read(found.end() if (found := _PREAMBLE.match(head)) else 0)
    head = head[len(preamble) :]
    if _has_a_record_a_line(head, pages, lines and not re.match(rb"\s*\[\s*\{", head)):
        yield from _lines(stream, 1 + preamble.count(b"\n"))
        return
    with as_text(stream, "utf-8") as text:
        records, count = _Document(text, pages, 1 + preamble.count(b"\n")).records(), 0
        while batch := list(islice(records, _BATCH)):
            yield pl.int_range(count + 1, count + 1 + len(batch), eager=True), pl.Series(batch, dtype=pl.Binary)
            count += len(batch)


def _has_a_record_a_line(head: bytes, pages: Pages, in_doubt: bool) -> bool:
    try:
        first = json.loads(head.lstrip().partition(b"\n")[0], parse_int=str)
    except (ValueError, RecursionError):
        return in_doubt
    return pages.route(first) is None if isinstance(first, dict) else in_doubt


def _lines(stream: IO[bytes], line: int) -> Iterator[Numbered]:
    while len(values := _next_lines(stream, line)):
        numbers = pl.int_range(line, line + len(values), eager=True)
        line += len(values)
        spaced = (values < pl.Series([b"!"])).arg_true()
        if blank := [at for at, value in zip(spaced, values.gather(spaced), strict=True) if not value.strip()]:
            kept = pl.repeat(True, len(values), eager=True).scatter(blank, False)
            numbers, values = numbers.filter(kept), values.filter(kept)
        yield numbers, values


def _next_lines(stream: IO[bytes], line: int) -> pl.Series:
    """A batch of them, of which the first has the number `line`."""
    lines, size = pl.Series(dtype=pl.Binary), 0
    while len(lines) <= _MOST_LINES and size <= _MOST_BYTES and (piece := stream.read(_PIECE)):
        rest = stream.readline(LONGEST_RECORD)
        lines.append(pl.Series((piece + rest).splitlines(), dtype=pl.Binary))
        if len(rest) == LONGEST_RECORD:
            raise FileError(f"line {line + len(lines) - 1} {TOO_LONG}")
        size += len(piece) + len(rest)
    return lines.rechunk()


class _Document:
    """Walks the outer levels of JSON text, holding a block at a time."""

    def __init__(self, text: IO[str], pages: Pages, line: int) -> None:
        self._text = text
        self._pages = pages
        self._line = line  # of the start of what is held
        self._held = ""
        self._at = 0

    def records(self) -> Iterator[bytes]:
        while mark := self._peek():
            if mark == "[":
                yield from self._array()
            elif mark == "{":
                yield from self._object()
            else:
                raise self._fault("Expecting an object or an array", self._at)

    def _array(self) -> Iterator[bytes]:
        tried = None
        for _ in self._items("]"):
            if self._held is not tried:
                tried = self._held
                yield from self._evident_objects()
            yield _one_line(self._value()[1])

    def _evident_objects(self) -> Iterator[bytes]:
        """An array's next objects, while the text up to the next `},{` is valid JSON, and so is the whole of one.

        That is quicker to check than to scan for the end, which is left for all that this cannot take.
        """
        while gap := _GAP.search(self._held, self._at, self._at + _NEAR):
            text = self._held[self._at : gap.start() + 1]
            try:
                orjson.loads(text)
            except orjson.JSONDecodeError:
                return
            self._at = gap.end() - 1
            yield _one_line(text.lstrip())

    def _object(self) -> Iterator[bytes]:
        members: dict[str, Any] = {}
        texts: dict[str, str] = {}
        streamed = False
        for name in self._names():
            if not streamed and self._peek() == "[" and self._is_long_and_evident(members, name):
                streamed = True
                yield from self._array()
            else:
                members[name], texts[name] = self._value()
        if streamed:
            return
        if route := self._pages.route(members):
            yield from _Document(io.StringIO(texts[route[0]]), self._pages, self._line)._inside(route[1:])
        else:
            yield _one_line("{" + ",".join(f"{json.dumps(name)}:{text}" for name, text in texts.items()) + "}")

    def _is_long_and_evident(self, members: dict[str, Any], name: str) -> bool:
        """Whether the array that comes next is a page's records, and is better not held whole."""
        while len(self._held) - self._at < _LONG:
            if not self._read_on():
                return False
        try:
            first = _SCANNER.raw_decode(self._held, self._after_space(self._at + 1))[0]
            if not self._pages.is_evident(members, name, first):
                return False
        except (ValueError, RecursionError):
            return False
        try:
            _SCANNER.raw_decode(self._held[self._at : self._at + _LONG])
        except (ValueError, RecursionError):
            return True
        return False

    def _inside(self, route: Route) -> Iterator[bytes]:
        """The items of the array at the end of the route, or the one object there."""
        if not route:
            yield from self._array() if self._peek() == "[" else [_one_line(self._value()[1])]
            return
        self._peek()
        for name in self._names():
            if name == route[0]:
                yield from self._inside(route[1:])
                return
            self._value()

    def _names(self) -> Iterator[str]:
        """The names of an object's members, each when its value comes next."""
        for _ in self._items("}"):
            if self._peek() != '"':
                raise self._fault("Expecting a name in double quotes", self._at)
            name = self._value()[0]
            self._take(":")
            yield name

    def _after_space(self, at: int) -> int:
        return found.end() if (found := _SPACE.match(self._held, at)) else at

    def _items(self, closing: str) -> Iterator[None]:
        self._at += 1
        if self._peek() == closing:
            self._at += 1
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def _take(self, marks: str) -> str:
        mark = self._peek()
        if not mark or mark not in marks:
            raise self._fault(f"Expecting {' or '.join(map(repr, marks))}", self._at)
        self._at += 1
        return mark

    def _peek(self) -> str:
        while True:
            self._at = self._after_space(self._at)
            if self._at < len(self._held) or not self._read_on():
                return self._held[self._at : self._at + 1]

    def _value(self) -> tuple[Any, str]:
        self._peek()
        while True:
            try:
                value, end = _SCANNER.raw_decode(self._held, self._at)
            except RecursionError:
                raise self._fault("Nested too deeply", self._at) from None
            except json.JSONDecodeError as error:
                # The fault may only be that the block ends here.
                fault = self._fault(error.msg, error.pos)
                if len(self._held) - self._at > LONGEST_RECORD:
                    raise FileError(f"{fault}, or the record {TOO_LONG}") from None
                if not self._read_on():
                    raise fault from None
            else:
                # A number cut after its point or its "e+" would pass for a shorter one.
                if end + 2 < len(self._held) or not self._read_on():
                    start, self._at = self._at, end
                    return value, self._held[start:end]

    def _read_on(self) -> bool:
        try:
            block = self._text.read(opening.BLOCK)
        except UnicodeError as error:
            raise FileError(f"JSON must have the encoding UTF-8 ({error})") from None
        if block:
            self._line += self._held.count("\n", 0, self._at)
            self._held, self._at = self._held[self._at :] + block, 0
        return bool(block)

    def _fault(self, problem: str, position: int) -> FileError:
        line = self._line + self._held.count("\n", 0, position)
        return FileError(f"line {line} is not valid JSON: {problem.removesuffix(' at').removesuffix(' starting')}")


def _one_line(text: str) -> bytes:
    # A JSON string cannot hold a bare line end, so these are all layout.
    return text.replace("\n", "").encode()
