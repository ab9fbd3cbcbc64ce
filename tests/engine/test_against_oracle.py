"""The product equals a plain recomputation. `ORACLE_SEEDS=0:500` tries more worlds, at a few seconds each.

Those from seed 1000 on have history functions and rollups.
"""

import os

import pytest

from scorestream.engine import columns, deltas
from scorestream.pipeline import compact, scoring_tasks
from scorestream.query import candidates
from scorestream.storage import frames, merging, state
from scorestream.storage.lsm import layout, tree
from tests.support.oracle_model import Rule
from tests.support.oracle_trial import rules_reached, trial

ASKED = os.environ.get("ORACLE_SEEDS")
SMALL, LARGE, ON_POSTGRESQL = [15, 104, 113, 1018], [7, 118, 1001], [106, 116]
SEEDS = range(*map(int, ASKED.split(":"))) if ASKED else SMALL
LEAST = 0 if ASKED else 1  # scores to compare; in a world picked blindly, no record may count


def test_the_default_seeds_reach_every_rule():
    """A change to the generator makes other worlds of them. Then choose seeds anew, by `rules_reached`."""
    assert set().union(*map(rules_reached, [*SMALL, *LARGE, *ON_POSTGRESQL])) == set(Rule)


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_equal_a_recomputation_under_any_delivery(seed, tmp_path):
    assert trial(seed, tmp_path) >= LEAST


@pytest.mark.parametrize("seed", SEEDS if ASKED else LARGE)
def test_with_the_ways_of_large_tables(seed, tmp_path, monkeypatch):
    """Portions on several threads, parts of shards, streamed sums, merged segments and runs, and levels."""
    monkeypatch.setattr(scoring_tasks, "_RECORDS_AT_ONCE", 3)
    monkeypatch.setattr(scoring_tasks, "_RECORDS_A_STEP", 10)
    monkeypatch.setattr(tree, "LEAST_SAVED", 0)
    monkeypatch.setattr(layout, "_MERGED_AT_ONCE", 3)
    monkeypatch.setattr(layout, "_LEAST_GROWTH", 2)
    monkeypatch.setattr(layout, "_LARGEST_RUN", 20_000)
    monkeypatch.setattr(candidates, "_MOST_CHANGED", 3)
    monkeypatch.setattr(candidates, "_LEAST_SAVED", 0)
    monkeypatch.setattr(state, "_RECORDS_AT_ONCE", 10)
    monkeypatch.setattr(columns, "_FEW_ROWS", 8)
    monkeypatch.setattr(deltas, "_STREAMED_FROM", 0)
    monkeypatch.setattr(compact, "_ROWS_AT_ONCE", 100)
    monkeypatch.setattr(compact, "_MANY_SEGMENTS", 2)
    monkeypatch.setattr(frames, "_SMALL_ROWS", 3)
    monkeypatch.setattr(merging, "BLOCK_ROWS", 12)
    monkeypatch.setattr(merging, "FAN_OUT", 2)
    assert trial(seed, tmp_path) >= LEAST


@pytest.mark.parametrize("seed", SEEDS if ASKED else SMALL[:1])
def test_by_another_frequency_and_zone_and_after_a_closing(seed, tmp_path):
    """Some sources have the world's periods, so their closed scores are stored ones."""
    assert trial(seed, tmp_path, by_other_periods=True, closing=True) >= LEAST


@pytest.mark.parametrize("seed", ON_POSTGRESQL)
def test_on_postgresql(seed, tmp_path, postgres_url):
    assert trial(seed, tmp_path, postgres_url) > 0
