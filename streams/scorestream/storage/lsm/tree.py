"""The runs of one stream that a process holds, kept in step with its state folder and with the store."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa
from platformdirs import user_cache_path
from xxhash import xxh3_64_hexdigest

from scorestream.engine.versions import KEY, SEGMENT
from scorestream.storage import purges, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.lsm import layout
from scorestream.storage.lsm.files import Damaged, Folder, label_of
from scorestream.storage.lsm.layout import Merge, Part
from scorestream.storage.lsm.runs import Label, Run, sorted_arrays, stacked
from scorestream.storage.purges import Purge

LEAST_SAVED = 1 << 20  # bytes; less is read from the store again in a moment

_FORMAT = 1  # raise it whenever the same segments would give other files

log = logging.getLogger(__name__)


def state_folder(store: Store) -> Path:
    if given := os.environ.get("SCORESTREAM_STATE_DIR"):
        place = store.place if store.shared else str(Path(store.place).resolve())
        return Path(given) / digest(place)
    return user_cache_path("scorestream") / digest(store.place) if store.shared else Path(f"{store.place}-state")


def folder_for(store: Store, stream: int, columns: Iterable[object]) -> Folder:
    return Folder(state_folder(store) / f"{stream}-{digest(_FORMAT, *columns)}")


def digest(*parts: object) -> str:
    return xxh3_64_hexdigest(repr(parts).encode(errors="backslashreplace"))


def sweep(store: Store, *, erased: bool = False) -> None:
    """Clears the state folder of the streams that the store has dropped, and of erased records.

    Just after records were `erased`, it also removes the files of which no run can tell whether they hold any.
    """
    paths: list[Path] = []
    with suppress(OSError):
        paths = [path for path in state_folder(store).glob("*-*") if path.name.partition("-")[0].isdecimal()]
    for path in paths:
        stream, folder = int(path.name.partition("-")[0]), Folder(path)
        with store.read() as connection:
            if not streams.find(connection, stream):
                folder.destroy()
                continue
            last = purges.since(connection, stream)
            if erased:
                _remove_all_but_runs(folder)
            folder.remove_unfinished()
            labels = [label for name in folder.names() if (label := Label.parse(label_of(name)))]
            if any(_pending(label, last) for label in labels):
                Tree(store, stream, folder).refresh(connection)


class Tree:
    """Every run in it holds what the store's segments do. One that a method finds damaged raises `Damaged`."""

    def __init__(self, store: Store, stream: int, folder: Folder) -> None:
        self.stream, self.folder, self._store = stream, folder, store
        self.runs: list[Run] = []
        self._purges: list[Purge] = []
        self._furthest: Label | None = None  # of all the runs that it has held in this timeline
        self.timeline = object()  # another once the store has gone back, so that what was made of the runs is void
        self._seen: set[str] = set()  # the folder's files, when it was last listed

    def refresh(self, connection: sa.Connection) -> int:
        """Takes in the folder's new files and the stream's new purges. Gives the stamp of the connection's last purge.

        The connection's snapshot may be older than the runs.
        """
        names = set(self.folder.names())
        self.runs = [run for run in self.runs if not run.file or run.file.path.name in names]
        new = [name for name in names - self._seen if name.startswith("run-")]
        known = self._purges[-1:]
        given = purges.since(connection, self.stream, known[0].number if known else 0)
        if new or given != known or not self._is_current(connection):
            with self._store.read() as latest:
                self._check(latest, new)
            self._purge()
            self._tidy()
            given = given or purges.since(connection, self.stream)
        self._seen = names | {run.file.path.name for run in self.runs if run.file}
        return given[-1].stamp if given else 0

    def add(
        self, versions: pl.DataFrame, truncates: pl.DataFrame, labels: Sequence[Label], saved: bool = False
    ) -> None:
        """Makes a run for each label, which need not have its counts. A small one stays in memory, unless `saved`."""
        compact = saved or versions.estimated_size() > LEAST_SAVED / 20  # less is not worth coding its texts
        made = sorted_arrays(versions, truncates, [range(one.start, one.stop) for one in labels], compact=compact)
        runs = [
            Run(label._replace(rows=rows, truncates=len(truncates)), arrays)
            for label, (rows, arrays) in zip(labels, made, strict=True)
        ]
        if saved or (compact and sum(run.size for run in runs) >= LEAST_SAVED):
            runs = [Run(run.label, self.folder.save(str(run.label), run.arrays) or run.held) for run in runs]
            self._seen |= {run.file.path.name for run in runs if run.file}
        self._hold(runs)
        if any(_pending(run.label, self._purges) for run in runs):  # they were read from an older snapshot
            self._purge()

    def merge(self, merge: Merge) -> None:
        stamp = next(part.run.label.stamp for part in merge.parts if part.run.label.through == merge.through)
        label = Label(merge.keys.start, merge.keys.stop, merge.after, merge.through, stamp, self._last_purge, 0, 0)
        saved = any(part.run.file for part in merge.parts)
        self.add(_versions(merge.parts), truncates_of(merge.parts), [label], saved)
        self._tidy()

    def discard(self, damaged: Damaged) -> None:
        if damaged.gone:
            self._seen.discard(damaged.path.name)
        else:  # it stays seen, since the folder may be read-only
            log.warning("The state file %s is damaged; its versions are read from the store again", damaged.path)
            self.folder.remove(damaged.path.name)
        self.runs = [run for run in self.runs if not run.file or run.file.path != damaged.path]
        for run in self.runs:
            run.indexes.clear()

    @property
    def _last_purge(self) -> int:
        return self._purges[-1].stamp if self._purges else 0

    def _hold(self, runs: list[Run]) -> None:
        self.runs += runs
        for run in runs:
            if not self._furthest or run.label.through > self._furthest.through:
                self._furthest = run.label

    def _is_current(self, connection: sa.Connection) -> bool:
        """A restore takes the store back to an earlier commit, so the latest run's stamp vouches for all."""
        last = self._furthest
        return not last or segments.stamp(connection, self.stream, last.through) == last.stamp

    def _check(self, connection: sa.Connection, new: list[str]) -> None:
        if not streams.find(connection, self.stream):  # it was dropped, and only older snapshots still read it
            return
        self._purges = purges.since(connection, self.stream)
        purged = {0, *(purge.stamp for purge in self._purges)}
        stamp = cache(lambda number: segments.stamp(connection, self.stream, number))

        def holds(label: Label) -> bool:
            return stamp(label.through) == label.stamp and label.purged in purged

        self._remove([run for run in self.runs if not holds(run.label)])
        if self._furthest and stamp(self._furthest.through) != self._furthest.stamp:
            self.timeline = object()
            self._furthest = max((run.label for run in self.runs), key=lambda label: label.through, default=None)
        held = {run.file.path.name for run in self.runs if run.file}
        for name in new:
            if not (label := Label.parse(label_of(name))) or not holds(label):
                self.folder.remove(name)
            elif name not in held and (file := self.folder.open(name)):
                self._hold([Run(label, file)])

    def _purge(self) -> None:
        for run in list(self.runs):
            if pending := _pending(run.label, self._purges):
                _remove_all_but_runs(self.folder)
                try:
                    self._rewrite(run, pending)
                except Damaged:
                    pass
                finally:
                    self._remove([run])

    def _rewrite(self, run: Run, pending: list[Purge]) -> None:
        whole = [Part(run, run.keys, run.label.after)]
        versions = _versions(whole)
        records = np.unique(np.array([purge.record for purge in pending], np.uint32))
        near = run.take(run.rows_of(records), [KEY, SEGMENT], range(run.label.through + 1))
        keys = stacked([near], {})[KEY].unique().to_list() if near else []
        gone = [key for key in keys if any(purge.names(key) for purge in pending)]
        left = versions.filter(~pl.col(KEY).cast(pl.String).is_in(gone))
        self.add(left, truncates_of(whole), [run.label._replace(purged=self._last_purge)], bool(run.file))

    def _tidy(self) -> None:
        """Lets go of the runs that others make needless. A file goes only if files do that."""
        used = {part.run for part in layout.parts_of(layout.stacks(self.runs))}
        if needless := [run for run in self.runs if run not in used]:
            if any(run.file for run in needless):
                used = {part.run for part in layout.parts_of(layout.stacks(run for run in self.runs if run.file))}
            self._remove([run for run in needless if run not in used])

    def _remove(self, gone: list[Run]) -> None:
        self.runs = [run for run in self.runs if run not in gone]
        for run in gone:
            if run.file:
                self.folder.remove(run.file.path.name)
                self.folder.remove_labelled(f"index-{run.label}-")


