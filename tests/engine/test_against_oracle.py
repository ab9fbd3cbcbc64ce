"""The product equals a plain recomputation. `ORACLE_SEEDS=0:500` tries more worlds, at a few seconds each."""

import os

import pytest

from tests.support.oracle_trial import trial

SEEDS = range(*map(int, os.environ["ORACLE_SEEDS"].split(":"))) if "ORACLE_SEEDS" in os.environ else [0, 2, 5]


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_equal_a_recomputation_under_any_delivery(seed, tmp_path):
    assert trial(seed, tmp_path) > 0


@pytest.mark.parametrize("seed", [13, 1])
def test_on_postgresql(seed, tmp_path, postgres_url):
    assert trial(seed, tmp_path, postgres_url) > 0
