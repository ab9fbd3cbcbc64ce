"""From when each of a record's versions is in force: its own time, `created_at`, or a milestone."""

from dataclasses import dataclass, replace
from datetime import date

from tests.support.oracle_model import Rule


@dataclass(frozen=True)
class Backdated:
    """A milestone's value, which holds from `since` in the versions before the one that gave it."""

    since: int
    name: str
    value: object
    given_by: int  # that version's number


class Timeline:
    def __init__(self, table, past, milestones, almanac):
        self._table, self._almanac, self.past = table, almanac, past
        self.starts, self.backdated = [version.at for version in past], []
        telling = next((version for version in past if table.created_at not in version.unknown), None)
        if telling and not past[0].change.old_key and (created := self._created(telling)) is not None:
            self.starts[0] = min(past[0].at, created)
        self.created = self.starts[0] if past else None
        for number in range(len(past) if milestones else 0):
            self._reach_back(number, milestones)

    def before(self, end):
        """The last version that is in force from some time before `end`, even if it is deleted by then."""
        begun = [number for number, start in enumerate(self.starts) if start < end]
        if not begun:
            return None
        number = begun[-1]
        version = self.past[number]
        values = {
            one.name: one.value
            for one in self.backdated
            if one.since < end and one.given_by > number and self.past[one.given_by].life[0] is version.life[0]
        }
        return replace(version, row=version.row | values, unknown=version.unknown - set(values)) if values else version

    def _reach_back(self, number, milestones):
        table, version = self._table, self.past[number]
        times = {name: self._since(version, name) for name in milestones if _is_later(version, name)}
        times = {name: since for name, since in times.items() if since < version.at}
        if not times:
            return
        earliest, first = min(times.values()), number - len(version.life) + 1
        between = [earlier for earlier in version.life[:-1] if earlier.at >= earliest]
        table.note(Rule.DATE_MILESTONE, any(isinstance(version.row[name], date) for name in times))
        if all(earlier.change.form == "row" and not table.updated_at for earlier in between):
            table.note(Rule.PAST_A_LOAD if between else Rule.VERSION_REACHES_BACK)
            self.starts[number] = min(self.starts[number], earliest)
            return
        table.note(Rule.VALUE_REACHES_BACK)
        self.backdated += [Backdated(since, name, version.row[name], number) for name, since in times.items()]
        if earliest < min(self.starts[first:number]):
            table.note(Rule.FIRST_VERSION_STANDS_IN)
            self.starts[first] = earliest

    def _since(self, version, name):
        """The earliest time to which the version's value of that milestone may reach."""
        table, first, since = self._table, version.life[0], self._instant(version.row[name])
        created = next((at for at in map(self._created, (self.past[0], version)) if at is not None), since)
        table.note(Rule.HELD_AT_CREATION, since < created < version.at)
        if first.change.old_key or (first.follows_deletion_at is not None and since < first.follows_deletion_at):
            table.note(Rule.HELD_BY_KEY_CHANGE if first.change.old_key else Rule.HELD_BY_DELETION, since < first.at)
            return max(since, created, first.at)
        return max(since, created)

    def _created(self, version):
        return self._instant(version.row.get(self._table.created_at))

    def _instant(self, value):
        return self._almanac.dawn(value) if isinstance(value, date) else value


def _is_later(version, name):
    value, earlier = version.row[name], version.before.row[name] if version.before else None
    return value is not None and (earlier is None or value > earlier)
