"""A table's random history, as a database's log, plain records and exports would give it."""

from dataclasses import replace

from tests.support.oracle_model import PLACEHOLDER, UNREADABLE, Change
from tests.support.oracle_time import HOUR, MINUTE

PARTITIONS, LOADS = 3, 3
LOGS = PARTITIONS + LOADS
_MS = 1000


class History:
    """`moment` and `row` make random ones. Nothing orders the logs among themselves, so changes that tie share one.

    The private methods give pairs of a rank, by which changes are sent, and a change.
    """

    def __init__(self, random, table, moment, row):
        self._random, self._table, self._moment, self._row = random, table, moment, row
        self.form = random.choice(["event", "event", "event", "record", "row"])
        self._positions = self.form == "event" and random.random() < 0.7
        self._faults = random.choice([0, 0.04, 0.15])
        self._snapshots = random.choice([0, 0.3]) if self.form == "event" else 0
        loads = LOADS if self.form == "row" else random.choice([0, 0, 1])
        self._loads = sorted(moment() + (13 + number) * _MS for number in range(loads))
        self._headers = [self._columns() for _ in self._loads]

    def changes(self, keys):
        """In the order in which they are sent, some of them twice, with gaps between each log's offsets."""
        random, ranked = self._random, [pair for key in keys for pair in self._exported(key)]
        if self.form != "row":
            ranked += [pair for key in keys for pair in self._life(key)]
        if self.form == "event" and random.random() < 0.3:
            ranked += self._truncate(random.choice(keys))
        again = random.choices(ranked, k=random.choice([0, 3, len(ranked)]) if ranked else 0)
        for rank, change in again:
            later = change.sent and change.sent + random.choice([0, MINUTE, 3 * HOUR])
            ranked.append((max(rank, self._moment()) + 1, replace(change, sent=later)))
        ranked.sort(key=lambda pair: pair[0])
        return [replace(change, offset=offset) for offset, (_, change) in enumerate(ranked)]

    def _chance(self, share):
        return self._random.random() < share

    def _life(self, key):
        random, home = self._random, self._random.randrange(PARTITIONS)
        manner = random.choice(["in order", "in order", "late", "starts over", "waits for locks", "at random"])
        times = [self._moment()]
        for _ in range(random.choice([0, 1, 2, 4, 7])):
            times.append(times[-1] if self._chance(0.3) else self._moment())
        times.sort()
        scattered, restart, row, ranked = self._chance(0.25), random.choice(times), self._row(), []
        for number, rank in enumerate(times):
            at = self._moment() if manner == "waits for locks" and self._chance(0.4) else rank
            position = random.choice([1, 2, 2, 4]) if manner == "at random" else 10 + number
            position += 100 * (manner == "starts over" and at < restart)
            row, log = self._edited(row), (home + at // _MS % 7 * scattered) % PARTITIONS
            change = self._change(self._kind(number), key, at, row, log, position)
            ranked.append((self._moment() if manner in ("late", "at random") else rank, change))
            if change.kind == "d" and self._chance(0.4):
                kind = "c" if self.form == "event" else "u"
                ranked.append((ranked[-1][0], self._change(kind, key, at, self._edited(row), log, position)))
        if manner == "in order" and not scattered:
            if len(ranked) == 1 and ranked[0][1].is_version:
                ranked.append((rank, replace(change, log=(home + 1) % PARTITIONS)))
            elif self.form == "event" and self._chance(0.6):
                ranked += self._key_change(key, max(rank, self._moment()) + 3 * _MS, row, home)
        return ranked

    def _kind(self, number):
        if self._chance(self._snapshots * (2 if number == 0 else 0.5)):
            return "r"
        return self._random.choice(["u"] * 8 + ["c" if self.form == "event" else "u", "d"] * 2 + ["tombstone"])

    def _change(self, kind, key, at, row, log, position):
        if kind == "tombstone":
            return Change(kind, key, at, log=log)
        change = Change(kind, key, at, log=log, form=self.form, position=position if self._positions else None)
        if change.is_version:
            change = replace(change, row=self._as_sent(kind, row), sequence=self._sequence())
        states_a_time = self.form == "event" or (change.is_version and self._table.updated_at)
        if states_a_time and self._chance(self._faults):
            sent = at - (21 + log) * _MS
            return replace(change, at=sent + self._random.choice([5 * MINUTE, 6 * MINUTE, 2 * HOUR]), sent=sent)
        return change

    def _sequence(self):
        return self._random.choice([1, 2, 2, 4]) if self._table.sequence else None

    def _edited(self, row):
        fresh = self._row()
        return row | {name: fresh[name] for name in ["state", *self._random.sample(list(row), 3)]}

    def _columns(self):
        lacking = self._random.sample(self._table.fields, 3) if self._chance(2 * self._faults) else ()
        return [name for name in self._table.fields if name not in lacking]

    def _as_sent(self, kind, row):
        row = self._spoiled(row)
        if self.form == "event" and kind == "u" and self._chance(2 * self._faults):
            row |= dict.fromkeys(self._random.sample(["state", "team", "link", "tags"], 2), PLACEHOLDER)
        if self._table.partial and kind == "u":
            return {name: value for name, value in row.items() if self._chance(0.5)}
        return {name: row[name] for name in self._columns()} if self.form == "event" else row

    def _spoiled(self, row):
        spoiled = self._random.sample(["opened", "closed", "due", "points", "cost", "state", "link"], 2)
        return row | dict.fromkeys(spoiled if self._chance(2 * self._faults) else (), UNREADABLE)

    def _key_change(self, key, at, row, log):
        """As one update, or as Debezium's deletion, tombstone and creation."""
        new, kind = f"{key}n", self._random.choice("uc")
        changes = [replace(self._change(kind, new, at, self._edited(row), log, 300), old_key=key, at=at, sent=None)]
        if kind == "c":
            deletion = replace(changes[0], kind="d", key=key, row={}, sequence=None, old_key=None, new_key=new)
            changes = [deletion, Change("tombstone", key, at, log=log), *changes]
        later = max(at, self._moment()) + 5 * _MS
        return [*((at, change) for change in changes), (later, self._change("u", new, later, self._row(), log, 301))]

    def _truncate(self, key):
        """With a change just before it and a creation just after it, in the same instant."""
        at, log = self._moment() + 7 * _MS, self._random.randrange(PARTITIONS)
        truncate = Change("t", None, at, log=log, form="event", position=15 if self._positions else None)
        before, after = (self._change(kind, key, at, self._row(), log, n) for kind, n in (("u", 14), ("c", 16)))
        return [(at, change) for change in (before, truncate, after) if change is truncate or self._chance(0.5)]

    def _exported(self, key):
        """Its row in most of the loads."""
        row = self._row()
        for number, (loaded, header) in enumerate(zip(self._loads, self._headers, strict=True)):
            if self._chance(0.25):
                continue
            row, log = self._edited(row), PARTITIONS + number
            at = self._moment() + (13 + number) * _MS if self._table.updated_at else loaded
            cells = {name: value for name, value in self._spoiled(row).items() if name in header}
            yield loaded, Change("u", key, at, self._sequence(), cells, log, form="row")
