"""Finds what the definitions file has that the store has not taken up."""

from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path

import orjson
import sqlalchemy as sa
import yaml

from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.runtime.definitions_file import definitions_file
from scorestream.storage import generations


@dataclass(frozen=True)
class Edit:
    stored: Definitions
    edited: Definitions | None  # None if the file has problems
    problem: str | None = None
    goes_back: bool = False  # the store once had these definitions, and has replaced them

    @property
    def fingerprint(self) -> str | None:
        return generations.fingerprint_of(self.edited) if self.edited else None

    @property
    def warning(self) -> str:
        if self.problem:
            return "the definitions file has problems, so its edits cannot be applied; 'scorestream check' lists them"
        if self.goes_back:
            return "the definitions file has earlier definitions than the store, and they are not applied"
        return "the definitions file has an edit that is not applied"

    @property
    def diff(self) -> list[str]:
        """The lines of a unified diff, from the store's definitions to the file's, without defaults or comments."""
        return list(unified_diff(_lines(self.stored), _lines(self.edited or self.stored), lineterm=""))[2:]


def pending_edit(config: Path, connection: sa.Connection) -> Edit | None:
    """None if there is no file, or the store serves or is building what it says."""
    if not (file := definitions_file(config)):
        return None
    served, newest = generations.served(connection), generations.active(connection)[-1]
    adopted = served if newest.held else newest
    if file.problem or not file.definitions:
        return Edit(adopted.definitions, None, file.problem)
    if generations.fingerprint_of(file.definitions) in (
        adopted.fingerprint,
        generations.fingerprint_of(adopted.definitions),
    ):
        return None
    return Edit(adopted.definitions, file.definitions, goes_back=generations.was_replaced(connection, file.definitions))


def confirmed_edit(config: Path, connection: sa.Connection, fingerprint: str) -> Definitions:
    """The file's definitions, if they are still those that somebody was shown."""
    if not (edit := pending_edit(config, connection)):
        raise UsageError("the definitions file has no edit that is still to be applied")
    if not edit.edited or edit.fingerprint != fingerprint:
        raise UsageError("the definitions file has changed since that edit was shown; look at it again")
    return edit.edited


def _lines(d: Definitions) -> list[str]:
    document = orjson.loads(generations.document_of(d))
    document.pop("dashboards", None)  # their edits hold at once
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120).splitlines()
