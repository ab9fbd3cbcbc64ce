"""What a perfect nightly job would have seen: every period worked out afresh from all the changes.

It follows the rules of docs/reference/scores.md in plain Python and shares nothing with the product.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product

from tests.support.oracle_aggregates import aggregate
from tests.support.oracle_conditions import bounded_on_both_sides, times_decide
from tests.support.oracle_milestones import Timeline
from tests.support.oracle_model import Rule, Source
from tests.support.oracle_time import MINUTE, Almanac
from tests.support.oracle_versions import Version, versions


@dataclass
class Seen:
    """A record or an event, as one period sees it."""

    oracle: "Oracle"
    source: Source
    key: str
    version: Version
    start: int
    end: int
    event: dict = field(default_factory=dict)  # changed_at, previous_changed_at and whether that is unsure
    counts: bool = True  # false for a version that is no event by its best values, but may be one

    def __getitem__(self, name):
        own = {"period_start": self.start, "period_end": self.end, "as_of": min(self.oracle.now, self.end)} | self.event
        if name in own:
            return own[name]
        *_, (version, last) = self.path(name)
        owner = version and self.at(name, version)
        if owner and last in owner.table.derived:
            return owner.table.derived[last].of(owner)
        return version.row.get(last) if version else None

    @property
    def table(self):
        return self.oracle.tables[self.source.table]

    def at(self, name, version):
        """The record that has the field, given the version to which the name's references lead."""
        if "." not in name:
            return self
        source = replace(self.source, table=self.oracle.tables_on(self.source, name)[-1])
        return replace(self, source=source, key=version.change.key, version=version, event={})

    def brief(self, name):
        """As a reason names it."""
        if name in self.table.derived:
            return self.table.derived[name].brief(self.table)
        return name.removeprefix("previous(").removesuffix(")")

    def is_unknown(self, name):
        if name == "previous_changed_at":
            return self.event["unsure_since"]
        *_, (version, last) = path = list(self.path(name))
        owner = version and self.at(name, version)
        if owner and last in owner.table.derived and owner.table.derived[last].is_unknown(owner):
            return True
        return any(version and step in version.unknown for version, step in path)

    def path(self, name):
        """Each version that is read on the way to a field, if there is one, with the field that is read in it."""
        if name.startswith("previous("):
            yield self.version.before, name.removeprefix("previous(").removesuffix(")")
            return
        *steps, last = name.split(".")
        table, version = self.source.table, self.version
        for step in steps:
            table, link = self.oracle.tables[table].references[step]
            yield version, link
            key = version and version.row.get(link)
            version = key and self.oracle.in_force(table, key, self.end, self.source, Rule.UNDATED_REFERENCE)
        yield version, last


