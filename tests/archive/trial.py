"""Takes a store through random edits, loads, messages, undos and erasures, and compares it with the oracle."""

import csv
from dataclasses import replace
from random import Random

import orjson
import polars as pl

from scorestream.connectors.formats.batches import TIME, Messages
from scorestream.engine.totals import VALUE
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.features.cleaner.foreground import restate
from scorestream.features.cleaner.forgetting import forget
from scorestream.pipeline.ingest.intake import Intake
from scorestream.pipeline.rebuild.adoption import adopt, follow_loads
from scorestream.pipeline.steps import catch_up
from scorestream.query.query import Query
from scorestream.query.scores import periods_of, scores
from scorestream.runtime.operations.load import LoadFailed, load_files
from scorestream.runtime.operations.undo import set_undone
from scorestream.storage import generations, inputs, loads, streams
from tests.archive.history import PARTITIONS, History, Load, Message, Reading
from tests.support.desk import Desk, instant
from tests.support.oracle import Oracle
from tests.support.oracle_model import Indicator, Source, Term
from tests.support.oracle_time import DAY, HOUR, MINUTE, SECOND, wall

FIRST = instant("2024-03-07")  # Chicago's clocks change three days later
CHOICES = {
    "key": [("id",), ("code",), ("id", "site")],
    "updated_at": ["at", "seen", None],
    "sequence": [None, "edit"],
    "timezone": ["UTC", "America/Chicago", "Asia/Tokyo"],
    "deletes": ["apply", "ignore"],
    "upstream_table": [None, "ours"],
    "null_values": [(), ("n/a",)],
    "value": ["cost", "tax"],
    "value_as": [None, "price"],
    "type": ["decimal", "integer"],
    "group": ["team", "site"],
}
# Under these the scores are not compared, but input goes on arriving. Those that reject all are never served.
REJECTING = [{"key": ["di"]}, {"updated_at": "ta"}, {"envelope": "debezium"}]
MISTAKES = [*REJECTING, {"fields": {"team": "integer"}}, {"renamed": {"cost": "cots", "team": "taem"}}]

_VALUE, _GROUP = (Term(name, lambda seen, name=name: seen[name]) for name in ("value", "group"))
_INDICATORS = {
    "n": Indicator(Source("t", []), "count", None, []),
    "total": Indicator(Source("t", []), "sum", _VALUE, []),
    "moves": Indicator(Source("t", [], changes_of="group"), "count", None, []),
}


def definitions(reading, mistake=None, former=()):
    value = reading.value_as or reading.value
    table = {name: getattr(reading, name) for name in ("key", "updated_at", "sequence", "timezone", "deletes")}
    table |= {"upstream_table": reading.upstream_table, "null_values": reading.null_values}
    table |= {"renamed": {reading.value: value} if reading.value_as else {}} | (mistake or {})
    table["fields"] = table.get("fields", {}) | {value: reading.type}
    table |= {"renamed_from": former} if former else {}
    d = {"tables": {reading.name: table}, "breakdowns": {"group": {"value": reading.group}}}
    d["sources"] = {"all": {"table": reading.name}, "moved": {"table": reading.name, "changes_of": reading.group}}
    d["indicators"] = {
        "n": {"source": "all", "breakdowns": ["group"]},
        "total": {"source": "all", "aggregate": "sum", "value": value, "breakdowns": ["group"]},
        "moves": {"source": "moved", "breakdowns": ["group"]},
    }
    return orjson.dumps(d | {"limits": {"max_errors": 10_000}}).decode()


