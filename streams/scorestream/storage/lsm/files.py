"""The state folder: Arrow files that are written once, named by their checksum, and read through a memory map.

Any number of processes may share a folder, and anybody may delete from it at any time.
"""

import io
import logging
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp

import polars as pl
from xxhash import xxh3_64

Arrays = Mapping[str, pl.Series]  # of any lengths

_SUFFIX, _UNFINISHED = ".arrow", ".unfinished"
_ABANDONED_AFTER = 3600  # seconds
# These tell backup programs and git to pass over a folder.
_MARKERS = {"CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n", ".gitignore": "*\n"}

log = logging.getLogger(__name__)

_warned: set[Path] = set()


class Damaged(Exception):
    """A file is not as it was written, or is `gone` from its place, so that nothing can show whether it is."""

    def __init__(self, path: Path, *, gone: bool = False) -> None:
        self.path, self.gone = path, gone


class MappedFile:
    """Nothing is read from it until it is first needed. Then all of it is checked, once."""

    def __init__(self, path: Path) -> None:
        import pyarrow as pa  # Polars would copy the file; small stores never get here

        self.path, self.label = path, label_of(path.name)
        self._seen = path.stat()
        with pa.memory_map(str(path)) as mapped:
            self._bytes = mapped.read_buffer()
        self.size: int = self._bytes.size
        self._arrays: Arrays | None = None

    def arrays(self) -> Arrays:
        """Raises `Damaged`."""
        import pyarrow as pa

        try:
            now, seen = self.path.stat(), self._seen
        except OSError:
            raise Damaged(self.path, gone=True) from None
        if (now.st_ino, now.st_size, now.st_mtime_ns) != (seen.st_ino, seen.st_size, seen.st_mtime_ns):
            raise Damaged(self.path, gone=now.st_ino != seen.st_ino)
        if self._arrays is None:
            if _name(self.label, self._bytes) != self.path.name:
                raise Damaged(self.path)
            batch = pa.ipc.open_file(self._bytes).get_batch(0)
            self._arrays = {name: pl.Series(name, batch[name].values) for name in batch.schema.names}
        return self._arrays


class Folder:
    """The files of one stream. Where it cannot be used, it seems empty and saves nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        try:
            return [entry.name for entry in os.scandir(self.path) if entry.name.endswith(_SUFFIX)]
        except OSError:
            return []

    def open(self, name: str) -> MappedFile | None:
        try:
            return MappedFile(self.path / name)
        except OSError:
            return None

    def read(self, label: str) -> MappedFile | None:
        """A sound file with that label."""
        for name in self.names():
            if label_of(name) == label and (file := self.open(name)):
                try:
                    file.arrays()
                    return file
                except Damaged:
                    self.remove(name)
        return None

    def save(self, label: str, arrays: Arrays) -> MappedFile | None:
        """The file is not synced, since its checksum shows whether it survived a crash."""
        written = io.BytesIO()
        lists = pl.DataFrame([array.rechunk().implode().alias(name) for name, array in arrays.items()])
        lists.write_ipc(written, compat_level=pl.CompatLevel.newest())
        name, unfinished = _name(label, written.getbuffer()), None
        try:
            self._create()
            descriptor, unfinished = mkstemp(_UNFINISHED, dir=self.path)
            with os.fdopen(descriptor, "wb") as file:
                file.write(written.getbuffer())
            Path(unfinished).replace(self.path / name)
        except OSError as error:
            if unfinished:
                self.remove(unfinished)
            if (root := self.path.parent) not in _warned and not isinstance(error, FileNotFoundError):
                _warned.add(root)
                log.warning(
                    "Cannot write to %s (%s), so versions stay in memory; see SCORESTREAM_STATE_DIR",
                    root,
                    error.strerror,
                )
            return None
        return self.open(name)

    def remove(self, name: str) -> None:
        try:
            (self.path / name).unlink(missing_ok=True)
        except OSError as error:
            if self.path not in _warned:
                _warned.add(self.path)
                log.warning("Cannot delete from %s (%s); it may keep erased records", self.path, error.strerror)

    def remove_labelled(self, start: str) -> None:
        for name in self.names():
            if name.startswith(start):
                self.remove(name)

    def remove_unfinished(self, older_than: float = _ABANDONED_AFTER) -> None:
        with suppress(OSError):
            for path in self.path.glob(f"*{_UNFINISHED}"):
                if path.stat().st_mtime <= time.time() - older_than:
                    path.unlink()

    def destroy(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _create(self) -> None:
        if not self.path.is_dir():
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            for name, text in _MARKERS.items():
                (self.path.parent / name).write_text(text)
            self.path.mkdir(0o700, exist_ok=True)


def label_of(name: str) -> str:
    return name.removesuffix(_SUFFIX).rpartition(".")[0]


def _name(label: str, content: memoryview) -> str:
    checksum = xxh3_64(label.encode())
    checksum.update(content)
    return f"{label}.{checksum.hexdigest()}{_SUFFIX}"
