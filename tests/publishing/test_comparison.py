from dataclasses import astuple

from scorestream.pipeline.rebuild.adoption import adopt, settle
from scorestream.pipeline.rebuild.comparison import compare_generations
from scorestream.pipeline.score import Scorer
from scorestream.storage.reports import Subject


def compared(desk, definitions):
    desk.define(definitions)
    adopt(desk.store, desk.definitions, desk.clock, replay=False)
    settle(desk.store, desk.clock)
    while Scorer(desk.store, desk.clock).step():
        pass
    return compare_generations(desk.reader)


def test_it_counts_what_the_materializer_then_changes(desk, definitions):
    found = compared(desk, definitions.replace("state = 'open'", "cost > 1.5").replace(", matrix: true", ""))
    with desk.reader.snapshot() as snapshot:
        query = "SELECT indicator, inserts, updates, deletes FROM reported_indicators"
        before = {name: counts for name, *counts in snapshot.connection.exec_driver_sql(query)}
    desk.collect()
    with desk.reader.snapshot() as snapshot:
        for name, *counts in snapshot.connection.exec_driver_sql(query):
            inserts, updates, deletes = (now - was for now, was in zip(counts, before[name], strict=True))
            # The total of 28 May is 0 in the comparison, and its report is withdrawn.
            assert astuple(found[name])[:3] == (inserts, updates + 1, deletes - 1)


def test_a_score_that_loses_its_value_is_changed_not_removed(desk, definitions):
    none_for_one = "[[cost]] / [[open]] + 0 / ([[open]] - 1)"
    found = compared(desk, definitions.replace("[[cost]] / [[open]]", none_for_one))
    assert (list(found), found["mean"].deletes) == (["mean"], 0)
    assert found["mean"].examples[:2] == [
        (Subject("mean"), "2024-05-28", ((), 1.5, None)),
        (Subject("mean", "team"), "2024-05-28", (("a",), 1.5, None)),
    ]


def test_periods_of_another_frequency_are_matched_by_their_start(desk, definitions):
    found = compared(desk, definitions.replace("{table: ticket,", "{table: ticket, frequency: monthly,"))["open"]
    totals = {period: change[1:] for subject, period, change in found.examples if not subject.grouping}
    assert totals["2024-05-01"] == (0, 3)
    assert "2024-06-01" not in found.periods.values()
    assert (totals["2024-05-02"], found.periods[max(found.periods)]) == ((0, False), "2024-05-31")