def truncates_of(parts: Iterable[Part]) -> pl.DataFrame:
    """Each once, though the runs of all key ranges have them."""
    by_segments = {(part.after, part.run.label.through): part for part in parts if part.run.label.truncates}
    frames = [part.run.truncates().filter(pl.col(SEGMENT) > part.after) for part in by_segments.values()]
    return pl.concat(frames, how="diagonal").unique(maintain_order=True) if frames else pl.DataFrame()


def _remove_all_but_runs(folder: Folder) -> None:
    """A run's indexes stay with it."""
    folder.remove_unfinished(older_than=0)
    names = folder.names()
    indexes = tuple(f"index-{label_of(name)}-" for name in names if name.startswith("run-"))
    for name in names:
        if not name.startswith(("run-", *indexes)):
            folder.remove(name)


def _versions(parts: Iterable[Part]) -> pl.DataFrame:
    found = [
        taken
        for run, keys, after in parts
        if (taken := run.take(run.rows_within(keys), None, range(after + 1, run.label.through + 1)))
    ]
    return stacked(found, {}) if found else pl.DataFrame(schema={KEY: pl.String, SEGMENT: pl.Int64})


def _pending(label: Label, every: list[Purge]) -> list[Purge]:
    """The purges that may concern the run, and that it has not had."""
    if not every or every[-1].stamp == label.purged:
        return []
    had = next((place + 1 for place, purge in enumerate(every) if purge.stamp == label.purged), 0)
    return [purge for purge in every[had:] if label.start <= purge.record < label.stop]
