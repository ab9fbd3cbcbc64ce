"""Puts a generated world through the real pipeline, in a random manner, and compares the scores with the oracle's."""

import re
from dataclasses import replace
from itertools import pairwise
from math import isclose
from random import Random

import orjson
import polars as pl

from scorestream.connectors.formats.batches import TIME, Messages
from scorestream.engine.totals import VALUE
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.pipeline.compact import compact_deltas, merge_segments
from scorestream.pipeline.ingest.intake import Intake
from scorestream.pipeline.materialize.closing import close
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.score import Scorer
from scorestream.query.closed.adjustments import closed_window
from scorestream.query.query import REASON, STATUS, Query
from scorestream.query.scores import periods_of, scores
from scorestream.query.variants import varied
from scorestream.storage import inputs, streams
from tests.support.desk import Desk
from tests.support.generate import World
from tests.support.generate_changes import LOGS
from tests.support.oracle import Oracle
from tests.support.oracle_statuses import Statuses
from tests.support.oracle_time import DAY, HOUR, wall


class Feed:
    """Offers messages to a desk's intake as partitions would."""

    def __init__(self, desk):
        self.desk = desk
        generation = adopt(desk.store, desk.definitions, desk.clock, replay=False)
        with desk.store.write() as connection:
            every = streams.every(connection)
            self._logs = [inputs.register(connection, f"log {n}", "log", None, 0).id for n in range(LOGS)]
        self._intakes = {
            table: Intake(desk.store, desk.definitions, every[number], desk.clock)
            for table, number in generation.streams.items()
        }

    def offer(self, table, messages):
        """Each is a log, an offset, a key, a value, a time and perhaps headers."""
        places = [(self._logs[log], offset, time) for log, offset, _, _, time, *_ in messages]
        frame = pl.DataFrame(places, {INPUT: pl.Int32, OFFSET: pl.Int64, TIME: pl.Int64}, orient="row")
        headers = [m[5] if len(m) > 5 else None for m in messages]
        batch = Messages(frame, [m[3] for m in messages], [m[2] for m in messages], headers)
        intake = self._intakes[table]
        read = {log: range(offset + 1) for log, offset, _ in sorted(places)}
        rejected = intake.take(batch, intake.decoder.decode(batch), read).rejected
        assert not [letter.reason for letter in rejected if not letter.counted]

    def mark_read(self):
        with self.desk.store.write() as connection:
            for intake in self._intakes.values():
                streams.advance_watermark(connection, intake.stream.id, self.desk.now)


def trial(seed, folder, url=None, *, by_other_periods=False, closing=False):
    """How many scores of cells that hold something were compared.

    `by_other_periods`, the store has other frequencies and zones, and each question asks for the world's.
    With `closing`, periods are closed on the way, and must in the end be as the oracle had them then.
    """
    world, random = World(seed), Random(f"delivery {seed}")
    definitions = _with_other_periods(world) if by_other_periods else world.definitions
    with Desk(folder, orjson.dumps(definitions).decode(), url) as desk:
        desk.now = world.first + random.randrange(world.now - world.first)
        feed, scorer, compared = Feed(desk), Scorer(desk.store, desk.clock), 0
        arrived = {name: replace(table, changes=[]) for name, table in world.tables.items()}
        batches = _batches(world, random)
        look, then = random.randrange(len(batches)), None
        for number, (table, changes) in enumerate(batches):
            again = [c for c in arrived[table].changes if c.log == changes[0].log][-2:] * random.randrange(2)
            feed.offer(table, [(c.log, c.offset, *world.message(table, c)) for c in again + changes])
            arrived[table].changes += changes
            is_last = number == len(batches) - 1
            later = desk.now + random.choice([0, 0, 1, random.randrange(2 * world.scale * HOUR)])
            desk.now = world.now if is_last else min(later, world.now)
            if random.random() < 0.2:
                scorer = Scorer(desk.store, desk.clock)
            if random.random() < 0.5:
                scorer.step(random.choice([range(16), random.sample(range(16), 8)]))
            if random.random() < 0.2:
                compact_deltas(desk.store, wholly=True)
                merge_segments(desk.store)
            if is_last or number == look:
                feed.mark_read()
                while scorer.step():
                    pass
                oracle = Oracle(arrived, desk.now, world.sources, world.almanac)
                compared += _compare(world, desk, oracle, _questions(world, seed, 3 if is_last else 1))
                if closing and not then:
                    then = _closed(desk, world, arrived)
        if closing:
            return _compare(world, desk, then, _questions(world, seed, 3), current=False)
        return compared


def _closed(desk, world, arrived):
    """The oracle as of the closing, through the last day that has ended everywhere."""
    close(desk.reader, str(wall(desk.now - 3 * DAY).date()), None)
    tables = {name: replace(table, changes=[*table.changes]) for name, table in arrived.items()}
    return Oracle(tables, desk.now, world.sources, world.almanac)


