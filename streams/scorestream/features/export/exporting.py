"""One export: what is written whole, and what is only added to.

Rows can be added to earlier files only while nothing has been taken away. So each part notes what it rests on, and is
written whole again once that differs: after an edit, an undone load, an erasure, cleaning or a restore.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import polars as pl

from scorestream.clock import utc
from scorestream.engine.fingerprint import stored_identity
from scorestream.features.export import history, scores
from scorestream.features.export.folder import Folder, Mark, opened
from scorestream.pipeline.materialize.scope import cutoff_of
from scorestream.query.notes import notes
from scorestream.query.snapshot import Snapshot
from scorestream.storage import erasures, reports, segments
from scorestream.suggest import known


class Part(NamedTuple):
    """The scores, or one table."""

    folders: list[str]
    basis: str
    through: int  # the last revision of the reports, or the table's last segment
    tables: Sequence[str]  # those that it comes from
    frames: Callable[[int], Iterable[tuple[str, pl.DataFrame]]]  # each with its folder, from after a `through`


def export(snapshot: Snapshot, path: Path, *, new: bool, scores: bool, tables: Sequence[str]) -> list[str]:
    """Of all, unless `scores` or `tables` chooses. It gives the lines to show."""
    d, everything = snapshot.definitions, not (scores or tables)
    parts = {"scores": _scores(snapshot)} if scores or everything else {}
    for table in d.tables if everything else tables:
        parts[f"table {table}"] = _table(snapshot, known("table", table, d.tables))
    remarks = dict.fromkeys(line for name in d.indicators for line in notes(snapshot, name, in_full=True))
    with opened(path) as folder:
        for name in folder.manifest.parts.keys() - {"scores", *(f"table {table}" for table in d.tables)}:
            folder.remove(name)
        folder.begin_batch(utc(snapshot.now) or "", list(remarks))
        return [*(line for name, part in parts.items() for line in _write(snapshot, folder, name, part, new)), *remarks]


def _write(snapshot: Snapshot, folder: Folder, name: str, part: Part, new: bool) -> Iterator[str]:
    last = folder.intact(name) if new else None
    if last and (last.basis != part.basis or last.through > part.through or not _still_holds(snapshot, last)):
        yield f"The export of {name} is written whole again, since what it rested on has changed"
        last = None
    heads = (snapshot.streams[table] for table in part.tables)
    stamps = [(one.id, one.head, segments.stamp(snapshot.connection, one.id, one.head)) for one in heads]
    mark = Mark(basis=part.basis, through=part.through, stamps=stamps)
    counts = folder.write(name, part.folders, part.frames(last.through if last else 0), mark, last)
    yield from (f"{where}: {count:,} {'new ' * bool(last)}row{'s' * (count != 1)}" for where, count in counts.items())


def _still_holds(snapshot: Snapshot, last: Mark) -> bool:
    """False for another store, and for one that was restored to before that export."""
    return all(segments.stamp(snapshot.connection, stream, head) == stamp for stream, head, stamp in last.stamps)


def _scores(snapshot: Snapshot) -> Part:
    connection, d = snapshot.connection, snapshot.definitions
    labels, progress = reports.labels(connection), reports.progress(connection)
    # The generation is the reports' own, since they follow the served one a moment later.
    reported = sorted((one.indicator, one.generation) for one in progress.values())
    cutoffs = [cutoff_of(snapshot, name) for name in d.indicators]
    removed = [_removals(snapshot, table) for table in d.tables]
    basis = stored_identity(reported, cutoffs, removed, sorted(labels.items()))
    frames = partial(scores.frames, connection, labels, progress)
    return Part(list(scores.FOLDERS), basis, reports.revision(connection), list(d.tables), frames)


def _table(snapshot: Snapshot, table: str) -> Part:
    stream, projection = snapshot.streams[table], history.projection_of(snapshot.definitions, table)
    where = "tables/" + quote(table, safe="").replace(".", "%2E")
    basis = stored_identity(stream.id, projection.columns, projection.created_at, _removals(snapshot, table))

    def frames(after: int) -> Iterator[tuple[str, pl.DataFrame]]:
        return ((where, frame) for frame in history.frames(snapshot, projection, after))

    return Part([where], basis, stream.head, [table], frames)


def _removals(snapshot: Snapshot, table: str) -> list[object]:
    """It changes when records or versions are to be removed, and again once they are."""
    erased = erasures.of(snapshot.connection, snapshot.streams[table])
    counts = [sum(map(len, keys.values())) for keys in (erased.keys, erased.digests)]
    return [*counts, erasures.version_cutoffs(snapshot.connection).get(table)]
