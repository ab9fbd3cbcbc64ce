"""Mails reports: each falls due by its schedule, waits until its period is no longer live, and is sent once.

A worker leases a mailing before it sends it. If that worker dies, nobody knows whether the mail has arrived, so it is
sent again once the lease has ended, and says that it may be a second copy.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from scorestream.clock import MINUTE
from scorestream.engine.periods import Periods
from scorestream.errors import ScorestreamError, UsageError
from scorestream.features.dashboards import tables
from scorestream.features.dashboards.board import Board
from scorestream.features.dashboards.current import current_dashboards
from scorestream.features.dashboards.reports import file_name, report_board, report_file
from scorestream.features.dashboards.selection import Wanted, own_frequency, periods_for
from scorestream.features.dashboards.tables import Mailing
from scorestream.model.definitions.dashboards import Dashboard, MailedReport, Recipient
from scorestream.model.definitions.schedule import next_time
from scorestream.notices import NoticeFailed, send_mail
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.runtime.operations.domains import known_domains
from scorestream.settings import Settings
from scorestream.storage import claims
from scorestream.storage.database import Store, StoreAway
from scorestream.web.parameters import Choice
from scorestream.wording import sentence

log = logging.getLogger(__name__)

TRIES = 11  # each after twice as long as the last, from a minute: 17 hours in all
MOST_MISSED = 4  # of the periods that fell due while no worker ran, the latest are sent
LOOK_AGAIN = 2 * MINUTE  # at a period that is live
LEASE = 10 * MINUTE

_WAITING = "its period is still live"
_TAKEN = "it is being sent, or its worker stopped meanwhile"
_DROPPED = "the definitions no longer have this recipient"
_SECOND_COPY = "The first try to send this report was interrupted, so you may have it already.\n\n"


@dataclass(frozen=True)
class _Mail:
    channel: str
    subject: str
    body: str
    files: dict[str, bytes]


class Mailer:
    """Any number may run at once. A failure is kept with its mailing, which is tried again later."""

    def __init__(self, settings: Settings, reader: Reader) -> None:
        self._settings, self._reader = settings, reader
        self._unrecorded: Mailing | None = None  # it was sent, and then the store was away

    def step(self, is_stopping: Callable[[], bool] = lambda: False) -> None:
        self._record_sent()
        reader = self._reader
        with reader.snapshot() as snapshot:
            current = current_dashboards(self._settings.config, snapshot)
        if current.problem:  # the edit may be one that takes a recipient off
            return
        for name, dashboard in current.dashboards.items():
            for key in dashboard.reports:
                _note_due(reader, name, dashboard, key)
        with reader.store.read() as connection:
            due = tables.due(connection, reader.clock())
        for mailing in takewhile(lambda _: not is_stopping(), due):
            if mail := self._prepared(current.dashboards.get(mailing.dashboard), mailing):
                self._send(mail, mailing)

    def _prepared(self, dashboard: Dashboard | None, mailing: Mailing) -> _Mail | None:
        """None if it cannot go now, and the mailing then says why."""
        store, clock = self._reader.store, self._reader.clock
        report = dashboard.reports.get(mailing.report) if dashboard else None
        recipients = {(one.address, _filters(one)): one for one in report.to} if report else {}
        if not (dashboard and report and (recipient := recipients.get((mailing.address, mailing.filters)))):
            _change(store, mailing, mailing._replace(due=None, problem=_DROPPED))
            return None
        try:
            with self._reader.snapshot() as snapshot:
                mail = _composed(self._settings, snapshot, dashboard, report, recipient, mailing)
        except StoreAway:
            raise
        except ScorestreamError as error:
            _change(store, mailing, _failed(mailing._replace(tries=mailing.tries + 1), error, clock()))
            return None
        if not mail:
            _change(store, mailing, mailing._replace(due=clock() + LOOK_AGAIN, problem=_WAITING))
        return mail

    def _send(self, mail: _Mail, mailing: Mailing) -> None:
        store, clock, tries = self._reader.store, self._reader.clock, mailing.tries + 1
        taken = mailing._replace(due=clock() + LEASE if tries < TRIES else None, tries=tries, problem=_TAKEN)
        if not _change(store, mailing, taken):
            return
        body = _SECOND_COPY * (mailing.problem == _TAKEN) + mail.body
        try:
            send_mail(mail.channel, mailing.address, mail.subject, body, mail.files)
        except NoticeFailed as failure:
            _change(store, taken, _failed(taken, failure, clock()))
        else:
            log.info("Mailed the report '%s' of '%s' for %s", mailing.report, mailing.dashboard, mailing.period)
            self._unrecorded = taken._replace(due=None, sent_at=clock(), problem=None)
            self._record_sent()

    def _record_sent(self) -> None:
        if self._unrecorded:
            with self._reader.store.write() as connection:
                tables.put(connection, self._unrecorded)
            self._unrecorded = None


def _note_due(reader: Reader, name: str, dashboard: Dashboard, key: str) -> None:
    """A report's schedule counts from when it is first seen."""
    report, claim = dashboard.reports[key], f"report {key!r} of {name!r}"
    with reader.snapshot() as snapshot:
        seen, now = claims.claimed_until(snapshot.connection, claim), snapshot.now
        frequency = report.frequency or own_frequency(snapshot, dashboard)
        try:
            periods = periods_for(snapshot, dashboard, frequency)
        except UsageError:  # the store does not have its shifts yet
            return
    ended = [] if seen is None else list(_fallen_due(report, periods, seen, now))[-MOST_MISSED:]
    if seen is None or ended:
        with reader.store.write() as connection:
            if claims.claim(connection, claim, seen, now):
                for period, one in ((period, one) for period in ended for one in report.to):
                    tables.add(
                        connection, Mailing(name, key, one.address, _filters(one), frequency, periods.name(period), now)
                    )


