"""An export's folder: its Parquet files, and the manifest that says how far they go."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from scorestream.errors import ScorestreamError, UsageError

BATCH = "export_batch"

_MANIFEST, _LOCK, _PARTIAL = "export.json", ".export.lock", ".partial"  # readers pass over names with a dot
_WHOLE, _ADDED = "whole.parquet", "new-{:08d}.parquet"


class Mark(BaseModel):
    """How far one part has been exported."""

    basis: str
    through: int
    stamps: list[tuple[int, int, int | None]]  # streams, each with its last segment and that one's stamp
    whole_batch: int = 0  # the batch that last wrote it whole
    folders: list[str] = []


class Manifest(BaseModel):
    batch: int
    at: str = ""
    notes: list[str] = []
    parts: dict[str, Mark] = {}


@contextmanager
def opened(path: Path) -> Iterator["Folder"]:
    """For one export at a time. It refuses a folder that holds anything but an export."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        if not (path / _MANIFEST).exists() and any(not one.name.startswith(".") for one in path.iterdir()):
            raise UsageError(f"{path} holds other files than an export; name a new or empty folder")
        with FileLock(path / _LOCK, timeout=0):
            yield Folder(path)
    except Timeout:
        raise ScorestreamError(f"another export is writing to {path}") from None
    except OSError as error:
        raise ScorestreamError(f"cannot write to {error.filename or path}: {error.strerror or error}") from None


class Folder:
    """Each file appears at once. If an export is killed, the next one makes up for it."""

    def __init__(self, path: Path) -> None:
        self._path, file = path, path / _MANIFEST
        try:
            self.manifest = Manifest.model_validate_json(file.read_bytes()) if file.exists() else Manifest(batch=0)
        except ValidationError:
            raise UsageError(f"{file} is not as an export leaves it; name a new or empty folder") from None

    def begin_batch(self, at: str, notes: list[str]) -> None:
        """Its number is stored first, so that none is given twice."""
        self.manifest.batch += 1
        self.manifest.at, self.manifest.notes = at, notes
        self._save()

    def intact(self, name: str) -> Mark | None:
        """The part's mark, unless it was never exported or its files are gone."""
        mark = self.manifest.parts.get(name)
        return mark if mark and all((self._path / where / _WHOLE).exists() for where in mark.folders) else None

    def write(
        self,
        name: str,
        folders: Sequence[str],
        frames: Iterable[tuple[str, pl.DataFrame]],
        mark: Mark,
        last: Mark | None,
    ) -> dict[str, int]:
        """Adds to what is there since `last`, or else replaces it. Each folder needs a frame, and gets its count."""
        batch, counts = self.manifest.batch, dict.fromkeys(folders, 0)
        with ExitStack() as cleaning:
            with ExitStack() as closing:
                writers = {}
                for where, frame in frames:
                    rows = frame.with_columns(pl.lit(batch, pl.Int64).alias(BATCH)).to_arrow()
                    if where not in writers:
                        (partial := self._path / where / _PARTIAL).parent.mkdir(parents=True, exist_ok=True)
                        cleaning.callback(partial.unlink, missing_ok=True)
                        writer = pq.ParquetWriter(partial, rows.schema, compression="zstd", store_schema=False)
                        writers[where] = closing.enter_context(writer)
                    if len(frame):
                        writers[where].write_table(rows)
                        counts[where] += len(frame)
            if not last:  # so that nothing is added to it after a kill
                self.manifest.parts.pop(name, None)
                self._save()
            for where, count in counts.items():
                if not last:
                    self._remove_added(where)
                if count or not last:
                    target = self._path / where / (_ADDED.format(batch) if last else _WHOLE)
                    target.with_name(_PARTIAL).replace(target)
        mark.whole_batch, mark.folders = last.whole_batch if last else batch, list(folders)
        self.manifest.parts[name] = mark
        self._save()
        return counts

    def remove(self, name: str) -> None:
        for where in self.manifest.parts.pop(name).folders:
            if (self._path / where).resolve().is_relative_to(self._path.resolve()):
                self._remove_added(where)
                (self._path / where / _WHOLE).unlink(missing_ok=True)

    def _remove_added(self, where: str) -> None:
        for file in (self._path / where).glob("new-[0-9]*.parquet"):
            file.unlink()

    def _save(self) -> None:
        partial = self._path / _PARTIAL
        partial.write_text(self.manifest.model_dump_json(indent=2), encoding="utf-8")
        partial.replace(self._path / _MANIFEST)
