"""Reads and checks definitions. Every problem is reported at once, with its file and line."""

import logging
from dataclasses import dataclass
from pathlib import Path

from scorestream.model.definitions.checks import check
from scorestream.model.definitions.document import Document
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import CheckReport, DefinitionsError, Problem
from scorestream.model.definitions.shape import fit

__all__ = ["DefinitionsError", "Loaded", "load", "load_with_warnings", "loads"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    definitions: Definitions
    warnings: list[Problem]  # allowed, but probably not meant
    files: frozenset[Path]  # with those that are included


def load(path: Path | str) -> Definitions:
    """Raises `DefinitionsError`, and logs the warnings. No script is imported or run."""
    loaded = load_with_warnings(path)
    for warning in loaded.warnings:
        logger.warning("%s", warning)
    return loaded.definitions


def loads(text: str, path: Path | str = "scorestream.yaml") -> Definitions:
    """As `load`, for a text that stands for the file at `path`: includes and scripts are found from there."""
    document = Document()
    document.add_text(text, Path(path))
    return _checked(document).definitions


def load_with_warnings(path: Path | str) -> Loaded:
    document = Document()
    document.add_file(Path(path))
    return _checked(document)


def _checked(document: Document) -> Loaded:
    d, unreadable = fit(document)
    report = CheckReport(unreadable)
    if document.is_whole:
        scripts = {
            name: script.located(Path(document.location(("scripts", name)).file).parent, report.within("scripts", name))
            for name, script in d.scripts.items()
        }
        d = d.model_copy(update={"scripts": scripts})
        check(d, report)
    if problems := document.problems + [document.problem(*error) for error in report.errors]:
        raise DefinitionsError(problems)
    warnings = sorted((document.problem(*warning) for warning in report.warnings), key=lambda found: found.location)
    return Loaded(d, warnings, frozenset(document.files))
