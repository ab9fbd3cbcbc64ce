"""Gives the definitions file as it is now, to a process that outlives edits of it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from scorestream.model.definitions.load import DefinitionsError, load_with_warnings
from scorestream.model.definitions.model import Definitions

log = logging.getLogger(__name__)

_Stamps = dict[Path, tuple[int, int] | None]


@dataclass(frozen=True)
class DefinitionsFile:
    stamps: _Stamps
    definitions: Definitions | None  # the last that had no problems
    problem: str | None = None


_files: dict[Path, DefinitionsFile] = {}


def definitions_file(config: Path) -> DefinitionsFile | None:
    """None if there is no such file. It is read again only when it, or what it includes, has changed."""
    if not config.is_file():
        return None
    file = _files.get(config)
    if not file or file.stamps != _stamps(file.stamps):
        file = _files[config] = _read(config, file)
    return file


def _read(config: Path, last: DefinitionsFile | None) -> DefinitionsFile:
    before = _stamps([config, config.parent, *(last.stamps if last else ())])  # an edit meanwhile is seen next time
    try:
        loaded = load_with_warnings(config)
    except DefinitionsError as error:
        if not last or last.problem != str(error):
            log.warning("The edited definitions cannot be used, and no report is mailed, because of %s", error)
        faulty = (Path(problem.location.file) for problem in error.problems)
        return DefinitionsFile(_with_folders(faulty) | before, last.definitions if last else None, str(error))
    return DefinitionsFile(_with_folders(loaded.files) | before, loaded.definitions)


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
