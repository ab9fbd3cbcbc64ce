"""The history functions and rollups. Each gives its value for a `Seen`, and says whether that is unknown."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

from tests.support.oracle_aggregates import aggregate
from tests.support.oracle_conditions import outcomes
from tests.support.oracle_model import Rule, Term
from tests.support.oracle_time import HOUR, Office


@dataclass
class Judged:
    """One of a record's versions, as a history function sees it: with those before it, from and until its own times."""

    table: object
    version: object
    since: int
    until: int | None
    before: "Judged | None"

    def __getitem__(self, name):
        return self.table.derived[name].at(self, None) if name in self.table.derived else self.version.row[name]

    def is_unknown(self, name):
        return self.table.derived[name].doubted(self) if name in self.table.derived else name in self.version.unknown

    @property
    def so_far(self):
        return [*self.before.so_far, self] if self.before else [self]


@dataclass(frozen=True)
class HistoryFunction:
    function: str
    subject: Term
    office: Office | None = None

    def brief(self, table):
        return f"{self.function}({', '.join(sorted(self._inputs(table)))})"

    def of(self, seen):
        return self.at(self._last(seen), seen.event.get("changed_at", seen["as_of"]))

    def is_unknown(self, seen):
        last = self._last(seen)
        is_unknown = bool(last) and self.doubted(last)
        seen.table.note(Rule.UNKNOWN_IN_THE_PAST, is_unknown and not seen.version.unknown)
        return is_unknown

    def at(self, last, now):
        past = last.so_far if last else []
        if self.function == "times_changed":
            return sum(a != b for a, b in pairwise(map(self.subject.of, past)))
        met = [one for one in past if self.subject.of(one) is True]
        if self.function == "hours_while":
            hours = self.office.hours_between if self.office else lambda start, end: Fraction(end - start, HOUR)
            stays = ((one.since, now if one.until is None else min(now, one.until)) for one in met)
            return sum((hours(start, end) for start, end in stays if start < end), Fraction(0))
        rises = [one.since for one in met if not self._held_just_before(one)]
        return rises[0 if self.function == "first_time" else -1] if rises else None

    def doubted(self, last):
        for one in last.so_far:
            if self.function == "times_changed":
                if any(map(one.is_unknown, self.subject.fields)):
                    return True
            elif True in (possible := outcomes(self.subject, one)) and (
                len(possible) > 1 or self.function == "first_time"
            ):
                return len(possible) > 1
        return False

    def _held_just_before(self, one):
        return one.before and one.before.until >= one.version.at and self.subject.of(one.before) is True

    def _inputs(self, table):
        nested = (table.derived[name]._inputs(table) for name in self.subject.fields if name in table.derived)
        return (self.subject.fields - set(table.derived)).union(*nested)

    def _last(self, seen):
        """The last version up to the event or the period's end. Its stay is still running unless it was deleted."""
        oracle, table, last = seen.oracle, seen.table, None
        past, timeline = oracle.distinct(seen.source.table, seen.key), oracle.timeline(seen.source.table, seen.key)
        for version, following in pairwise([*past, None]):
            since = version.at if last else min(version.at, timeline.created)
            if not seen.event and since >= seen.end:
                table.note(Rule.HISTORY_KEEPS_OWN_TIMES, seen.version.at >= seen.end and not seen.source.restated)
                break
            ends = [at for at in (version.deleted_at, following and following.at) if at is not None]
            if last:
                table.note(Rule.HISTORY_ACROSS_A_DELETION, last.until < version.at)
            last = Judged(table, version, since, min(ends, default=None), last)
            if version is seen.version and seen.event:
                return replace(last, until=None)
        return last and (last if last.until is not None and last.until < seen.end else replace(last, until=None))


@dataclass(frozen=True)
class Rollup:
    name: str
    table: str
    link: str
    aggregate: str
    conditions: tuple[Term, ...]
    value: Term | None

    def brief(self, _):
        return self.name

    def children(self, seen):
        oracle, source = seen.oracle, replace(seen.source, table=self.table, changes_of=None)
        for key in sorted(oracle.keys[self.table]):
            version = oracle.in_force(self.table, key, seen.end, source, oracle.as_a_child(self.table, key, seen))
            if version and version.row[self.link] == seen.key:
                seen.table.note(Rule.CHILD_MOVED, version.before and version.before.row[self.link] != seen.key)
                yield replace(seen, source=source, key=key, version=version, event={})

    def of(self, seen):
        counted = [child for child in self.children(seen) if all(term.of(child) is True for term in self.conditions)]
        found = aggregate(self.aggregate, [self.value and self.value.of(child) for child in counted])
        return found if found is None or found % 1 else int(found)  # a time must stay an integer

    def is_unknown(self, seen):
        for child in self.children(seen):
            possible = [outcomes(term, child) for term in self.conditions]
            given = {self.link, *(self.value.fields if self.value else ())}
            if all(True in one for one in possible) and (
                any(len(one) > 1 for one in possible) or any(map(child.is_unknown, given))
            ):
                seen.table.note(Rule.UNKNOWN_IN_A_CHILD)
                return True
        return False

    @property
    def fields(self):
        return {name for term in (*self.conditions, self.value) if term for name in term.fields}