def _fallen_due(report: MailedReport, periods: Periods, seen: int, now: int) -> Iterator[int]:
    if not report.schedule:
        yield from range(periods.holding(seen), periods.holding(now))
        return
    while (at := next_time(report.schedule, seen, periods.zone)) is not None and at <= now:
        yield periods.holding(at) - 1
        seen = periods.end(periods.holding(at)) - 1  # further times within that period bring nothing new


def _elements(recipient: Recipient) -> tuple[str, ...]:
    return tuple(f"{breakdown}={word}" for breakdown, words in recipient.elements.items() for word in words)


def _filters(recipient: Recipient) -> str:
    return "; ".join([*sorted(f"domain {name}" for name in recipient.domain), *sorted(_elements(recipient))])


def _change(store: Store, old: Mailing, new: Mailing) -> bool:
    with store.write() as connection:
        return tables.change(connection, old, new)


def _failed(taken: Mailing, error: Exception, now: int) -> Mailing:
    log.warning("The report '%s' of '%s' was not mailed: %s", taken.report, taken.dashboard, error)
    again = now + MINUTE * 2 ** (taken.tries - 1) if taken.tries < TRIES else None
    return taken._replace(due=again, problem=str(error))


def _composed(
    settings: Settings, snapshot: Snapshot, dashboard: Dashboard, report: MailedReport, to: Recipient, mailing: Mailing
) -> _Mail | None:
    """None while the period is live."""
    wanted = Wanted(mailing.period, mailing.frequency, choice=Choice(_elements(to), to.domain))
    board = report_board(settings, snapshot, mailing.dashboard, dashboard, wanted)
    if not any(tile.readings for tile in board.tiles):
        problem = next((tile.problem for tile in board.tiles if tile.problem), "the recipient's filters rule out all")
        raise UsageError(f"no tile has scores to show: {problem}")
    if unknown := sorted(set(to.domain) - known_domains(snapshot)):  # a misspelt one would be mailed zeros
        raise UsageError(f"no record is in the domain {unknown[0]!r}")
    if board.is_live:
        return None
    period = board.selection.in_words(board.selection.at)
    subject = (report.subject or "{title}: {period}").replace("{period}", period).replace("{title}", board.title)
    files = {file_name(board, form): report_file(board, form) for form in report.attach}
    return _Mail(report.channel, subject, _body(board, report), files)


def _body(board: Board, report: MailedReport) -> str:
    """The figures, so that the mail says something without its attachment."""
    chosen, figures = board.selection, []
    for tile in (tile for tile in board.tiles if tile.tile.kind == "figure" and tile.readings):
        reading = tile.readings[0]
        figure = reading.total
        details = [figure.row.status, *tile.remarks]
        if figure.compared and figure.before is not None:
            doubt = "" if figure.compared.status == "final" else f" ({figure.compared.status})"
            details.append(f"{figure.compared.formatted}{doubt} in {reading.in_words(figure.compared.period)}")
        if figure.gap is not None:
            details.append(f"{'meets' if figure.gap >= 0 else 'misses'} the target of {figure.texts[1]}")
        figures.append(f"{tile.title}: {figure.texts[0] or 'no score'} ({'; '.join(details)})")
    head = [f"{board.title}: {chosen.in_words(chosen.at)}", *board.scope]
    parts = ([report.text or ""], head, figures, [sentence(line) for line in (*board.warnings, *board.reasons)])
    return "\n\n".join(filter(None, ("\n".join(part).strip() for part in parts))) + "\n"
