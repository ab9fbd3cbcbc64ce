"""Finds the dashboards as they are now: in the definitions file if there is one, and otherwise in the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from scorestream.model.definitions.dashboards import Dashboard
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.definitions_file import definitions_file
from scorestream.storage import generations


@dataclass(frozen=True)
class Current:
    dashboards: Mapping[str, Dashboard]
    problem: str | None = None  # why the file's latest edit is not among them


def current_dashboards(config: Path, snapshot: Snapshot) -> Current:
    """A file that the store has newer definitions than is passed over, as it is by `run`."""
    stored = snapshot.definitions.dashboards
    if not (file := definitions_file(config)):
        return Current(stored)
    if not file.definitions or generations.was_replaced(snapshot.connection, file.definitions):
        return Current(stored, file.problem)
    return Current(file.definitions.dashboards, file.problem)
