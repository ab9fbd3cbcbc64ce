"""Finds the dashboards as they are now: in the definitions file if there is one, and otherwise in the store."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from scorestream.model.definitions.dashboards import Dashboard
from scorestream.model.definitions.load import DefinitionsError, load_with_warnings
from scorestream.model.definitions.model import Definitions
from scorestream.query.snapshot import Snapshot
from scorestream.storage import generations

log = logging.getLogger(__name__)

_Stamps = dict[Path, tuple[int, int] | None]


@dataclass(frozen=True)
class Current:
    dashboards: Mapping[str, Dashboard]
    problem: str | None = None  # why the file's latest edit is not among them


@dataclass(frozen=True)
class _File:
    stamps: _Stamps
    definitions: Definitions | None  # the last that had no problems
    problem: str | None = None


_files: dict[Path, _File] = {}


def current_dashboards(config: Path, snapshot: Snapshot) -> Current:
    """A file that the store has newer definitions than is passed over, as it is by `run`."""
    stored = snapshot.definitions.dashboards
    if not config.is_file():
        return Current(stored)
    file = _files.get(config)
    if not file or file.stamps != _stamps(file.stamps):
        file = _files[config] = _read(config, file)
    if not file.definitions or generations.was_replaced(snapshot.connection, file.definitions):
        return Current(stored, file.problem)
    return Current(file.definitions.dashboards, file.problem)


def _read(config: Path, last: _File | None) -> _File:
    before = _stamps([config, config.parent, *(last.stamps if last else ())])  # an edit meanwhile is seen next time
    try:
        loaded = load_with_warnings(config)
    except DefinitionsError as error:
        if not last or last.problem != str(error):
            log.warning("Dashboards stay as they were and no report is mailed, because of %s", error)
        faulty = (Path(problem.location.file) for problem in error.problems)
        return _File(_with_folders(faulty) | before, last.definitions if last else None, str(error))
    return _File(_with_folders(loaded.files) | before, loaded.definitions)


def _with_folders(files: Iterable[Path]) -> _Stamps:
    """A folder changes when it gets a file that an `include` may match."""
    return _stamps(path for file in files for path in (file, file.parent))


def _stamps(paths: Iterable[Path]) -> _Stamps:
    found: _Stamps = {}
    for path in paths:
        try:
            status = path.stat()
        except OSError:
            found[path] = None
        else:
            found[path] = status.st_mtime_ns, status.st_size
    return found
