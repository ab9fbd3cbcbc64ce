import pytest

from scorestream.features.alerts.rules import Chart, threshold_hits
from scorestream.model.definitions.alerts import Signal, Threshold

BASELINE = [10, 12] * 3  # the centre is 11 and sigma is 1.77


def crossings(values, **rule):
    rule = Threshold(indicator="x", **rule)
    return [tuple(hit) for place in range(len(values)) for hit in threshold_hits(rule, values, place)]


def signals(values, **rule):
    chart = Chart(Signal(**{"indicator": "x", "baseline": 6, "start": "2024-01-01"} | rule), values)
    return [(hit.position, hit.kind, hit.since) for place in range(len(values)) for hit in chart.hits(place)]


def test_a_score_must_pass_a_threshold_and_not_just_reach_it():
    assert crossings([5, 6, 0, -1], above=5, below=0) == [(1, "above", 5, None), (3, "below", 0, None)]


def test_without_repeat_a_hit_says_where_its_run_began():
    assert [hit[3] for hit in crossings([9, 9, 1, 9], above=5, repeat=False)] == [0, 0, 3]


def test_a_record_beats_at_least_five_earlier_scores():
    values = [1, 2, 3, 4, 5, 5, 6, 1, 0]
    assert crossings(values, all_time="high") == [(6, "all_time_high", 5, None)]
    assert crossings(values, all_time="low") == [(8, "all_time_low", 1, None)]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ([16.3, 5.7], []),
        ([16.4, 5.6], [(6, "outlier", None), (7, "outlier", None)]),
        ([10, 15, 12, 15, 15], [(10, "short_run", 7)]),
        ([10, 15, 10, 15, 15], []),
        ([10, 15, 12, 14, 15], []),
        ([10] * 6 + [11, 10], []),
        ([10] * 8, [(12, "long_run", 6), (13, "long_run", 6)]),
    ],
)
def test_patterns(after, expected):
    assert signals(BASELINE + after) == expected


def test_a_moving_baseline_takes_up_a_new_level():
    values = BASELINE + [30, 32] * 6
    assert len(signals(values, patterns="outlier")) == 12
    assert [place for place, *_ in signals(values, patterns="outlier", start=None)] == [6, 7]


def test_a_trend_is_no_signal_around_a_trend_line():
    values = [0.1 * place for place in range(20)]
    assert signals(values)
    assert signals(values, centre="trend") == []
    assert signals([*values, 1.9], centre="trend") == [(20, "outlier", None)]


def test_quiet_needs_twice_the_baseline_without_a_signal():
    assert signals([*BASELINE, 40, *BASELINE * 2], patterns="quiet") == [(18, "quiet", 7)]
