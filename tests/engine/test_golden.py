"""The entries for a fixed set of versions change only together with ENGINE_VERSION.

After raising that, record them anew with `python -m tests.engine.test_golden`.
"""

import hashlib
import json
from decimal import Decimal
from pathlib import Path
from random import Random

import polars as pl

from scorestream.clock import DAY, HOUR
from scorestream.engine import versions as v
from scorestream.engine.deltas import ALWAYS, deltas, roll_up
from scorestream.engine.fingerprint import ENGINE_VERSION
from scorestream.engine.plan import precomputed_plan
from scorestream.engine.versions import Flag, Kind
from scorestream.model.definitions.load import loads
from scorestream.model.expressions.tree import DTYPES
from tests.support.desk import instant

GOLDEN = Path(__file__).with_name("golden.json")
START = instant("2024-03-20")  # the clocks change on the 31st

DEFINITIONS = """
timezone: Europe/Amsterdam
calendars: {desk: {days: [mon, tue, wed, thu, fri], hours: [08:00-17:00]}}
tables:
  ticket:
    key: id
    envelope: debezium
    created_at: opened
    domain: site
    fields: {opened: datetime, resolved: datetime, amount: decimal, size: integer, tags: list}
    references: {group: {table: team, field: team}}
  team:
    key: id
    fields: {size: integer}
    rollups:
      load: {table: ticket, field: team, aggregate: sum, value: amount, where: "state = 'open'"}
      largest: {table: ticket, field: team, aggregate: max, value: size}
sources:
  open: {table: ticket, where: "state = 'open'"}
  resolved: {table: ticket, frequency: weekly, where: "resolved >= period_start AND resolved < period_end"}
  old: {table: ticket, where: "state <> 'done' AND days_between(opened, period_end) > 3"}
  odd: {table: ticket, where: "days_between(opened, period_end) % 2 < 1"}
  restated: {table: ticket, history: restated, frequency: monthly}
  moves: {table: ticket, changes_of: state, where: "previous(state) = 'open'"}
  teams: {table: team, where: "size > 2"}
  bounced: {table: ticket, where: "times_changed(team) > 1 AND last_time(state = 'open') >= period_start"}
  loaded: {table: team, where: largest > 2}
breakdowns:
  state: {value: state}
  tag: {value: tags}
  group: {value: group.state}
  week: {value: "date_trunc('week', opened)"}
indicators:
  open: {source: open, aggregate: count, breakdowns: [tag, group, week]}
  amount: {source: open, aggregate: sum, value: amount, where: "size > 1"}
  age: {source: open, aggregate: average, value: "hours_between(opened, period_end)"}
  resolved: {source: resolved, aggregate: median, value: "business_hours_between(opened, resolved, 'desk')"}
  old: {source: old, aggregate: max, value: size, breakdowns: [state]}
  odd: {source: odd, aggregate: count}
  restated: {source: restated, aggregate: count_distinct, value: team, breakdowns: [state]}
  moves: {source: moves, aggregate: sum, value: "hours_between(previous_changed_at, changed_at)"}
  teams: {source: teams, aggregate: count}
  bounced: {source: bounced, aggregate: sum, value: "hours_while(state = 'open', 'desk')"}
  loaded: {source: loaded, aggregate: sum, value: load}
"""

FIELDS = {
    **dict.fromkeys(("id", "state", "team", "site"), pl.String),
    **dict.fromkeys(("opened", "resolved"), pl.Datetime("us")),
    "amount": DTYPES["decimal"],
    "size": pl.Int64,
    "tags": pl.List(pl.String),
}


def changes_of(prefix, records):
    """Logged changes out of time's order, snapshots, loads, copies, deletions, a truncate, and values lacking."""
    random, rows = Random(records), []

    def pick(*choices):  # only `random()` is the same in every release of Python
        return choices[int(random.random() * len(choices))]

    for offset in range(records * 8):
        key, at = f"{prefix}{pick(*range(records))}", START + offset * 2 * DAY // records + pick(0, 0, 0, -2) * DAY
        log = pick(1, 1, 1, 2, 3, 4)
        flags = pick(*[Flag.LOGGED] * 5, Flag.LOGGED | Flag.SNAPSHOT | Flag.UNDATED, Flag.LOGGED | Flag.REKEYED)
        flags = {3: Flag.LOADED | Flag.UNDATED, 4: None}.get(log, flags)
        kind = pick(*[Kind.UPDATE] * 9, Kind.CREATE, Kind.DELETE, Kind.TOMBSTONE)
        position = offset + 1 if log < 3 and kind != Kind.TOMBSTONE else None
        row = {v.KEY: key, v.AT: at, v.SEQUENCE: position or 0, v.KIND: kind, v.INPUT: log, v.OFFSET: 2 * offset}
        row |= {v.ROW: 0, v.FLAGS: flags, v.POSITION: position, "id": key}
        if kind <= Kind.UPDATE:
            row |= {
                "state": pick("open", "open", "waiting", "done"),
                "team": pick("g0", "g1", "g2", "g3", "g99", None),
                "site": pick("north", "south"),
                "opened": START + (int(key[1:]) % 7 - 3) * DAY,
                "resolved": pick(None, None, at - 5 * HOUR, at - 3 * DAY),
                "amount": pick(None, Decimal("0.1"), Decimal("12.5"), Decimal(-3)),
                "size": pick(1, 2, 3, 5),
                "tags": pick(None, ["a"], ["a", "b"]),
            }
            if why := pick(*[None] * 12, *v.NAME_LISTS):
                name = pick("state", "size", "team", "resolved")
                row |= {name: None, why: name} | ({} if why == v.UNKEPT else {v.ABSENT: name})
        rows += [row, row | {v.OFFSET: 2 * offset + 1}] if random.random() < 0.05 else [row]
    truncate = {v.KEY: "", v.AT: START + 13 * DAY, v.SEQUENCE: 0, v.KIND: Kind.TRUNCATE, v.INPUT: 5, v.OFFSET: 0}
    return pl.DataFrame([*rows, truncate | {v.ROW: 0}], schema={**v.SCHEMA, **v.OPTIONAL, **FIELDS})


def digests():
    """Of each source's entries, as they are stored."""
    d, tables, found = loads(DEFINITIONS), {"ticket": changes_of("t", 60), "team": changes_of("g", 8)}, {}

    def gathered(projection):
        referred = {name: gathered(target) for name, target in projection.joined.items()}
        return v.Versions(projection.select(tables[projection.table]), referred)

    for source in d.sources:
        plan = precomputed_plan(d, source)
        window = range(plan.periods.holding(START + 30 * DAY)) if plan.by_period else ALWAYS
        delta_log = deltas(plan, gathered(plan.projection), window, None)
        rows = [
            row
            for grouping, measures in plan.groupings.items()
            for row in roll_up(delta_log, grouping, measures).to_dicts()
        ]
        lines = sorted(json.dumps(row, sort_keys=True) for row in rows)
        found[source] = f"{len(lines)} entries, {hashlib.sha256(''.join(lines).encode()).hexdigest()[:16]}"
    return found


def test_the_entries_are_those_recorded_for_this_engine_version():
    golden, found = json.loads(GOLDEN.read_text()), digests()
    assert not any(digest.startswith("0 ") for digest in found.values())
    assert golden["engine_version"] == ENGINE_VERSION, "record them with 'python -m tests.engine.test_golden'"
    assert found == golden["sources"], "stores would retract what they never added: raise ENGINE_VERSION"


if __name__ == "__main__":
    GOLDEN.write_text(json.dumps({"engine_version": ENGINE_VERSION, "sources": digests()}, indent=2) + "\n")
