"""A random world from a seed: definitions and messages for the product, and the same for the oracle."""

from dataclasses import replace
from datetime import datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from random import Random

import orjson

from tests.support.generate_terms import Terms
from tests.support.oracle import Change, Indicator, Source, Table
from tests.support.oracle_time import DAY, HOUR, MINUTE, SHIFTS, Almanac, Office, instant_of, wall

# About how many hours a period lasts.
FREQUENCIES = {"hourly": 1, "shift": 8, "daily": 24, "weekly": 168, "biweekly": 336, "four_weekly": 672}
FREQUENCIES |= {"monthly": 720, "bimonthly": 1440, "quarterly": 2160, "fiscal_quarterly": 2160}
FREQUENCIES |= {"half_yearly": 4368, "yearly": 8760, "fiscal_yearly": 8760}
AGGREGATES = ["count", "sum", "sum", "average", "min", "max", "count_distinct", "median", "p90", "p12.5"]
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]

# Each history lies around one of these moments, when the zone's clocks change.
_CLOCK_CHANGES = [
    ("UTC", "2024-02-29T00:00"),
    ("Europe/Berlin", "2024-03-31T01:00"),
    ("Europe/Berlin", "2023-10-29T01:00"),
    ("America/New_York", "2024-11-03T06:00"),
    ("America/Santiago", "2023-09-03T04:00"),  # midnight is skipped
    ("America/Havana", "2023-11-05T05:00"),  # midnight is repeated
    ("Asia/Kathmandu", "2025-01-01T00:00"),
    ("Australia/Lord_Howe", "2023-09-30T15:30"),  # by half an hour
    ("Pacific/Apia", "2011-12-30T10:00"),  # a whole day is skipped
]
_TYPES = {"opened": "datetime", "closed": "datetime", "due": "date", "points": "integer", "cost": "decimal"}
_TYPES |= {"tags": "list", "state": "text", "team": "text", "link": "text", "up": "text"}
_KEYS = {"ticket": 9, "user": 4, "site": 2}
_REFERENCES = {
    "ticket": {"user": ("user", "link"), "parent": ("ticket", "up")},
    "user": {"site": ("site", "link"), "boss": ("user", "up")},
    "site": {},
}
LOGS = 3


