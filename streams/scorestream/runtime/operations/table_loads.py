"""What one `collect` does to one table: which files are new, what they add, and what a snapshot implies."""

from collections.abc import Sequence

import polars as pl

from scorestream.engine.exports import KnownRows, lives
from scorestream.engine.versions import AT, SCHEMA
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.ingest.intake import Intake
from scorestream.pipeline.rebuild.archive_reader import ArchiveReader
from scorestream.storage import generations, inputs, loads, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.loads import Load


class TableLoads:
    """It keeps the stream as a rebuild from the archive would make it, or else marks it stale."""

    def __init__(self, store: Store, d: Definitions, intake: Intake, began: int, snapshot_at: int | None) -> None:
        self.intake, self._store, self._definitions = intake, store, d
        self._began, self._snapshot_at, self._table = began, snapshot_at, intake.stream.table_name
        self._dated, self._begun = "updated_at" in intake.stream.reading, list[int]()
        self._known = KnownRows(self._dated)
        with store.read() as connection:
            self._earlier = [load for load in loads.every(connection, self._table) if not load.undone_at]
            self._carried = {
                at.input.id for at in inputs.positions_of(connection, [intake.stream.id]) if at.carried or at.outdated
            }
            for versions in segments.read(connection, intake.stream.id) if self._earlier else ():
                self._known.add(versions)

    def begin(self, name: str, digest: str, following: Sequence[str]) -> tuple[Load, inputs.Input]:
        """The file's load. `following` has the digests of the files that the command names after it.

        A file that was collected before is a new load only where that can matter: it is a snapshot for another time,
        or it holds rows and is to win their ties with a file that was collected since.
        """
        self._known.begin_file()
        with self._store.write() as connection:
            every = loads.every(connection, self._table)
            counted = [load for load in every if not load.undone_at]
            load = next((one for one in reversed(counted) if one.digest == digest), None)
            if load and load.complete and load.input not in self._carried:
                since = {one.digest for one in counted if one.id > load.id}
                rows = self._definitions.tables[self._table].envelope in ("plain", "servicenow")
                if rows and since - {*following} and loads.inputs_of(connection, load) == [load.input]:
                    load = None
            if load is None or (self._snapshot_at != load.snapshot_at and (self._snapshot_at or not load.complete)):
                again = sum(one.digest == digest for one in every)
                file = inputs.register(connection, digest + (f"+{again}" if again else ""), name, None, self._began)
                about = {"name": name, "digest": digest, "loaded_at": self._began, "snapshot_at": self._snapshot_at}
                load = loads.add(connection, table_name=self._table, log=file.id, **about)
            if generations.served(connection).streams.get(self._table) != self.intake.stream.id:
                streams.mark_stale(connection, self._table, but=self.intake.stream.id)
            if not load.complete:
                self._begun.append(load.id)
                if not self._dated and any(one.time > load.time for one in counted):
                    streams.mark_stale(connection, self._table)
            return load, inputs.find(connection, load.input)

    def changed(self, load: Load, versions: pl.DataFrame) -> pl.DataFrame:
        """Those that add something. One from before another snapshot bears on what that implied."""
        changed = self._known.changed(versions)
        judged = [one.time for one in self._earlier if one.snapshot_at is not None and one.id != load.id]
        if judged and not load.complete and (changed[AT] <= max(judged)).any():
            self._mark_stale()
        return changed

    def archived(self, load: Load) -> None:
        """The archive now has more of the file. If the stream has only its converted versions, a new one is due."""
        if load.input in self._carried:
            self._mark_stale()

    def end(self, load: Load, rows: int) -> None:
        """A snapshot's files are complete only together."""
        with self._store.write() as connection:
            loads.update(connection, load.id, rows=rows, complete=load.complete or load.snapshot_at is None)

    def reconcile(self) -> int:
        """Ends a snapshot whose files were all read, and says how many records it deletes or brings back."""
        stream = self.intake.stream
        with self._store.read() as connection:
            reader = ArchiveReader(connection, self._definitions, stream)
            files = [load for load in reader.loads if load.id in self._begun and load.snapshot_at is not None]
            if not files:
                return 0
            if not any(load.rows for load in files):
                raise ScorestreamError(f"{files[0].name} has no rows, so as a snapshot it would delete every record")
            implied = reader.implied_by(files, lives(segments.read(connection, stream.id, SCHEMA.names())))
        if implied is None:
            raise ScorestreamError("the snapshot has a row without a key, which may be any record, so it deletes none")
        packed = list(map(segments.pack, implied))
        with self._store.write() as connection:
            for load in files:
                loads.update(connection, load.id, complete=True, loaded_at=self._began)
            for versions in packed:
                segments.add(connection, stream.id, versions)
            if any(one.complete and (one.snapshot_at or 0) >= files[0].time for one in self._earlier):
                streams.mark_stale(connection, self._table)
        return sum(map(len, implied))

    def _mark_stale(self) -> None:
        with self._store.write() as connection:
            streams.mark_stale(connection, self._table)
