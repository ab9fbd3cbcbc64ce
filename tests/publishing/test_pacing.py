import pytest

from scorestream.pipeline.materialize.pacing import Pacing


def beginnings(pacing, took, ticks):
    found = []
    for now in ticks:
        if now >= pacing.not_before:
            pacing.note(now, now + took)
            found.append(now)
    return found


@pytest.mark.parametrize(("took", "interval"), [(0.01, 2), (0.03, 6), (0.5, 10), (2, 20), (9, 30)])
def test_steps_become_rarer_the_longer_they_take_while_changes_keep_coming(took, interval):
    *_, before, last = beginnings(Pacing(0), took, range(0, 600, 2))
    assert last - before == interval


def test_a_few_changes_after_a_quiet_spell_are_not_put_off():
    pacing = Pacing(0)
    beginnings(pacing, 0.15, range(0, 600, 2))
    assert beginnings(pacing, 0.15, [660, 662, 664]) == [660, 662, 664]