class Oracle:
    """`sources` are all that are defined, since they give the default milestones."""

    def __init__(self, tables, now, sources=(), almanac=None):
        self.tables, self.now, self.almanac = tables, now, almanac or Almanac()
        milestones = {name: self._milestones(name, sources) for name in tables}
        self.keys = {name: {c.key for c in table.changes if c.is_version} for name, table in tables.items()}
        self.timeline = cache(
            lambda name, key: Timeline(tables[name], versions(tables[name], key), milestones[name], self.almanac)
        )
        self.distinct = cache(lambda name, key: versions(tables[name], key, distinct=True))
        self.start = cache(lambda name: self.start_among(name, self.keys[name]))
        self._period_of = cache(lambda frequency, at: self.almanac.periods(frequency, at, at)[0])

    def scores(self, indicator, by, start, end):
        """By the elements of each cell that holds a record; without `by`, the one total."""
        cells = defaultdict(list, {} if by else {(): []})
        for seen in self.candidates(indicator, start, end):
            if seen.counts and all(term.of(seen) is True for term in indicator.all_conditions):
                for cell in product(*(_elements(term.of(seen)) for term in by)):
                    cells[cell].append(indicator.value.of(seen) if indicator.value else None)
        return {cell: aggregate(indicator.aggregate, values) for cell, values in cells.items()}

    def candidates(self, indicator, start, end):
        """The records in force in one period, or its events, before any condition is applied."""
        source = indicator.source
        decided = self.times_decide(source, source.conditions) or self.times_decide(source, indicator.all_conditions)
        for key in self.keys[source.table]:
            if source.changes_of:
                for version, times, counts in _transitions(self.distinct(source.table, key), source.changes_of):
                    if start <= version.at < end:
                        yield Seen(self, source, key, version, start, end, times, counts)
                continue
            undated = Rule.UNDATED_DECIDED if decided else self._first_seen(source, key)
            if version := self.in_force(source.table, key, end, source, undated):
                yield Seen(self, source, key, version, start, end)

    def in_force(self, name, key, end, source, undated):
        """`undated` is the rule that applies to the periods before an undated first version."""
        table, timeline = self.tables[name], self.timeline(name, key)
        version = timeline.before(end)
        if not version and self._undated_since(name, key) is not None:
            table.note(Rule.UNDATED_WITH_CREATED_AT if table.created_at else undated)
            if not table.created_at and undated != Rule.UNDATED_LATER:
                version = timeline.past[0]
        if not version or (version.deleted_at is not None and version.deleted_at < end):
            return None
        if source.restated:
            latest = timeline.past[-1]
            table.note(Rule.RESTATED, latest.row != version.row)
            return latest if latest.deleted_at is None else None
        return version

    def times_decide(self, source, conditions):
        def is_time(path):
            table, name = self.tables_on(source, path)[-1], path.split(".")[-1]
            return name in self.tables[table].times

        has_created_at = self.tables[source.table].created_at is not None
        return not source.changes_of and times_decide(conditions, is_time, has_created_at)

    def tables_on(self, source, path):
        """The source's own, and each one that a dotted name leads to."""
        names = [source.table]
        for step in path.split(".")[:-1]:
            names.append(self.tables[names[-1]].references[step][0])
        return names

    def start_among(self, name, keys):
        """The time of the earliest undated first version of these records, if any has one."""
        return min((at for key in keys if (at := self._undated_since(name, key)) is not None), default=None)

    def as_a_child(self, name, key, parent):
        """The rule for the periods before its undated first version, in a rollup of that parent."""
        if (at := self._undated_since(name, key)) is None:
            return Rule.UNDATED_LATER
        first_row = min(_taken_in_at(change) for change in self.tables[name].changes if _is_undated(change))
        known = max(first_row, self.timeline(parent.source.table, parent.key).past[0].at)
        return Rule.UNDATED_CHILD if at < self._period_of(parent.source.frequency, known)[1] else Rule.UNDATED_LATER

    def _undated_since(self, name, key):
        past = self.timeline(name, key).past
        if not past or self.tables[name].updated_at or past[0].change.old_key:
            return None
        return past[0].at if _is_undated(past[0].change) else None

    def _first_seen(self, source, key):
        at = self._undated_since(source.table, key)
        early = at is not None and at < self._period_of(source.frequency, self.start(source.table))[1]
        return Rule.UNDATED_AT_THE_START if early else Rule.UNDATED_LATER

    def _milestones(self, name, sources):
        table, found = self.tables[name], set()
        for source in sources:
            for path in bounded_on_both_sides(source.conditions):
                last = path.split(".")[-1]
                if self.tables_on(source, path)[-1] == name and last in table.times:
                    found |= {last} - {table.created_at, table.updated_at}
                    table.note(Rule.MILESTONE_THROUGH_REFERENCE, table.milestones is None and found and last != path)
        if table.milestones is None:
            table.note(Rule.DEFAULT_MILESTONE, found)
            return sorted(found)
        table.note(Rule.DECLARED_MILESTONE if table.milestones else Rule.NO_MILESTONES, table.milestones or found)
        return table.milestones


def _is_undated(change):
    return change.kind == "r" or change.form == "row"


def _taken_in_at(change):
    return change.sent if change.sent is not None and change.at > change.sent + 5 * MINUTE else change.at


def may_differ(version, name):
    """Whether nobody can tell if the version changed that field."""
    return name in version.unknown or bool(version.before and name in version.before.unknown)


def _transitions(past, name):
    """Each version in which the field changed or may have, its two times, and whether it did by the best values."""
    since, unsure = None, False
    for version in past:
        changed = version.before is None or version.row[name] != version.before.row[name]
        if changed or may_differ(version, name):
            times = {"changed_at": version.at, "previous_changed_at": since if version.before else None}
            yield version, times | {"unsure_since": unsure and version.before is not None}, changed
            unsure = may_differ(version, name)
        if changed:
            since = version.at


def _elements(value):
    if isinstance(value, tuple):
        return set(value) or {None}
    return {str(value).lower() if isinstance(value, bool) else None if value is None else str(value)}