def _with_other_periods(world):
    """Some sources have the world's frequency or zone as their own."""
    random, sources = Random(str(world.first)), {}
    for name, source in world.definitions["sources"].items():
        other = {"frequency": "weekly" if world.frequency == "monthly" else "monthly", "shifts": None}
        own_zone = {"timezone": world.almanac.zone}
        sources[name] = source | random.choice([other, other | own_zone, own_zone, {}])
    return world.definitions | {"timezone": "Asia/Kathmandu", "sources": sources}


def rules_reached(seed):
    """Those that the oracle applies for the trial's last comparison."""
    world = World(seed)
    oracle = Oracle(world.tables, world.now, world.sources, world.almanac)
    for question in _questions(world, seed, 3):
        _expected(world, oracle, *question)
    return set().union(*(table.applied for table in world.tables.values()))


def _batches(world, random):
    """Each log in order, and the logs and tables in any."""
    queues = []
    for name, table in world.tables.items():
        # Sorting is stable, so this interleaves the logs anew.
        pace = [random.random() for _ in range(LOGS)]
        changes = sorted(table.changes, key=lambda change: change.offset * pace[change.log])
        cuts = sorted({0, len(changes), *random.choices(range(len(changes) + 1), k=3 if name == "ticket" else 1)})
        queues.append([(name, changes[a:b]) for a, b in pairwise(cuts)])
    turns = [queue for queue in queues for _ in queue]
    random.shuffle(turns)
    return [queue.pop(0) for queue in turns]


def _questions(world, seed, each):
    """Each is an indicator, its breakdowns and the periods' bounds."""
    random, margin = Random(f"questions {seed} {each}"), world.scale * HOUR
    bounds = world.almanac.periods(world.frequency, world.first - 2 * margin, world.last + 5 * margin)
    bounds = bounds[random.choice([0, 0, 5]) :]
    for name, spec in world.definitions["indicators"].items():
        for depth in random.sample([0, 1, 1, 2, 3], each):
            yield name, tuple(random.sample(spec["breakdowns"], depth)), bounds


def _expected(world, oracle, name, by, bounds):
    """By the period's place in `bounds` and the elements: the value, the status, and the counts in its reason."""
    indicator, by = world.indicators[name], [world.breakdowns[breakdown] for breakdown in by]
    statuses, expected = Statuses(oracle, indicator), {}
    for number, (start, end) in enumerate(bounds):
        status = statuses.of(by, start, end)
        for cell, value in oracle.scores(indicator, by, start, end).items():
            expected[number, *cell] = (None if value is None else float(value), *status)
    return expected


def _compare(world, desk, oracle, questions, current=True):
    """Unless `current`, only the closed periods are compared."""
    compared = 0
    with desk.reader.snapshot() as served:
        for name, by, bounds in questions:
            snapshot = varied(served, name, world.frequency, world.almanac.zone, current)
            periods = periods_of(snapshot.definitions, name)
            first = periods.holding(bounds[0][0])
            window = range(first, first + len(bounds))
            assert [(periods.start(period), periods.end(period)) for period in window] == bounds
            if not current:
                window = closed_window(snapshot, Query(name, window))
                bounds = bounds[: len(window)]
            query, expected = Query(name, window, by), _expected(world, oracle, name, by, bounds)
            answer = scores(snapshot, query).select(*query.cell, VALUE, STATUS, REASON).rows()
            found = {
                (period - first, *cell): (value, status, _unknown_counts(reason))
                for period, *cell, value, status, reason in answer
            }
            assert len(found) == len(answer)
            assert not (wrong := _differences(found, expected)), _story(world, query, wrong)
            compared += sum(bool(value) for value, *_ in expected.values())
    return compared


def _unknown_counts(reason):
    return {name: int(count) for name, count in re.findall(r"'([^']*)' is unknown for (\d+)", reason or "")}


def _differences(found, expected):
    """A quotient is rounded to ten places for each record."""

    def same(a, b):
        close = isclose(a[0], b[0], rel_tol=1e-13, abs_tol=1e-8) if type(a[0]) is type(b[0]) is float else a[0] == b[0]
        return close and a[1:] == b[1:]

    pairs = [(cell, found.get(cell), expected.get(cell)) for cell in {*found, *expected}]
    return [(cell, a, b) for cell, a, b in pairs if not (a and b and same(a, b))]


def _story(world, query, wrong):
    d = world.definitions
    indicator = d["indicators"][query.indicator]
    lines = [world.almanac, d["sources"][indicator["source"]], indicator, *(d["breakdowns"][b] for b in query.by)]
    return "\n".join(map(str, [*lines, f"{query.window}; cell, found, expected: {sorted(wrong, key=str)[:4]}"]))
