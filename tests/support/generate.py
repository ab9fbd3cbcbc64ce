"""A random world from a seed: definitions and messages for the product, and the same for the oracle."""

from datetime import datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from random import Random

import orjson

from tests.support.generate_changes import History
from tests.support.generate_derived import DerivedTerms, add_rollups
from tests.support.generate_terms import Terms
from tests.support.oracle_model import PLACEHOLDER, UNREADABLE, Indicator, Source, Table
from tests.support.oracle_time import DAY, HOUR, MINUTE, SHIFTS, Almanac, Office, instant_of, wall

DERIVED_FROM = 1000  # the worlds of these seeds have history functions and rollups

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
_TIMES = ("opened", "closed", "due")
_TOAST = "__debezium_unavailable_value"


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
        self.now = self.last + random.randrange(-4 * self.scale * HOUR, 4 * self.scale * HOUR)
        self.tables, self.sources, self.indicators, self.breakdowns = {}, [], {}, {}
        self.definitions = {
            "timezone": zone,
            "day_starts_at": f"{day_start:%H:%M}",
            "week_starts_on": WEEKDAYS[self.almanac.week_start],
            "fiscal_year_starts_in": self.almanac.fiscal_start,
            "shifts": {"plant": {name: f"{at:%H:%M}" for name, at in SHIFTS.items()}},
            "calendars": {name: _calendar(office) for name, office in self.offices.items()},
            "tables": {name: self._table(name) for name in _KEYS},
            "limits": {"max_errors": 10_000},
            "sources": {},
            "breakdowns": {},
            "indicators": {},
        }
        self._terms = Terms
        if seed >= DERIVED_FROM:
            add_rollups(random, self.tables, self.definitions["tables"])
            self._terms = partial(DerivedTerms, self.tables["ticket"])
        for name in ("one", "two"):
            self._source(name)

    def moment(self):
        """Often on a period's edge or just beside it, and otherwise on a grid, so that ages hit limits exactly."""
        random = self.random
        if random.random() < 0.4:
            return random.choice(self._edges) + random.choice([0, 0, 0, -1000, 1000])
        return random.randrange(self.first, self.last, 15 * MINUTE if self.scale < 24 else random.choice([HOUR, DAY]))

    def message(self, name, change):
        """Its key, value, time and headers."""
        table, key = self.tables[name], _key(change.key)
        if change.kind == "tombstone":
            return key, None, change.at, None
        row = {"id": change.key} | {field: _spelled(field, value) for field, value in change.row.items()}
        if table.sequence:
            row["count"] = change.sequence or 0
        if table.updated_at:
            row["updated"] = _spelled("opened", change.at if change.is_version else self.first)
        states_a_time = change.form == "event" or (table.updated_at and change.is_version)
        sent = change.sent or (self.last + 400 * DAY if states_a_time else change.at)
        if change.form == "row":
            # A load's time never moves a row, even one that is dated after it.
            return key, orjson.dumps(row), change.at - HOUR * bool(table.updated_at), [("scorestream.loaded", b"row")]
        if change.form == "record":
            return key, orjson.dumps(row if change.is_version else row | {"__deleted": "true"}), sent, None
        keys = {"__debezium.oldkey": change.kind == "c" and change.old_key, "__debezium.newkey": change.new_key}
        headers = [(header, _key(other)) for header, other in keys.items() if other]
        return key, orjson.dumps(_event(table, change, row, sent)), sent, headers

    def _table(self, name):
        random = self.random
        table = Table(tuple(_TYPES), [], random.choice([None, "opened"]), random.random() < 0.3, random.random() < 0.9)
        table.references, table.times = _REFERENCES[name], _TIMES
        table.updated_at, table.sequence = random.choice([None, None, "updated"]), random.choice([None, None, "count"])
        table.milestones = random.choice([None, None, None, [], ["closed"], ["closed", "due"]])
        history = History(random, table, self.moment, lambda: self._row(name))
        table.changes = history.changes([str(key) for key in range(_KEYS[name])])
        self.tables[name] = table
        spec = {"key": "id", "envelope": "debezium" if history.form == "event" else "plain", "fields": dict(_TYPES)}
        spec |= {"deletes": "apply" if table.deletes else "ignore", "partial_updates": table.partial}
        spec["references"] = {step: {"table": to, "field": by} for step, (to, by) in table.references.items()}
        return spec | {role: getattr(table, role) for role in ("created_at", "updated_at", "sequence", "milestones")}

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

    def _source(self, name):
        random, d = self.random, self.definitions
        kind = random.choice(["as_it_was", "as_it_was", "restated", "changes"])
        events = kind == "changes"
        terms = self._terms(random, self.almanac, self.offices, self.scale, as_of=random.random() < 0.3, events=events)
        spec = {
            "table": "ticket",
            "frequency": self.frequency,
            "shifts": "plant" if self.frequency == "shift" else None,
        }
        spec |= {"changes_of": random.choice(["state", "state", "points", "tags"])} if events else {"history": kind}
        conditions = self._conditions(terms, spec)
        source = Source("ticket", conditions, self.frequency, kind == "restated", spec.get("changes_of"))
        d["sources"][name] = spec
        self.sources.append(source)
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
        makers = (("where", terms.where, 0.5), ("query", terms.query, 0.15))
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


def _key(key):
    return orjson.dumps({"id": key})


def _event(table, change, row, sent):
    """Debezium's, with a schema if it must say that the row lacks a field."""
    at = change.at + HOUR * bool(table.updated_at and change.is_version)
    event = {"op": change.kind, "source": {"ts_ms": at // 1000, "lsn": change.position}, "ts_ms": sent // 1000}
    if not change.is_version:
        return event | ({"before": row} if change.kind == "d" else {})
    event |= {"after": row} | ({"before": {"id": change.old_key}} if change.kind == "u" and change.old_key else {})
    if len(change.row) == len(_TYPES) or (table.partial and change.kind == "u"):
        return event
    after = {"field": "after", "type": "struct", "fields": [{"field": name, "type": "string"} for name in row]}
    return {"schema": {"type": "struct", "fields": [after]}, "payload": event}


def _spelled(name, value):
    if value is None:
        return None
    if value == UNREADABLE:
        return {"not": "a", "single": "value"} if _TYPES[name] == "text" else "n/a"
    if value == PLACEHOLDER:
        return [_TOAST] if _TYPES[name] == "list" else _TOAST
    if _TYPES[name] == "datetime":
        return wall(value).isoformat()
    if _TYPES[name] == "decimal":
        return str(Decimal(value.numerator) / value.denominator)
    return value.isoformat() if _TYPES[name] == "date" else value
