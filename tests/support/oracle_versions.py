"""A record's changes as whole versions: their values, what is unknown in them, and when they are deleted."""

from dataclasses import dataclass

from tests.support.oracle_model import PLACEHOLDER, UNREADABLE, Change, Rule
from tests.support.oracle_order import changes_of, in_order


@dataclass
class Version:
    at: int
    change: Change
    row: dict
    unknown: set
    before: "Version | None"  # the one before it in its life, which lasts from a creation to a deletion
    follows_deletion_at: int | None
    deleted_at: int | None = None

    @property
    def life(self):
        """The versions of its life, up to itself."""
        return [*self.before.life, self] if self.before else [self]


def versions(table, key, *, distinct=False):
    """In order. With `distinct`, the first copy of each in its last log, and the last of a tie."""
    changes = changes_of(table, key)
    ordered = in_order(table, changes)
    past, deletions, tombstones = [], [], []
    for one in _distinct(ordered) if distinct else ordered:
        if not one.change.is_version:
            deletions.append(one)
            table.note(Rule.TRUNCATE, past and one.change.kind == "t")
            continue
        first_copy = next(change for change in changes if change == one.change)
        ends = _ends_before(table, one, first_copy, deletions, tombstones)
        if past:
            past[-1].deleted_at = min([*ends, *(tombstone.at for tombstone in tombstones)], default=None)
        is_rekeyed = one.change.old_key and not (past and past[-1].change == one.change)
        before = past[-1] if past and not ends and not is_rekeyed else None
        row, unknown = _filled(table, one.change, before)
        past.append(Version(one.at, one.change, row, unknown, before, past[-1].deleted_at if past and ends else None))
        deletions, tombstones = [], _tombstones(one.change, changes, ordered)
        table.note(Rule.TOMBSTONE, tombstones)
        table.note(Rule.KEY_CHANGE, one.change.old_key)
        table.note(Rule.PLAIN_RECORD, one.change.form == "record")
    if past:
        past[-1].deleted_at = min((end.at for end in [*deletions, *tombstones]), default=None)
    return past


def _distinct(ordered):
    def copies(one):
        return [other for other in ordered if other.change == one.change]

    def tie(one):
        return one.at, one.change.sequence, one.change.position

    ordered = [one for one in ordered if one.change.log == copies(one)[-1].change.log]
    last = {tie(one): one for one in ordered}
    return [one for one in ordered if one is copies(one)[0] or one is last[tie(one)]]


def _tombstones(version, changes, ordered):
    """The first one after each copy of a version, or none if the last copy has none.

    A copy that the order has left out, as it came after the log had gone on, moves nothing.
    """
    kept = {(one.change.log, one.change.offset) for one in ordered}
    found = [
        next((c for c in changes if c.kind == "tombstone" and _precedes(copy, c)), None)
        for copy in changes
        if copy == version and (copy.log, copy.offset) in kept
    ]
    return [tombstone for tombstone in found if tombstone] if found[0] and found[-1] else []


def _precedes(one, other):
    return one.log == other.log and one.offset < other.offset


def _ends_before(table, version, first_copy, deletions, tombstones):
    """The times at which the record was deleted between the version before and this one."""

    def is_one_update(at):
        return at == version.at and not first_copy.old_key

    ends = [one.at for one in deletions if one.change.kind == "t" or not is_one_update(one.at)]
    table.note(Rule.ONE_UPDATE, deletions and not ends)
    if ends or not tombstones:
        return ends
    tombstone = tombstones[0]
    # A tombstone that follows a deletion only repeats it.
    change, at = (deletions[0].change, deletions[0].at) if deletions else (first_copy, version.at)
    comes_first = _precedes(tombstone, change) if tombstone.log == change.log else tombstone.at <= at
    return [tombstone.at] if comes_first and not is_one_update(tombstone.at) else []


def _filled(table, change, before):
    """Its values, and which of them are unknown."""
    row, unknown = dict(change.row), set()
    for name in table.fields:
        given, was_unknown = change.row.get(name), before and name in before.unknown
        if name in change.row and given not in (UNREADABLE, PLACEHOLDER):
            continue
        row[name] = before.row[name] if before else None
        was_sent = before and any(name in earlier.change.row for earlier in before.life)
        if given == UNREADABLE:
            is_unknown = True
            table.note(Rule.UNREADABLE)
        elif given == PLACEHOLDER:
            is_unknown = was_unknown or not was_sent
            table.note(Rule.PLACEHOLDER if was_sent else Rule.PLACEHOLDER_FIRST)
        elif table.partial and change.kind != "c":
            is_unknown = was_unknown
        else:
            is_unknown = was_sent
            table.note(Rule.LACKING if is_unknown else Rule.LACKING_FROM_THE_FIRST)
        if is_unknown:
            unknown.add(name)
            table.note(Rule.STAYS_UNKNOWN, was_unknown and given != UNREADABLE)
    return row, unknown
