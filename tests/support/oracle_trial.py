"""Puts a generated world through the real pipeline, in a random manner, and compares the scores with the oracle's."""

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
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.score import Scorer
from scorestream.query.query import STATUS, Query
from scorestream.query.scores import periods_of, scores
from scorestream.storage import inputs, streams
from tests.support.desk import Desk
from tests.support.generate import LOGS, World
from tests.support.oracle import Oracle
from tests.support.oracle_time import HOUR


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
        """Each is a log, an offset, a key, a value and a time."""
        places = [(self._logs[log], offset, time) for log, offset, _, _, time in messages]
        frame = pl.DataFrame(places, {INPUT: pl.Int32, OFFSET: pl.Int64, TIME: pl.Int64}, orient="row")
        batch, intake = Messages(frame, [m[3] for m in messages], [m[2] for m in messages]), self._intakes[table]
        read = {log: range(offset + 1) for log, offset, _ in sorted(places)}
        rejected = intake.take(batch.offsets, intake.decoder.decode(batch), read).rejected
        assert not rejected, rejected[0].reason

    def mark_read(self):
        with self.desk.store.write() as connection:
            for intake in self._intakes.values():
                streams.advance_watermark(connection, intake.stream.id, self.desk.now)


def trial(seed, folder, url=None):
    """How many scores of cells that hold something were compared."""
    world, random = World(seed), Random(f"delivery {seed}")
    with Desk(folder, orjson.dumps(world.definitions).decode(), url) as desk:
        desk.now = world.first + random.randrange(world.last - world.first)
        feed, scorer, compared = Feed(desk), Scorer(desk.store, desk.clock), 0
        arrived = {name: replace(table, changes=[]) for name, table in world.tables.items()}
        batches = _batches(world, random)
        look = random.randrange(len(batches))
        for number, (table, changes) in enumerate(batches):
            again = [c for c in arrived[table].changes if c.log == changes[0].log][-2:] * random.randrange(2)
            feed.offer(table, [(c.log, c.offset, *world.message(table, c)) for c in again + changes])
            arrived[table].changes += changes
            desk.now += random.choice([0, 0, 1, random.randrange(2 * world.scale * HOUR)])
            if random.random() < 0.2:
                scorer = Scorer(desk.store, desk.clock)
            if random.random() < 0.5:
                scorer.step(random.choice([range(16), random.sample(range(16), 8)]))
            if random.random() < 0.2:
                compact_deltas(desk.store, wholly=True)
                merge_segments(desk.store)
            if number in (look, len(batches) - 1):
                feed.mark_read()
                while scorer.step():
                    pass
                compared += _compare(world, desk, Oracle(arrived, desk.now), random, 1 if number == look else 3)
        return compared


def _batches(world, random):
    """Each log in order, and the logs and tables in any."""
    queues = []
    for name, table in world.tables.items():
        # Sorting is stable, so this interleaves the logs anew.
        pace = [random.random() for _ in range(LOGS)]
        changes = sorted(table.changes, key=lambda change: change.offset * pace[change.log])
        groupings = sorted({0, len(changes), *random.choices(range(len(changes)), k=3 if name == "ticket" else 1)})
        queues.append([(name, changes[a:b]) for a, b in pairwise(groupings)])
    turns = [queue for queue in queues for _ in queue]
    random.shuffle(turns)
    return [queue.pop(0) for queue in turns]


def _compare(world, desk, oracle, random, questions):
    margin, compared = world.scale * HOUR, 0
    bounds = world.almanac.periods(world.frequency, world.first - 2 * margin, world.last + 5 * margin)
    bounds = bounds[random.choice([0, 0, 5]) :]
    with desk.reader.snapshot() as snapshot:
        for name, indicator in world.indicators.items():
            periods, own = periods_of(desk.definitions, name), world.definitions["indicators"][name]["breakdowns"]
            first = periods.holding(bounds[0][0])
            window = range(first, first + len(bounds))
            assert [(periods.start(period), periods.end(period)) for period in window] == bounds
            for depth in random.sample([0, 1, 1, 2, 3], questions):
                query = Query(name, window, tuple(random.sample(own, depth)))
                answer = scores(snapshot, query).select(*query.cell, VALUE, STATUS).rows()
                by = [world.breakdowns[breakdown] for breakdown in query.by]
                expected = {
                    (period, *cell, "final" if end <= desk.now else "live"): None if value is None else float(value)
                    for period, (start, end) in zip(window, bounds, strict=True)
                    for cell, value in oracle.scores(indicator, by, start, end).items()
                }
                found = {(*cell, status): value for *cell, value, status in answer}
                assert len(found) == len(answer)
                assert not (wrong := _differences(found, expected)), _story(world, query, wrong)
                compared += sum(map(bool, expected.values()))
    return compared


def _differences(found, expected):
    """A quotient is rounded to ten places for each record."""
    pairs = [(cell, found.get(cell, "absent"), expected.get(cell, "absent")) for cell in {*found, *expected}]
    return [
        (cell, a, b)
        for cell, a, b in pairs
        if not (isclose(a, b, rel_tol=1e-13, abs_tol=1e-8) if type(a) is type(b) is float else a == b)
    ]


def _story(world, query, wrong):
    d = world.definitions
    indicator = d["indicators"][query.indicator]
    lines = [world.almanac, d["sources"][indicator["source"]], indicator, *(d["breakdowns"][b] for b in query.by)]
    return "\n".join(map(str, [*lines, f"{query.window}; cell, found, expected: {sorted(wrong, key=str)[:4]}"]))
