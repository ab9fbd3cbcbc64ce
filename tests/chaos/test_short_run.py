"""A short fault run, and proof that its check can fail."""

from contextlib import ExitStack
from random import Random

import pytest

from tests.chaos.faults import HOLDING_A_BATCH, Faults
from tests.chaos.traffic import Traffic
from tests.chaos.trial import Cluster, trial
from tests.support.tickets import Expected
from tests.support.waiting import wait_for


def test_a_short_fault_run_ends_with_no_difference(tmp_path, own_broker, own_postgres):
    # The workers' effort goes by the number of bursts, and one a second reaches every step of a commit.
    outcome = trial(tmp_path, own_broker, own_postgres, seed=1, faults=12, pause=1)
    assert outcome.problems == []
    # The run ends on a count alone. So check that a worker died within a commit, and both servers went down.
    for kind in ("SIGKILL when", "the broker", "the database"):
        assert any(fault.startswith(kind) for fault in outcome.faults), outcome.faults
    assert min(outcome.messages, outcome.aborted, outcome.scores) > 0


@pytest.mark.slow
def test_without_the_comparison_of_offsets_a_frozen_worker_makes_a_difference(tmp_path, brokers, postgres_url):
    with ExitStack() as stack:
        cluster = Cluster(stack, tmp_path, brokers, postgres_url, fenced=False)
        faults = Faults(cluster)

        def kept_twice():
            faults.freeze_when(HOLDING_A_BATCH, Random(1))
            found = Expected(cluster.settings, cluster.topics).differences(cluster.store, on_topic=False)
            return [line for line in found if "is kept 2 times" in line]

        with Traffic(cluster.settings, cluster.topics.values(), seed=1):
            wait_for(cluster.has_versions)
            assert wait_for(kept_twice, timeout=120)
