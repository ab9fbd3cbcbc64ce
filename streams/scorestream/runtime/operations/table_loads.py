"""What one `collect` does to one table: which files are new, what they add, and what a snapshot implies."""

from collections.abc import Sequence

import polars as pl
import sqlalchemy as sa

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

    def __init__(
        self, store: Store, d: Definitions, intake: Intake, digests: Sequence[str], began: int, snapshot_at: int | None
    ) -> None:
        self._digests, self._next = digests, 0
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

    def begin(self, name: str) -> tuple[Load, inputs.Input]:
        """The load of the table's next file."""
        digest = self._digests[self._next]
        self._next += 1
        self._known.begin_file()
        with self._store.write() as connection:
            every = loads.every(connection, self._table)
            counted = [load for load in every if not load.undone_at]
            load = next((one for one in reversed(counted) if one.digest == digest), None)
            if load is None or not self._is_repeated(connection, load, counted):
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
        if not self._earlier and len(self._digests) == 1:  # no file comes before or after it
            return versions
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
        packed = [segments.by_shard(versions, self._store.shared) for versions in implied]
        with self._store.write() as connection:
            for load in files:
                loads.update(connection, load.id, complete=True, loaded_at=self._began)
            for versions in packed:
                segments.add(connection, stream.id, versions)
            if any(one.complete and (one.snapshot_at or 0) >= files[0].time for one in self._earlier):
                streams.mark_stale(connection, self._table)
        return sum(map(len, implied))

    def drop_empty(self) -> None:
        with self._store.write() as connection:
            loads.drop_empty(connection, self._begun)

    def _is_repeated(self, connection: sa.Connection, load: Load, counted: list[Load]) -> bool:
        """Whether collecting the load's file again only goes on with that load, rather than making a new one.

        A new one is due for another snapshot, and for rows that are to win their ties with a file collected since.
        """
        if not load.complete:
            return load.snapshot_at == self._snapshot_at
        if self._snapshot_at is not None:
            same_time = [files for files in loads.snapshots(counted) if files[0].time == self._snapshot_at]
            if not any(load in files and {one.digest for one in files} == {*self._digests} for files in same_time):
                return False
        since = {one.digest for one in counted if one.id > load.id} - {*self._digests[self._next :]}
        rows = self._definitions.tables[self._table].envelope_name in ("plain", "servicenow", "declared")
        dump = len(loads.inputs_of(connection, load)) > 1
        return not (since and rows and self._snapshot_at is None) or dump or load.input in self._carried

    def _mark_stale(self) -> None:
        with self._store.write() as connection:
            streams.mark_stale(connection, self._table)
