"""Guessing which times say when a record was created, changed and ended: by their names, and then by their values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from scorestream.features.starter.names import extra_words, has_word, named
from scorestream.features.starter.sample import Sample
from scorestream.features.starter.states import State
from scorestream.features.starter.types import Typing

# The words for each event, the likeliest first.
_UPDATED = (
    "updated?|modified|changed|modstamp|write|actualizad[ao]|actualizacion|atualizad[ao]|modificad[ao]|aktualisiert"
    "|geandert|mise a jour|modifiee?|aggiornat[ao]|bijgewerkt|gewijzigd"
)
_CREATED = (
    "open(ed)?|geoffnet|apertura|abiert[ao]|abert[ao]|ouverture|geopend",
    "created?|creation|submit(ted)?|reported|requested|raised|logged|received|placed|cread[ao]|creacion|criad[ao]"
    "|erstellt|erstellung|creee?|creat[ao]|aangemaakt",
    "order(ed)?|purchased?|invoiced?|sign ?up|registered|joined|start(ed|s)?|begin|inicio|beginn",
)
_RESOLVED = "resolved?|solved|resolution|fixed|resuelt[ao]|resolucion|resolvid[ao]|erledigt|gelost|resolue?|opgelost"
_CLOSED = (
    "closed?|closure|completed?|completion|finish(ed)?|done|cerrad[ao]|cierre|fechad[ao]|(ab)?geschlossen|fermee?"
    "|cloture|chius[ao]|gesloten"
)
_ENDED = ("delivered", "fulfilled|shipped|end(ed|s)?|fin|ende")
_CANCELLED = "cancell?ed|cancellation"
_ANY_EVENT = "at|occurredat|timestamp|eventtime|ts|time|eventtimestamp|eventdate"
_OF_NO_EVENT = (
    "due(date)?|planned|expected|estimated|target|scheduled|deadline|promised|required|sla|limit|next|expir\\w+|valid"
    "|birth\\w*|dob|born|(last)?viewed|exported|extracted|synced|loaded|fallig\\w*|vencimiento|echeance"
)
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Times:
    created_at: str | None
    updated_at: str | None
    ended_at: tuple[str, ...]  # when it was resolved, and when closed
    cancelled_at: str | None
    maybe_updated_at: tuple[str, ...]  # they date a change if the key repeats
    always_given: tuple[str, ...]
    unexplained: tuple[str, ...]  # their names say nothing
    key: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    def beside(self, key: tuple[str, ...], updated_at: str | None, cells: pl.DataFrame) -> "Times":
        """An end cannot be part of the key, and a time that keeps changing is neither a beginning nor an end."""
        taken = (*key, updated_at)

        def is_fixed(name: str) -> bool:
            given = cells.select(dict.fromkeys((*key, name)).keys()).drop_nulls()
            return given.select(key).n_unique() >= _NEARLY_ALL * given.n_unique()

        return replace(
            self,
            updated_at=None if updated_at in key else updated_at,
            ended_at=tuple(name for name in self.ended_at if name not in taken),
            cancelled_at=None if self.cancelled_at in taken else self.cancelled_at,
            unexplained=tuple(filter(is_fixed, self.unexplained)),
            key=key,
        )


def times_by_name(sample: Sample, typing: Typing) -> Times:
    times = typing.times
    names = [name for name in times.columns if not has_word(_OF_NO_EVENT, name)]
    given = [name for name in names if times[name].count() >= _NEARLY_ALL * times.height]
    full = [name for name in given if not times[name].has_nulls()]
    changes = _closest(times, [_UPDATED], names, latest=True)
    events = [name for name in names if name not in changes]
    ends = [found[0] for stems in (_RESOLVED, _CLOSED) if (found := _closest(times, [stems], events, latest=True))]
    ends = ends or _closest(times, _ENDED, events, latest=True)[:1]
    ending = _closest(times, [_RESOLVED, _CLOSED, *_ENDED, _CANCELLED], events)
    starts = _closest(times, _CREATED, [n for n in events if n not in ending and times[n].count() > times.height / 2])
    created = next(iter([name for name in starts if name in given] or starts), None)
    # A row without this time is rejected, so one with gaps is used only where the rows need an order.
    updated = [name for name in changes if name in full and not extra_words(_UPDATED, name)]
    generic = named([_ANY_EVENT], full)
    updated += generic if created or sample.has_changes else []
    return Times(
        created_at=created,
        updated_at=None if sample.is_from_database else next(iter(updated), None),
        ended_at=tuple(dict.fromkeys(ends)),
        cancelled_at=next((name for name in _closest(times, [_CANCELLED], events) if times[name].count()), None),
        maybe_updated_at=(*(name for name in changes if name in given), *generic),
        always_given=tuple(full),
        unexplained=tuple(n for n in events if n not in (*ending, created) and times[n].count()),
    )


def times_by_value(found: Times, times: pl.DataFrame, state: State | None) -> Times:
    """Checks the ends against the state, and fills in what the names left open. It takes each record's last row."""
    doubts, created, ends = [], found.created_at, []
    spare = [name for name in found.unexplained if name != found.updated_at and not has_word("last|latest", name)]
    if not created:
        given = [name for name in spare if times[name].count() >= _NEARLY_ALL * times.height]
        others = [*spare, *found.ended_at, *filter(None, [found.updated_at])]
        if created := next((name for name in given if all(_precedes(times, name, n) for n in others)), None):
            doubts.append(f"no name says when a record begins, so created_at is {created!r}, its earliest time")
    for name in found.ended_at:
        if state and _share(times[name].filter(state.is_open).is_not_null()) > 0.5:
            doubts.append(f"{name!r} is given for open records too, so it is not taken as the time when they end")
        else:
            ends.append(name)
    if (created or state) and not found.ended_at:
        later = [name for name in spare if name not in (created, *found.key)]
        later = [name for name in later if not created or _precedes(times, created, name)]
        if state and state.is_ended.any():
            later = [name for name in later if _share(times[name].is_not_null() == state.is_ended) >= _NEARLY_ALL]
        elif state:
            later = []
        if ends := sorted(later, key=lambda name: _lateness(times, name, later))[-1:]:
            doubts.append(f"no name says when a record ends, so `open` and `resolved` rest on {ends[0]!r}")
    return replace(found, created_at=created, ended_at=tuple(ends), doubts=tuple(doubts))


def _closest(times: pl.DataFrame, stems: Iterable[str], names: list[str], *, latest: bool = False) -> list[str]:
    """The names with one of the stems: first those that have values, then those that say least besides."""
    ranks = {
        name: (not times[name].count(), extra > 0, rank, extra)
        for rank, pattern in reversed(list(enumerate(stems)))
        for name in names
        if (extra := extra_words(pattern, name)) is not None
    }
    found = [name for name in names if name in ranks]
    return sorted(found, key=lambda name: (ranks[name], _lateness(times, name, found) * (-1 if latest else 1)))


def _lateness(times: pl.DataFrame, name: str, others: list[str]) -> float:
    return sum(_share(times[name] > times[other]) for other in others)


def _precedes(times: pl.DataFrame, name: str, other: str) -> bool:
    """By the day, since one of them may be a date."""
    return _share(times[name].dt.date() > times[other].dt.date()) <= 1 - _NEARLY_ALL and _share(
        times[name] < times[other]
    ) >= _share(times[name] > times[other])


def _share(mask: pl.Series) -> float:
    """Of the rows that have an answer."""
    return int(mask.sum()) / max(mask.count(), 1)