class World:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.frequency = [*FREQUENCIES, "daily", "hourly", "daily"][seed % (len(FREQUENCIES) + 3)]
        self.scale = FREQUENCIES[self.frequency]
        zone, moment = random.choice(_CLOCK_CHANGES)
        day_start = random.choice([time(0), time(0), time(7), time(2, 30), time(23)])
        self.almanac = Almanac(zone, day_start, random.choice([0, 0, 5, 6]), random.randint(1, 12))
        middle = instant_of(datetime.fromisoformat(moment))
        self.first, self.last = middle - 5 * self.scale * HOUR, middle + 5 * self.scale * HOUR
        self._edges = [start for start, _ in self.almanac.periods(self.frequency, self.first, self.last)]
        holidays = tuple(wall(self.moment()).date() for _ in range(2))
        self.offices = {
            "desk": Office(zone, (0, 1, 2, 3, 4), time(8), time(17, 30), holidays),
            "night": Office("Europe/Berlin", (1, 2, 4, 5, 6), time(22), time(6), holidays[:1]),
        }
        self.tables, self.indicators, self.breakdowns = {}, {}, {}
        self.definitions = {
            "timezone": zone,
            "day_starts_at": f"{day_start:%H:%M}",
            "week_starts_on": WEEKDAYS[self.almanac.week_start],
            "fiscal_year_starts_in": self.almanac.fiscal_start,
            "shifts": {"plant": {name: f"{at:%H:%M}" for name, at in SHIFTS.items()}},
            "calendars": {name: _calendar(office) for name, office in self.offices.items()},
            "tables": {name: self._table(name) for name in _KEYS},
            "sources": {},
            "breakdowns": {},
            "indicators": {},
        }
        for name in ("one", "two"):
            self._source(name)

    def moment(self):
        """Often on a period's edge or just beside it, and otherwise on a grid, so that ages hit limits exactly."""
        random = self.random
        if random.random() < 0.4:
            return random.choice(self._edges) + random.choice([0, 0, 0, -1000, 1000])
        return random.randrange(self.first, self.last, 15 * MINUTE if self.scale < 24 else random.choice([HOUR, DAY]))

    def message(self, table, change):
        """Its key, value and time."""
        spec, key = self.definitions["tables"][table], orjson.dumps({"id": change.key})
        if change.kind == "tombstone":
            return key, None, change.at
        row = {"id": change.key} | {name: _spelled(name, value) for name, value in change.row.items()}
        source = {"ts_ms": change.at // 1000, "lsn": change.sequence}
        if "sequence" in spec:
            row["count"], source["lsn"] = change.sequence or 0, None
        if "updated_at" in spec:
            row["updated"] = _spelled("opened", change.at if change.is_version else self.first)
            source["ts_ms"] += 3_600_000 * change.is_version
        rows = {"after": row} if change.is_version else {"before": row} if change.kind == "d" else {}
        sent = self.last + 400 * DAY
        return key, orjson.dumps({"op": change.kind, "source": source, "ts_ms": sent // 1000, **rows}), sent

    def _table(self, name):
        random = self.random
        order = random.choice(["field", "log position", "none"])
        table = Table(tuple(_TYPES), [], random.choice([None, "opened"]), random.random() < 0.3, random.random() < 0.9)
        table.references = _REFERENCES[name]
        changes = [change for key in range(_KEYS[name]) for change in self._life(name, table, str(key), order)]
        if random.random() < 0.25:
            tied = order == "log position"
            at = random.choice(changes).at if tied else self.moment() + 7000
            changes.append(Change("t", None, at, 3 if tied else None, log=random.randrange(LOGS)))
        table.changes = self._delivered(changes)
        self.tables[name] = table
        spec = {"key": "id", "envelope": "debezium", "fields": dict(_TYPES), "partial_updates": table.partial}
        spec |= {"deletes": "apply" if table.deletes else "ignore", "created_at": table.created_at}
        spec["references"] = {step: {"table": to, "field": by} for step, (to, by) in table.references.items()}
        spec |= {"sequence": "count"} if order == "field" else {}
        return spec | ({"updated_at": "updated"} if random.random() < 0.5 else {})

    def _life(self, name, table, key, order):
        random, row, at = self.random, self._row(name), self.moment()
        home, scattered = random.randrange(LOGS), random.random() < 0.3
        for _ in range(random.choice([1, 1, 2, 3, 5, 8])):
            at = at if random.random() < 0.3 else self.moment()
            kind = random.choice(["u"] * 8 + ["c", "c", "d", "d", "tombstone"])
            fresh = self._row(name)
            row = row | {field: fresh[field] for field in ["state", *random.sample(list(_TYPES), 3)]}
            sent = {f: v for f, v in row.items() if not (table.partial and kind == "u" and random.random() < 0.5)}
            ordered = order == "log position" or (order == "field" and kind in ("c", "u"))
            sequence = random.choice([1, 2, 2, 4]) if ordered and kind != "tombstone" else None
            # Nothing orders the logs among themselves, so changes that tie share one.
            log = (home + at // 1000 % 7 * scattered) % LOGS
            yield Change(kind, key, at, sequence, sent if kind in ("c", "u") else {}, log)

    def _row(self, name):
        random = self.random
        row = {
            "opened": self.moment(),
            "closed": random.choice([None, self.moment(), self.moment()]),
            "due": wall(self.moment()).date() + timedelta(random.randint(-1, 1)),
            "points": random.randint(-1, 4),
            "cost": Fraction(random.choice([200, 10, 20, random.randint(-5000, 90_000)]), 100),
            "tags": tuple(random.sample("xyz", random.randint(1, 3))),
            "state": random.choice("aabc"),
            "team": random.choice("abA"),
            "link": str(random.randrange(5 if name == "ticket" else 3)),
            "up": str(random.randrange(_KEYS[name])),
        }
        return {field: None if random.random() < 0.12 else value for field, value in row.items()}

    def _delivered(self, changes):
        """Shuffled, some of them twice, with gaps between the offsets."""
        changes = changes + self.random.choices(changes, k=self.random.choice([0, 3, len(changes)]))
        self.random.shuffle(changes)
        return [replace(change, offset=offset) for offset, change in enumerate(changes)]

    def _source(self, name):
        random, d = self.random, self.definitions
        kind = random.choice(["as_it_was", "as_it_was", "restated", "changes"])
        events = kind == "changes"
        terms = Terms(random, self.almanac, self.offices, self.scale, as_of=random.random() < 0.3, events=events)
        spec = {
            "table": "ticket",
            "frequency": self.frequency,
            "shifts": "plant" if self.frequency == "shift" else None,
        }
        spec |= {"changes_of": random.choice(["state", "state", "points", "tags"])} if events else {"history": kind}
        conditions = self._conditions(terms, spec)
        source = Source("ticket", conditions, self.frequency, kind == "restated", spec.get("changes_of"))
        d["sources"][name] = spec
        own = [f"{name}_{letter}" for letter in "abc"]
        for breakdown in own:
            d["breakdowns"][breakdown], self.breakdowns[breakdown] = terms.breakdown()
        for number, aggregate in enumerate(random.sample(AGGREGATES, 3)):
            value = None if aggregate == "count" else terms.distinct() if "distinct" in aggregate else terms.number()
            spec = {"source": name, "aggregate": aggregate, "value": value and value.text}
            spec |= {"breakdowns": own, "matrix": random.choice([True, False, [own[:2]]])}
            self.indicators[f"{name}_{number}"] = Indicator(source, aggregate, value, self._conditions(terms, spec))
            d["indicators"][f"{name}_{number}"] = spec

    def _conditions(self, terms, spec):
        makers = (("where", terms.condition, 0.45), ("query", terms.query, 0.15))
        chosen = {key: make() for key, make, share in makers if self.random.random() < share}
        spec |= {key: term.text for key, term in chosen.items()}
        return list(chosen.values())


def _calendar(office):
    return {
        "timezone": office.zone,
        "days": [WEEKDAYS[day] for day in office.weekdays],
        "hours": f"{office.opens:%H:%M}-{office.closes:%H:%M}",
        "holidays": [day.isoformat() for day in office.holidays],
    }


def _spelled(name, value):
    if value is None:
        return None
    if _TYPES[name] == "datetime":
        return wall(value).isoformat()
    if _TYPES[name] == "decimal":
        return str(Decimal(value.numerator) / value.denominator)
    return value.isoformat() if _TYPES[name] == "date" else value
