"""One poll of one table: any part of a full comparison that is due, the changed rows, and then the deletions.

The first load is the first comparison. A change may be committed up to `overlap` after the time that it bears, so a
poll that begins at some instant has read the table through `overlap` before it, and the next one begins there.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from scorestream.clock import SECOND, Clock, utc
from scorestream.connectors.servicenow.client import Client, Row
from scorestream.connectors.servicenow.paging import ID, IDS_AT_ONCE, instant_of
from scorestream.errors import ScorestreamError
from scorestream.features.pull import changes
from scorestream.features.pull.delivery import Delivery
from scorestream.features.pull.destinations import Destination
from scorestream.features.pull.upstream import CLASS, Upstream
from scorestream.model.definitions.model import Definitions
from scorestream.storage import generations, pulls, streams
from scorestream.storage.database import Store
from scorestream.storage.pulls import GONE

_FEW = 10  # records, whose vanishing is believed however small the table


@dataclass(frozen=True)
class Wishes:
    compare: bool = False
    reload: bool = False  # send every record again, with its history
    force: bool = False  # accept another instance or table, and that most records have vanished
    in_turns: bool = False  # a long comparison pauses after `every`, so that the polls of all tables go on


@dataclass
class Polled:
    table: str
    read: int = 0  # rows
    changed: int = 0  # records
    earlier: int = 0  # versions from the audit
    deleted: int = 0
    until: int = 0  # 0 while the first load is under way
    unfinished: bool = False  # a comparison has paused
    warnings: list[str] = field(default_factory=list)


class Poll:
    """Making it checks that the instance can be polled."""

    def __init__(
        self, store: Store, d: Definitions, table: str, client: Client, delivery: Delivery, clock: Clock
    ) -> None:
        pull = d.tables[table].pull
        assert pull
        self._store, self._table, self._client, self._clock, self._pull = store, table, client, clock, pull
        self._deletes = d.tables[table].deletes != "ignore"
        self._delivery, self._progress = delivery, delivery.progress
        self._upstream, self._polled = Upstream(client, d, table), Polled(table)

    def run(self, destination: Destination, wishes: Wishes, on_page: Callable[[Polled], object]) -> Polled:
        self._destination, self._on_page, progress = destination, on_page, self._progress
        self._plan(wishes)
        if progress.compared_through is not None:
            self._read_all(self._clock() + self._pull.every * SECOND if wishes.in_turns else None)
        until = self._complete_until()
        self._read_changes(until)
        if self._deletes and self._pull.deletions:
            self._read_deletions(until)
        progress.deletions_since = until
        if progress.comparing and progress.compared_through is None:
            if self._deletes:
                self._delete_unmet(wishes.force)
            progress.comparing, progress.loaded = False, True
        ended = {"finished_at": self._clock()} if not progress.comparing else {}
        self._delivery.save(problem=None, **ended, **({"until": until} if progress.loaded else {}))
        if progress.loaded:
            destination.reach(until)
            self._polled.until = until
        if why := self._upstream.no_history:
            self._polled.warnings.append(f"{why}, so versions from before a poll are lost; 'history: false' says so")
        elif count := self._upstream.unaudited:
            self._polled.warnings.append(
                f"'sys_audit' has nothing for {count:,} of the updated records of '{self._pull.table}', so their "
                "earlier versions are lost; the table may not be audited, or the account may not see its audit"
            )
        self._polled.unfinished = progress.comparing
        return self._polled

    def _complete_until(self) -> int:
        return (min(self._clock(), self._client.now()) // SECOND - self._pull.overlap) * SECOND

    def _plan(self, wishes: Wishes) -> None:
        """Begins a comparison if one is due."""
        progress, now, source = self._progress, self._clock(), f"{self._client.url}/{self._pull.table}"
        if (moved := progress.source not in ("", source)) and progress.messages and not wishes.force:
            raise ScorestreamError(
                f"it was pulled from {progress.source} until now; if {source} has the same records, "
                "run 'scorestream pull --force' once"
            )
        new = [name for name in self._upstream.kept if name not in progress.fields] if progress.messages else []
        due = not progress.comparing and abs(now - progress.compared_at) >= self._pull.compare_every * SECOND
        if due or moved or new or wishes.compare or wishes.reload:
            if self._deletes:
                self._delivery.include_stored_records()
            progress.comparison += 1
            progress.comparing, progress.compared_at, progress.compared_through = True, now, ""
        until = self._complete_until()
        progress.changes_since = min(progress.changes_since or until, until)
        progress.deletions_since = min(progress.deletions_since or until, until)
        progress.source, progress.fields = source, self._upstream.fields
        with self._delivery.saving() as connection:
            if new or wishes.reload:
                progress.loaded = progress.loaded and not new
                pulls.send_again(connection, self._table)
            notes = [f"'{name}' was not pulled before {utc(now)}, so earlier versions may lack it" for name in new]
            for generation in generations.active(connection):
                streams.add_notes(connection, generation.streams.get(self._table, 0), notes)

    def _read_all(self, pause_at: int | None) -> None:
        for rows in self._upstream.all_rows(self._progress.compared_through or ""):
            self._send_rows(rows, met=True)
            self._progress.compared_through = rows[-1][ID]
            self._delivery.save()
            if pause_at and self._clock() >= pause_at:
                return
        self._progress.compared_through = None

    def _read_changes(self, until: int) -> None:
        for rows in self._upstream.changed_rows(self._progress.changes_since):
            self._send_rows(rows)
            self._progress.changes_since = min(instant_of(rows[-1][self._upstream.time]) or until, until)
            self._delivery.save()
        self._progress.changes_since = until

    def _read_deletions(self, until: int) -> None:
        for logged in self._upstream.deletions(self._progress.deletions_since, self._progress.classes):
            live = [key for key, sent in self._delivery.known(logged).items() if sent and sent.digest != GONE]
            self._send_deletions({key: logged[key] for key in self._absent(live)})
            self._progress.deletions_since = min(max(logged.values()), until)
            self._delivery.save()

    def _delete_unmet(self, force: bool) -> None:
        """A record that the comparison has not met has been archived, hidden, or deleted without a trace."""
        number, after = self._progress.comparison, ""
        while True:
            with self._store.read() as connection:
                keys = pulls.unmet(connection, self._table, number, after, IDS_AT_ONCE)
            if not keys:
                return
            if (absent := self._absent(keys)) and not force:
                with self._store.read() as connection:
                    unmet, live = pulls.count(connection, self._table, number), pulls.count(connection, self._table)
                if unmet > max(_FEW, live // 2):
                    raise ScorestreamError(
                        f"{unmet:,} of its {live:,} records have vanished upstream, as when the account loses access; "
                        "if they are really gone, run 'scorestream pull --force' once"
                    )
                force = True
            self._send_deletions(dict.fromkeys(absent, min(self._clock(), self._client.now())))
            after = keys[-1]

    def _absent(self, keys: Sequence[str]) -> list[str]:
        """Those that the instance does not have. The others, which may have been restored, are sent as they are."""
        rows = self._upstream.rows_of(keys)
        self._send_rows(rows, met=True)
        return sorted({*keys} - {row[ID] for row in rows})

    def _send_rows(self, rows: Sequence[Row], met: bool = False) -> None:
        if not rows:
            return
        progress, known = self._progress, self._delivery.known([row[ID] for row in rows])
        digests = {key: sent and sent.digest for key, sent in known.items()}
        new = [row for row in rows if row[ID] in known and digests[row[ID]] != changes.digest_of(row)]
        earlier = self._upstream.histories(new, {key: sent.updates for key, sent in known.items() if sent})
        progress.classes = sorted({*progress.classes, *filter(None, (row.get(CLASS) for row in rows))})
        time, now = self._upstream.time, self._client.now()
        found = [
            changes.of_row(row, earlier.get(row[ID], ()), time, known[row[ID]], now, progress.comparison) for row in new
        ]
        self._delivery.send(self._destination, found, known)
        if met:
            with self._delivery.saving() as connection:
                pulls.mark(connection, self._table, known, comparison=progress.comparison)
        self._polled.read += len(rows)
        self._polled.changed += len(found)
        self._polled.earlier += sum(len(change.versions) - 1 for change in found)
        self._on_page(self._polled)

    def _send_deletions(self, times: Mapping[str, int]) -> None:
        known = self._delivery.known(times)
        found = [changes.of_deletion(key, times[key], sent) for key, sent in known.items() if sent]
        self._delivery.send(self._destination, found, known)
        self._polled.deleted += len(found)
