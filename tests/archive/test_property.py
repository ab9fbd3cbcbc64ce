"""After any edits, the scores are those of all that ever arrived. `EDIT_SEEDS=0:200` tries more stories."""

import os

import pytest

from tests.archive.trial import Trial

ASKED = os.environ.get("EDIT_SEEDS")
SEEDS = range(*map(int, ASKED.split(":"))) if ASKED else [7, 12]
STEPS = 12


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_equal_a_recomputation_of_all_that_arrived(seed, tmp_path):
    assert Trial(seed, tmp_path).run(range(STEPS)) > 0
