"""Opening a file or standard input, through gzip or a zip of one file, and telling its format."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Literal, cast

from scorestream.errors import ScorestreamError, UsageError

Format = Literal["text", "workbook", "parquet", "xml", "json", "lines"]

BLOCK = 16 << 20  # bytes read at a time
LONGEST_RECORD = 64 << 20
TOO_LONG = f"is longer than the limit of {LONGEST_RECORD >> 20} MB"

_BY_SUFFIX: dict[str, Format] = {".csv": "text", ".tsv": "text", ".json": "json", ".jsonl": "lines", ".ndjson": "lines"}
_BY_CONTENT: dict[bytes, Format] = {
    rb"<": "xml",
    rb"\{|/\*|\[\s*[{\]]": "json",
}


class FileError(ScorestreamError):
    """A fault in a file's content. `open_file` puts the file's name before it."""


@dataclass(frozen=True)
class OpenFile:
    """`stream` gives the unpacked bytes and can seek. `stored` is the file as it lies on disk."""

    stream: IO[bytes]
    format: Format
    stored: IO[bytes]

    def progress(self) -> tuple[int, int]:
        return self.stored.tell(), os.fstat(self.stored.fileno()).st_size


@contextmanager
def open_file(path: str | Path) -> Iterator[OpenFile]:
    """`-` is standard input. Failures of reading within the block become errors that name the file."""
    name = name_of(path)
    with ExitStack() as stack:
        try:
            stored = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
        except OSError as error:
            raise UsageError(f"cannot read {name}: {error.strerror}") from None
        try:
            if str(path) == "-" or not stored.seekable():
                stored = _spooled(stored, stack)
            stream, inner_name = _unpacked(stored, PurePath(name), stack)
            yield OpenFile(stream, _format(stream, inner_name), stored)
        except FileError as error:
            raise ScorestreamError(f"{name}: {error}") from None
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
            raise ScorestreamError(f"{name} cannot be read to its end: {error}") from None


def name_of(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def peek(stream: IO[bytes], size: int) -> bytes:
    start = stream.tell()
    head = stream.read(size)
    stream.seek(start)
    return head


@contextmanager
def as_text(stream: IO[bytes], encoding: str) -> Iterator[io.TextIOWrapper]:
    """Reads `stream` as text with plain line ends, and leaves it open."""
    text = io.TextIOWrapper(stream, encoding)
    try:
        yield text
    finally:
        if not stream.closed:
            text.detach()


def _spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    # Workbooks, Parquet and XML are not read front to back, so a pipe goes to disk first.
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, spool)
    spool.seek(0)
    return spool


def _unpacked(stream: IO[bytes], name: PurePath, stack: ExitStack) -> tuple[IO[bytes], PurePath]:
    magic = peek(stream, 4)
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))), PurePath(name.stem)
    if magic != b"PK\x03\x04":
        return stream, name
    archive = stack.enter_context(zipfile.ZipFile(stream))
    members = [member for member in archive.namelist() if not member.endswith("/") and "__MACOSX/" not in member]
    if {"[Content_Types].xml", "mimetype"}.intersection(members):
        stream.seek(0)
        return stream, name
    if len(members) != 1 or archive.getinfo(members[0]).flag_bits & 1:
        raise FileError("only a zip archive of one file, with no password, can be read; unpack it first")
    return _unpacked(stack.enter_context(archive.open(members[0])), PurePath(members[0]), stack)


def _format(stream: IO[bytes], name: PurePath) -> Format:
    head = peek(stream, 4096)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if known := _BY_SUFFIX.get(name.suffix.lower()):
        return known
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    return next((found for start, found in _BY_CONTENT.items() if re.match(start, head)), "text")
