"""The versions that are left out change no retained score, whatever arrives or comes back later."""

import random

import polars as pl
import pytest

from scorestream.clock import DAY
from scorestream.engine.deltas import deltas, net
from scorestream.engine.plan import precomputed_plan
from scorestream.engine.versions import ABSENT, AT, FLAGS, KEY, SCHEMA, SEPARATOR, UNKEPT, Kind, Versions
from scorestream.model.definitions.load import loads
from scorestream.pipeline.rebuild.retention import in_tails, tails, timed_fields
from tests.support.desk import instant

DEFINITIONS = loads("""
tables:
  ticket: {key: id, created_at: made, references: {parent: {table: ticket, field: up}}}
sources:
  standing: {table: ticket}
  restated: {table: ticket, history: restated}
  moves: {table: ticket, changes_of: team}
breakdowns:
  team: {value: team}
  state: {value: state}
  above: {value: parent.team}
  before: {value: previous(state)}
indicators:
  standing: {source: standing, breakdowns: [team, state, above]}
  restated: {source: restated, breakdowns: [team, state, above]}
  held:
    source: moves
    aggregate: sum
    value: hours_between(previous_changed_at, changed_at)
    breakdowns: [before, above]
""")
START = instant("2024-01-01")
CUTOFF = START + 14 * DAY
FIELDS = {"team": pl.String, "state": pl.String, "up": pl.String, "id": pl.String, "made": pl.Datetime("us")}
RECORDS = 400


def histories(chance, offsets, partial):
    rows = []
    for offset in offsets:
        kind = chance.choices(list(Kind)[:4], [2, 20, 1, 1])[0] if offset != 1000 else Kind.TRUNCATE
        key, at = str(chance.randrange(RECORDS)), START + chance.randrange(3 if offset == 1000 else 20) * DAY
        absent = SEPARATOR.join(name for name in ("team", "state", "made") if chance.random() < partial)
        head = ("" if kind == Kind.TRUNCATE else key, at, 0, kind, chance.randint(1, 2), offset, 0)
        values = (chance.choice(["a", "a", "b", None]), chance.choice("xyz"), str(chance.randrange(RECORDS)), key)
        rows.append((*head, *values, START + chance.randrange(20) * DAY, absent or None, None))
    return pl.DataFrame(
        rows, schema={**SCHEMA, **FIELDS, ABSENT: pl.String, FLAGS: pl.UInt8}, orient="row"
    ).with_columns(pl.lit(None, pl.String).alias(UNKEPT))


def differing(source, one, other):
    plan = precomputed_plan(DEFINITIONS, source)
    first = plan.periods.holding(CUTOFF)
    both = (Versions(frame, {"parent": Versions(frame)}) for frame in (one, other))
    before, after = (deltas(plan, versions, range(first, first + 10), None) for versions in both)
    return len(net([before.with_columns(pl.col(*plan.measures) * -1), after], list(plan.dimensions)))


@pytest.mark.parametrize("partial", [0, 0.4])
@pytest.mark.parametrize("source", DEFINITIONS.sources)
def test_retained_scores_do_not_change(source, partial):
    chance = random.Random(f"{source} {partial}")
    whole, late = histories(chance, range(4000), partial), histories(chance, range(4000, 4600), partial)
    timed = timed_fields(DEFINITIONS, "ticket") if source == "moves" else ()
    kept = in_tails(whole, tails(whole.filter(pl.col(AT) < CUTOFF), timed))
    assert len(kept) < 0.85 * len(whole)
    gone = whole.join(kept, on="::offset", how="anti")

    assert not differing(source, whole, kept)
    assert not differing(source, pl.concat([whole, late]), pl.concat([kept, late]))
    assert not differing(source, pl.concat([whole, late]), pl.concat([kept, late, gone.gather_every(2)]))
    if partial or timed:  # the last version alone would not do
        last = whole.filter((pl.col(AT) >= pl.when(pl.col(AT) < CUTOFF).then(AT).max().over(KEY)).fill_null(True))
        assert differing(source, whole, last)
