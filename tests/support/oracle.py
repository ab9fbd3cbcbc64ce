"""What a perfect nightly job would have seen: every period worked out afresh from all the changes.

It follows the rules of docs/reference/scores.md in plain Python and shares nothing with the product.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache
from itertools import groupby, product
from math import floor, inf


@dataclass(frozen=True)
class Change:
    kind: str  # c(reate), u(pdate), d(elete), t(runcate) or tombstone
    key: str | None
    at: int
    sequence: int | None = None
    row: dict = field(default_factory=dict)  # an update may leave fields out
    log: int = 0
    offset: int = 0

    @property
    def is_version(self):
        return self.kind in ("c", "u")


@dataclass(frozen=True)
class Term:
    """An expression twice: as text for the product, and as a function of a `Seen`."""

    text: str
    of: Callable


@dataclass
class Table:
    fields: tuple[str, ...]
    changes: list[Change]
    created_at: str | None = None
    partial: bool = False
    deletes: bool = True
    references: dict[str, tuple[str, str]] = field(default_factory=dict)  # name: table and field


@dataclass
class Source:
    table: str
    conditions: list[Term]
    frequency: str = "daily"
    restated: bool = False
    changes_of: str | None = None


@dataclass
class Indicator:
    source: Source
    aggregate: str
    value: Term | None
    conditions: list[Term]


@dataclass(frozen=True)
class Held:
    """A whole version, with the one before it unless the record began here, and when it was deleted."""

    at: int
    row: dict
    before: dict | None
    deleted_at: int | None


@dataclass
class Seen:
    """A record or an event, as one period sees it."""

    oracle: "Oracle"
    source: Source
    row: dict
    start: int
    end: int
    previous: dict = field(default_factory=dict)

    def __getitem__(self, name):
        if name in (bounds := {"period_start": self.start, "period_end": self.end}):
            return bounds[name]
        if name == "as_of":
            return min(self.oracle.now, self.end)
        *steps, last = name.split(".")
        table, row = self.source.table, self.row
        for step in steps:
            table, link = self.oracle.tables[table].references[step]
            row = self.oracle.in_force(table, row.get(link), self.end, self.source.restated) or {}
        return row.get(last)


class Oracle:
    def __init__(self, tables, now):
        self.tables, self.now = tables, now
        self._history = cache(lambda table, key, distinct=False: history(tables[table], key, distinct))

    def in_force(self, table, key, end, restated):
        past = self._history(table, key)
        if not past:
            return None
        created = past[0].row.get(self.tables[table].created_at)
        begun = [held for held in past if held.at < end] or past[: created is not None and created < end]
        if not begun or (begun[-1].deleted_at is not None and begun[-1].deleted_at < end):
            return None
        if restated:
            return past[-1].row if past[-1].deleted_at is None else None
        return begun[-1].row

    def rows(self, source, start, end):
        """What meets the source's condition in one period."""
        found = []
        for key in {c.key for c in self.tables[source.table].changes if c.is_version}:
            if source.changes_of:
                events = transitions(self._history(source.table, key, distinct=True), source.changes_of)
                found += [Seen(self, source, row, start, end, old) for at, row, old in events if start <= at < end]
            elif row := self.in_force(source.table, key, end, source.restated):
                found.append(Seen(self, source, row, start, end))
        return [seen for seen in found if all(term.of(seen) is True for term in source.conditions)]

    def scores(self, indicator, by, start, end):
        """By the elements of each cell that holds a record; without `by`, the one total."""
        cells = defaultdict(list, {} if by else {(): []})
        for seen in self.rows(indicator.source, start, end):
            if all(term.of(seen) is True for term in indicator.conditions):
                for cell in product(*(_elements(term.of(seen)) for term in by)):
                    cells[cell].append(indicator.value.of(seen) if indicator.value else None)
        return {cell: aggregate(indicator.aggregate, values) for cell, values in cells.items()}


def history(table, key, distinct):
    """A record's versions, in order. With `distinct`, the first copy of each in its last log, and the last of a tie."""
    own = [c for c in table.changes if c.key == key or c.kind == "t"]
    own = sorted((c for c in own if c.is_version or table.deletes), key=lambda c: (c.at, c.log, c.offset))
    tombstones = [c for c in own if c.kind == "tombstone"]
    timed = groupby((c for c in own if c.kind != "tombstone"), key=lambda c: c.at)
    ordered = [change for _, tied in timed for change in _settled(list(tied))]
    if distinct:
        ordered = [c for c in ordered if c.log == _copies(c, ordered)[-1].log]
        last = {(c.at, c.sequence): c for c in ordered}
        ordered = [c for c in ordered if c is _copies(c, ordered)[0] or c is last[c.at, c.sequence]]
    past, before = [], None
    for change, following in zip(ordered, [*ordered[1:], None], strict=False):
        if change.is_version:
            row = (before if before and change.kind == "u" else dict.fromkeys(table.fields)) | change.row
            burials = [_burial(copy, tombstones) for copy in _copies(change, own)]
            burial = burials[-1] and burials[0]
            deletion = following if following and not following.is_version else None
            ends = [c.at for c in [deletion, *(burials if burial else [])] if c]
            past.append(Held(change.at, row, before, min(ends, default=None)))
            before = (
                None if deletion or (burial and following and _comes_first(burial, _copies(following, own)[0])) else row
            )
    return past


def _settled(tied):
    """Changes of one time, given by position. A deletion follows the updates, but not a creation that came later."""
    groups = [tied]
    if all(c.sequence is not None for c in tied if not c.is_version):
        groups = [[c for c in tied if c.sequence == n] for n in sorted({c.sequence for c in tied})]
    ordered = []
    for group in groups:
        lives = [[]]
        for change in group:
            if change.kind == "c" and not all(c.is_version for c in lives[-1]):
                lives.append([])
            lives[-1].append(change)
        for life in lives:
            ordered += sorted(life, key=lambda c: (c.sequence or 0) if c.is_version else inf)
    return ordered


def _copies(change, changes):
    return [c for c in changes if c.at == change.at and replace(c, log=change.log, offset=change.offset) == change]


def _burial(version, tombstones):
    return min((c for c in tombstones if _precedes(version, c)), key=lambda c: c.offset, default=None)


def _precedes(one, other):
    return one.log == other.log and one.offset < other.offset


def _comes_first(tombstone, version):
    return _precedes(tombstone, version) if tombstone.log == version.log else tombstone.at <= version.at


def transitions(past, name):
    """The time, the row and the row before it, for each version in which the field changed."""
    since = None
    for held in past:
        if held.before is None or held.row[name] != held.before[name]:
            times = {"changed_at": held.at, "previous_changed_at": since if held.before else None}
            yield held.at, held.row | times, held.before or {}
            since = held.at


def aggregate(name, values):
    if name == "count":
        return len(values)
    values = sorted(value for value in values if value is not None)
    if name == "count_distinct":
        return len(set(values))
    if name == "sum":
        return sum(values)
    if not values:
        return None
    if name == "average":
        return Fraction(sum(values), len(values))
    share = Fraction({"min": "0", "median": "50", "max": "100"}.get(name, name[1:])) / 100
    rank = share * (len(values) - 1)
    low, high = values[floor(rank)], values[min(floor(rank) + 1, len(values) - 1)]
    return low + (high - low) * (rank - floor(rank))


def _elements(value):
    if isinstance(value, tuple):
        return set(value) or {None}
    return {str(value).lower() if isinstance(value, bool) else None if value is None else str(value)}
