from collections import Counter
from random import Random
from types import SimpleNamespace

import polars as pl

from scorestream.engine.changed_periods import changed_periods
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import PERIOD

PLAN = SimpleNamespace(measures={"rows": None, "sum": None})
SCHEMA = {"team": pl.String, "tags": pl.List(pl.String), PERIOD: pl.Int32, "rows": pl.Int64, "sum": pl.Int128}


def by_hand(rows):
    changed = set()
    for period in range(13):
        sums = Counter()
        for team, tags, at, *measures in rows:
            for place, amount in enumerate(measures):
                sums[team, str(tags), place] += amount * (at <= period)
        changed |= {period} if any(sums.values()) else set()
    return changed


def test_just_the_periods_are_found_in_which_some_cell_has_another_sum():
    random = Random(7)
    for _ in range(200):
        rows = []
        for _ in range(random.randint(1, 3)):
            cell = random.choice(["a", "b", None]), random.choice([[], ["x"], None])
            count, amount = random.choice([1, 0, -1]), random.choice([0, 1, -1, 10**30, -(10**30)])
            first, stop = sorted(random.sample(range(12), 2))
            rows += [(*cell, first, count, amount), (*cell, stop, -count, -amount)][: random.randint(1, 2)]
            other = random.choice([cell, ("b", ["x"])])
            rows += [(*other, first, -count, -amount)]
        found = changed_periods(PLAN, pl.DataFrame(rows, SCHEMA, orient="row"))
        assert found and {period for period in range(13) if any(period in part for part in found)} == by_hand(rows)
        assert any(NEVER - 1 in part for part in found) == (12 in by_hand(rows))