class Trial:
    """Each step draws on a generator of its own, so a story with fewer steps is still much the same story."""

    def __init__(self, seed, folder, url=None):
        random = Random(seed)
        self.reading = Reading(**{name: random.choice(some) for name, some in CHOICES.items() if random.random() < 0.3})
        self.reading = replace(self.reading, updated_at=random.choice(["at", None]))
        self.history, self.mistake, self.former, self.story = History(), None, [], [self.reading]
        self.desk = Desk(folder, definitions(self.reading), url, now="2024-03-12")
        kinds = [self.edit] * 4 + [self.load] * 6 + [self.undo] * 2 + [self.erase, self.again, self.err]
        kinds += [self.send] * random.choice([0, 4])
        self._steps = [self.load] + [random.choice(kinds) for _ in range(100)]
        self._seed, self._rows, self._numbers = seed, [], []

    def run(self, steps):
        """How many scores that are not zero were compared."""
        desk, compared, began = self.desk, 0, self.desk.now
        with desk:
            desk.collect()
            with desk.store.write() as connection:
                self._inputs = [inputs.register(connection, f"{n}", "log", n, 0).id for n in range(PARTITIONS)]
            for number in steps:
                desk.now = began + number * 9 * HOUR
                self._steps[number](Random(f"{self._seed} {number}"))
                compared += self._compare()
        return compared

    def edit(self, random):
        """It is taken up at once, by a load, or while messages arrive."""
        edits = {name: random.choice(CHOICES[name]) for name in random.sample(sorted(CHOICES), 3)}
        if random.random() < 0.2:
            self.former.append(self.reading.name)
            edits["name"] = self.reading.name + "t"
        self.reading = replace(self.reading, **edits)
        self._define(random, edits)

    def err(self, random):
        """A mistake and its reversal."""
        self.mistake = random.choice(MISTAKES)
        self._define(random, self.mistake)
        self.mistake = None
        self._define(random, "back")

    def load(self, random):
        at = self._snapshot_time(random, FIRST)
        until = min(at + DAY, self.desk.now - DAY) if at else self.desk.now - DAY
        known = [row for row in self._rows if _latest(row) <= until]
        rows = [random.choice(known) for _ in range(random.randrange(5) if known else 0)]
        # A snapshot needs a row of its own table.
        rows += [self._row(random, until, table) for table in ["ours", *random.choices(["ours", "theirs"], k=2)]]
        self._rows += rows
        # A CSV file that lacks a needed column is refused.
        kind = "jsonl" if self.mistake else random.choice(["csv", "jsonl"])
        path = self.desk.folder / f"{len(self.story)}.{kind}"
        with path.open("w") as file:
            if path.suffix == ".csv":
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            else:
                file.writelines(orjson.dumps(row).decode() + "\n" for row in rows)
        self._collect(path, rows, at)

    def again(self, random):
        load = random.choice(self.history.loads)
        self._collect(load.file, load.rows, self._snapshot_time(random, max(map(_latest, load.rows)) - DAY))

    def undo(self, random):
        """Or redo."""
        load = self.history.loads[number := random.randrange(len(self.history.loads))]
        load.undone = not load.undone
        self.story.append(f"{'undo' if load.undone else 'redo'} {load.file.name}, load {self._numbers[number]}")
        set_undone(self.desk.store, self.desk.clock, self._numbers[number], load.undone)

    def erase(self, random):
        row = random.choice(self._rows)
        self.history.erased.append(key := {name: row[name] for name in self.reading.key})
        self.story.append(f"erase {key}")
        forget(self.desk.store, self.desk.clock, self.reading.name, list(key.values()))
        assert restate(self.desk.store, self.desk.clock)

    def send(self, random):
        """To the stream that is served. Messages may be late, and never tie with a file's row: nothing orders those."""
        desk, sent = self.desk, self.history.messages
        first = len(sent)
        for _ in range(random.randint(1, 4)):
            row = self._row(random, desk.now - 2 * DAY, random.choice(["ours"] * 4 + ["theirs"]), len(sent) + 1)
            time = desk.now - random.randrange(24) * HOUR
            is_tombstone = random.random() < 0.25 and not self.history.is_erased(row)
            sent.append(Message(int(row["id"]) % PARTITIONS, time - (len(sent) + 1) * SECOND, row, is_tombstone))
            self.story.append(f"{'tombstone' if is_tombstone else 'send'} at {wall(sent[-1].sent)}: {_told(row)}")
        new = sent[first:]
        places = [(self._inputs[one.partition], offset, one.sent) for offset, one in enumerate(new, first)]
        batch = Messages(
            pl.DataFrame(places, {INPUT: pl.Int32, OFFSET: pl.Int64, TIME: pl.Int64}, orient="row"),
            [None if one.is_tombstone else orjson.dumps(one.row) for one in new],
            [orjson.dumps({name: one.row[name] for name in ("id", "code", "site")}) for one in new],
        )
        with desk.store.read() as connection:
            served = generations.served(connection)
            stream = streams.find(connection, *served.streams.values())
        intake = Intake(desk.store, served.definitions, stream, desk.clock)
        intake.take(batch, intake.decoder.decode(batch), dict.fromkeys(self._inputs, range(len(sent))))
        self._wait(random)

    def _define(self, random, what):
        ways = [self._wait, *[self.load] * (self.mistake not in REJECTING), *{self.send} & {*self._steps}]
        desk, way = self.desk, random.choice(ways)
        self.story.append(f"edit {what}")
        desk.define(definitions(self.reading, self.mistake, self.former))
        if way != self.load:
            adopt(desk.store, desk.definitions, desk.clock, replay=False)
        way(random)

    def _wait(self, _):
        """For what workers would do."""
        catch_up(self.desk.store, self.desk.clock)
        self.desk.now += 10 * MINUTE
        if follow_loads(self.desk.store, self.desk.clock):
            catch_up(self.desk.store, self.desk.clock)

    def _snapshot_time(self, random, earliest):
        """None for a load that is no snapshot."""
        times = [at for at in range(FIRST + 12 * HOUR + 30 * MINUTE, self.desk.now, DAY) if at >= earliest]
        may_delete = self.reading.deletes == "apply" and not self.mistake
        return random.choice(times) if random.random() < 0.4 and may_delete else None

    def _collect(self, path, rows, at):
        desk, every = self.desk, self.history.loads
        desk.now += MINUTE
        self.story.append(f"collect {path.name} at {wall(desk.now)}" + (f" as of {wall(at)}" if at else ""))
        self.story += [f"    {_told(row)}" for row in rows]
        try:
            load_files(
                desk.store, desk.definitions, [(path, self.reading.name)], desk.clock, revert=True, snapshot_at=at
            )
        except LoadFailed:
            assert self.mistake
        last = next((load for load in reversed(every) if not load.undone), None)
        if not (last and last.file == path and at in (None, last.is_snapshot and last.time)):
            every.append(Load(rows, at or desk.now, at is not None, path))
        with desk.store.read() as connection:
            self._numbers = [load.id for load in loads.every(connection)]
        assert len(self._numbers) == len(every), self._told()

    def _row(self, random, until, table, second=0):
        """Few records and few times, so that rows tie."""
        number, days = random.randrange(5), (until - FIRST) // DAY
        row = {"id": f"{number}", "code": f"c{number}", "site": random.choice("xxy")}
        for name in ("at", "seen"):
            row[name] = str(
                wall(FIRST + random.randrange(days) * DAY + random.choice([4, 20]) * HOUR + second * SECOND)
            )
        row |= {"edit": random.choice("12"), "team": random.choice(["a", "b", "", "n/a"])}
        row |= {name: random.choice(["1", "20", "300", "4.5", "", "n/a"]) for name in ("cost", "tax")}
        return row | {"__table": table}

    def _compare(self):
        desk, compared = self.desk, 0
        oracle = Oracle({"t": self.history.table(self.reading)}, desk.now)
        days = range(FIRST - DAY, desk.now, DAY)
        with desk.reader.snapshot() as snapshot:
            assert snapshot.definitions == desk.definitions, self._told()
            for name, indicator in _INDICATORS.items():
                first = periods_of(desk.definitions, name).holding(days[0])
                query = Query(name, range(first, first + len(days)), ("group",))
                answer = scores(snapshot, query).select(*query.cell, VALUE).rows()
                found = {(str(wall(days[period - first]).date()), group): value for period, group, value in answer}
                expected = {
                    (str(wall(day).date()), group): float(value)
                    for day in days
                    for (group,), value in oracle.scores(indicator, [_GROUP], day, day + DAY).items()
                }
                wrong = [
                    (c, found.get(c), expected.get(c)) for c in found | expected if found.get(c) != expected.get(c)
                ]
                assert not wrong, f"{self._told()}\n{name}; cell, found, expected: {sorted(wrong, key=str)[:4]}"
                compared += sum(map(bool, expected.values()))
        return compared

    def _told(self):
        return "\n".join(map(str, self.story))


def _latest(row):
    return instant(max(row["at"], row["seen"]))


def _told(row):
    return " | ".join(row.values())
