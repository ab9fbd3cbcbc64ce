"""Whether the data supports an indicator's score for a period."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

from tests.support.oracle import may_differ
from tests.support.oracle_conditions import fields_of, outcomes
from tests.support.oracle_derived import Rollup
from tests.support.oracle_model import Rule
from tests.support.oracle_time import DAY


class Statuses:
    def __init__(self, oracle, indicator):
        self._oracle, self._indicator, self._source = oracle, indicator, indicator.source
        self._table = oracle.tables[indicator.source.table]
        self._all_periods = cache(self._all_periods)
        self._own_start, self._referenced_starts = oracle.start(self._source.table), self._starts_behind_references()

    def of(self, by, start, end):
        """The status, and for each field that bears on it, the number of records or events in which it is unknown."""
        unknown = self._unknown(by, start, end)
        if end > self._oracle.now:
            return "live", unknown
        return "estimated" if self._is_before_the_start(end) or unknown else "final", unknown

    def _is_before_the_start(self, end):
        own = self._own_start is not None and end <= self._own_start
        if not own and not any(end <= start for start in self._referenced_starts):
            return False
        decided = self._oracle.times_decide(self._source, self._indicator.all_conditions)
        rule = Rule.BEFORE_THE_START if own else Rule.BEFORE_A_REFERENCED_START
        self._table.note(Rule.DECIDED_BEFORE_THE_START if decided else rule)
        return not decided

    def _unknown(self, by, start, end):
        indicator, watched, records = self._indicator, self._source.changes_of, Counter()
        read = fields_of([*indicator.all_conditions, *by, *filter(None, [indicator.value])])
        for seen in self._oracle.candidates(indicator, start, end):
            unknown = {seen.brief(name) for name in read if seen.is_unknown(name)}
            if watched and may_differ(seen.version, watched):
                unknown.add(watched)
            if not unknown:
                continue
            if not all(True in outcomes(term, seen) for term in indicator.all_conditions):
                self._table.note(Rule.UNKNOWN_RULED_OUT)
                continue
            for name in unknown:
                records[name] += 1
                self._table.note(Rule.UNKNOWN_THROUGH_REFERENCE if "." in name else Rule.UNKNOWN_READ)
            self._table.note(Rule.POSSIBLE_EVENT, not seen.counts)
        return dict(records)

    def _starts_behind_references(self):
        """Of each table that the conditions read through a reference or a rollup, among the records ever reached."""
        oracle, referred = self._oracle, defaultdict(set)
        paths = [
            name for name in fields_of(self._indicator.all_conditions) if "." in name or name in self._table.derived
        ]
        for start, end in self._all_periods() if paths else ():
            for seen in oracle.candidates(self._indicator, start, end):
                for path in paths:
                    for way, key in self._reached(seen, path):
                        referred[way].add(key)
        return [start for way, keys in referred.items() if (start := oracle.start_among(way[-1], keys)) is not None]

    def _reached(self, seen, path):
        """Each record on the way to a field or behind it, after the steps and tables that lead to the record."""
        way, tables = (), self._oracle.tables_on(seen.source, path)[1:]
        *_, (last_version, last) = steps = list(seen.path(path))
        for table, (version, link) in zip(tables, steps, strict=False):
            way += (link, table)
            if version and version.row[link] is not None:
                yield way, version.row[link]
        owner = last_version and seen.at(path, last_version)
        if owner and isinstance(rollup := owner.table.derived.get(last), Rollup):
            way += ("children", rollup.link, rollup.table)
            for start, end in self._all_periods():
                for child in rollup.children(replace(owner, start=start, end=end)):
                    yield way, child.key
                    for name in rollup.fields:
                        yield from (((*way, *further), key) for further, key in self._reached(child, name))

    def _all_periods(self):
        """From the one before anything happens to the one in which the last thing does."""
        oracle, frequency = self._oracle, self._source.frequency
        times = [at for table, keys in oracle.keys.items() for key in keys for at in oracle.timeline(table, key).starts]
        times += [change.at for table in oracle.tables.values() for change in table.changes]
        first = oracle.almanac.periods(frequency, min(times, default=DAY), min(times, default=DAY))[0][0]
        return oracle.almanac.periods(frequency, first - 1, max(times, default=DAY))
