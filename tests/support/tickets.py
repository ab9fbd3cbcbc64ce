"""Tickets on topics, and what a store and a scores topic must hold for them.

The expectation comes from the topics' committed messages and the plain recomputation in `oracle.py`.
"""

from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import count
from math import isclose
from random import Random

import orjson
import yaml

from scorestream.clock import DAY, SECOND, system_clock, to_datetime
from scorestream.engine.totals import VALUE
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.query.query import STATUS, Query
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Reader
from scorestream.storage import dead_letters, inputs, segments
from tests.support import oracle_model as model
from tests.support.desk import instant
from tests.support.kafka import read_all
from tests.support.oracle import Oracle
from tests.support.published import published

DAYS = 10
UNREADABLE = b'{"id": "cut off'

_BREAKDOWNS = {name: model.Term(name, lambda seen, name=name: seen[name]) for name in ("site", "team")}
_OPEN = model.Term("state = 'open'", lambda seen: seen["state"] == "open")
_SIZE = model.Term("size", lambda seen: seen["size"])
_INDICATORS = {  # the source, the aggregate, the value and the cuts
    "open": ("open", "count", None, [(), ("site",), ("team",), ("site", "team")]),
    "size": ("open", "sum", _SIZE, [(), ("team",)]),
    "median": ("open", "median", _SIZE, [()]),
    "edits": ("edits", "sum", _SIZE, [(), ("team",)]),  # in which every version counts
}


def definitions_of(topics):
    """As YAML, for these topics by table."""
    d = {"tables": {}, "sources": {}, "indicators": {}, "limits": {"max_errors": 100_000}}
    d["breakdowns"] = {name: {"value": name} for name in _BREAKDOWNS}
    for table, topic in topics.items():
        order = {"key": "id", "updated_at": "at", "sequence": "edit"}
        d["tables"][table] = {"topics": [topic], **order, "fields": {"size": "integer"}}
        d["sources"][f"{table}_open"] = {"table": table, "where": _OPEN.text}
        d["sources"][f"{table}_edits"] = {"table": table, "changes_of": "edit"}
        for name, (source, aggregate, value, groupings) in _INDICATORS.items():
            about = {"source": f"{table}_{source}", "aggregate": aggregate}
            about |= {
                "breakdowns": [grouping[0] for grouping in groupings if len(grouping) == 1],
                "matrix": len(groupings[-1]) == 2,
            }
            d["indicators"][f"{table}_{name}"] = about | ({"value": value.text} if value else {})
    return yaml.safe_dump(d)


def changes(seed, keyed=0.7, prefix="t"):
    """Keys and values without end: in any order of time, some twice, some unkeyed and some unreadable."""
    random, now, sent = Random(seed), system_clock(), []
    first = (now // DAY - DAYS) * DAY
    for edit in count():
        if edit and random.random() < 0.02:
            yield None, UNREADABLE
        if edit and random.random() < 0.1:
            key, value = random.choice(sent)
        else:
            # The first ticket stays open from the first day on, so every indicator is reported from then.
            key = f"{prefix}{random.randint(1, 1 + edit // 8) if edit else 0}"
            at = to_datetime(first + int(random.random() * (now - first) * bool(edit)) // SECOND * SECOND)
            state = random.choice(["open", "open", "closed"]) if edit else "open"
            where = {"team": random.choice(["a", "b", "c", None]), "site": random.choice("xy")}
            row = {"id": key, "at": at, "edit": edit, "state": state, "size": random.randint(1, 99), **where}
            sent.append((key, value := orjson.dumps(row)))
        yield key if random.random() < keyed else None, value


class Expected:
    """For what the topics, given by table, hold now, less the `erased` records: each a table and a key."""

    def __init__(self, settings, topics, erased=()):
        self._settings, self._now = settings, system_clock()
        self.messages = {
            table: [message for message in read_all(settings, topic) if (table, _key(message)) not in erased]
            for table, topic in topics.items()
        }

    @cached_property
    def scores(self):
        """In the form of `published`."""
        tables = {table: model.Table((), list(_changes(messages))) for table, messages in self.messages.items()}
        job, found = Oracle(tables, self._now), {}
        for table in tables:
            first = min(change.at for change in tables[table].changes) // DAY * DAY
            sources = {"open": model.Source(table, [_OPEN]), "edits": model.Source(table, [], changes_of="edit")}
            for name, (source, aggregate, value, groupings) in _INDICATORS.items():
                indicator = model.Indicator(sources[source], aggregate, value, [])
                for start, grouping in (
                    (start, grouping) for start in range(first, self._now, DAY) for grouping in groupings
                ):
                    day, status = str(to_datetime(start).date()), "live" if start + DAY > self._now else "final"
                    for cell, score in job.scores(
                        indicator, [_BREAKDOWNS[b] for b in grouping], start, start + DAY
                    ).items():
                        found[f"{table}_{name}", None, day, tuple(zip(grouping, cell, strict=True))] = (score, status)
        return found

    def differences(self, store, *, on_topic=True):
        """A line for each. Scores ignore duplicates by design, so the kept messages are compared too."""
        if system_clock() // DAY > self._now // DAY:
            self._now = system_clock()
            vars(self).pop("scores", None)
        with Reader(store, system_clock).snapshot() as snapshot:
            found = [line for table in self.messages for line in self._not_kept_once(snapshot, table)]
            found += _unequal("the store", self._stored(snapshot), self.scores)
        return found + (_unequal("the scores topic", published(self._settings), self.scores) if on_topic else [])

    def _not_kept_once(self, snapshot, table):
        connection, stream = snapshot.connection, snapshot.generation.streams[table]
        partitions = {at.input.id: at.input.partition for at in inputs.positions_of(connection, [stream])}
        kept = Counter(dead_letters.offsets(connection, table))
        for frame in segments.read(connection, stream, [INPUT, OFFSET]):
            kept.update(frame.select(INPUT, OFFSET).iter_rows())
        kept = Counter({(partitions[log], offset): times for (log, offset), times in kept.items()})
        sent = Counter(map(_place, self.messages[table]))
        for place in sorted(place for place in kept | sent if kept[place] != sent[place]):
            yield f"{table}: partition {place[0]} offset {place[1]} is kept {kept[place]} times, not {sent[place]}"

    def _stored(self, snapshot):
        found = {}
        for name, grouping in {(name, tuple(dict(cell))) for name, _, _, cell in self.scores}:
            periods = periods_of(snapshot.definitions, name)
            live = periods.holding(self._now)
            query = Query(name, range(live - len({day for _, _, day, _ in self.scores}) + 1, live + 1), grouping)
            for period, *cell, value, status in scores(snapshot, query).select(*query.cell, VALUE, STATUS).rows():
                found[name, None, periods.name(period), tuple(zip(grouping, cell, strict=True))] = (value, status)
        return found


def _changes(messages):
    for message in messages:
        with suppress(orjson.JSONDecodeError):
            row = orjson.loads(message.value())
            yield model.Change("u", row["id"], instant(row["at"]), row["edit"], row, *_place(message))


def _key(message):
    return next((change.key for change in _changes([message])), None)


def _place(message):
    return message.partition(), message.offset()


def _unequal(where, found, expected):
    def same(a, b):
        return a == b or (a and b and a[1] == b[1] and None not in (a[0], b[0]) and isclose(a[0], b[0], rel_tol=1e-12))

    cells = sorted((cell for cell in {*found, *expected} if not same(found.get(cell), expected.get(cell))), key=str)
    return [f"{where} has {found.get(cell)} for {cell}, not {expected.get(cell)}" for cell in cells]
