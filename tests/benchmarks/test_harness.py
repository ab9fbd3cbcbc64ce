import sys
from xml.etree import ElementTree

import pytest

from benchmarks.cells import compare
from benchmarks.chart import chart
from benchmarks.figures import OURS, RATE, Sample, medians, table
from benchmarks.watched import Watched
from scorestream.errors import ScorestreamError


def test_the_table_has_medians_and_ratios_within_a_case():
    samples = [Sample("backlog, plain", OURS, rate, RATE, 1000, cpu_seconds=rate / 100) for rate in (900, 300, 200)]
    samples += [
        Sample("backlog, plain", "peer", 100, RATE),
        Sample("read", OURS, 2, "ms"),
        Sample("read", "x", 8, "ms"),
    ]
    assert table(medians(samples)).splitlines()[2:] == [
        "| backlog, plain | scorestream | 1,000 | 300 changes/s |  | 3 |  |  |  | 3 |",
        "| backlog, plain | peer |  | 100 changes/s | 3x |  |  |  |  | 1 |",
        "| read | scorestream |  | 2 ms |  |  |  |  |  | 1 |",
        "| read | x |  | 8 ms | 4x |  |  |  |  | 1 |",
    ]


def test_bars_are_to_scale():
    svg = chart([Sample("backlog, plain", OURS, 200, RATE), Sample("backlog, plain", "a & b", 100, RATE)])
    _, ours, theirs = (bar.get("width") for bar in ElementTree.fromstring(svg).findall("{*}rect"))
    assert int(ours) == 2 * int(theirs)


@pytest.mark.parametrize("found", [{}, {"a": 2.0}, {"a": 1.0, "b": 1.0}])
def test_a_missing_wrong_or_extra_result_fails(found):
    with pytest.raises(ScorestreamError, match="peer got 1 of 1 results wrong"):
        compare("peer", found, {"a": 1.0})


@pytest.mark.parametrize(
    ("script", "complaint"),
    [("print('reading from x')", "never said 'caught up'"), ("print('reading from x\\ncaught up'); 1 / 0", "end well")],
)
def test_a_contender_that_fails_gets_no_figure(tmp_path, script, complaint):
    with Watched([sys.executable, "-c", script], tmp_path) as process, pytest.raises(ScorestreamError, match=complaint):
        process.backlog("case", "peer", 10)
