import jsonschema
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorestream.clock import MINUTE, SECOND
from scorestream.connectors.kafka.producers import consumer_meter
from scorestream.connectors.kafka.topics import declared_topics
from scorestream.errors import ScorestreamError
from scorestream.producer.hourly import hour_totals, read_report
from scorestream.producer.report import Totals
from tests.support.reports import NOON, report, reports_in

HISTORY = [report(process, n, messages=n, bytes=10 * n, failed=n // 3) for process in "ab" for n in (1, 2, 3)]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(HISTORY)).flatmap(lambda repeats: st.permutations(HISTORY + repeats)))
def test_order_and_repeats_change_nothing(reports):
    assert hour_totals(reports) == Totals(6, 60, failed=2)


def test_a_partition_that_moved_has_the_lag_of_its_last_reader():
    former = report("a", at=NOON + 1, messages=5, lag={0: 900, 1: 40}, catch_up_seconds=4.0)
    present = report("b", at=NOON + 2, messages=7, lag={0: 20}, catch_up_seconds=2.0)
    assert hour_totals([present, former]) == Totals(12, lag={0: 20, 1: 40}, catch_up_seconds=4.0)


def test_time_to_catch_up_is_unknown_while_a_reader_is_stuck():
    assert (
        hour_totals([report("a", lag={0: 9}), report("b", lag={1: 1}, catch_up_seconds=1.0)]).catch_up_seconds is None
    )


def test_a_report_meets_its_schema_and_reads_back():
    sent = report(role="consumer", messages=1, lag={3: 4}, catch_up_seconds=0.5)
    jsonschema.validate(orjson.loads(sent.encode()), declared_topics()["producer-reports"].value)
    assert read_report(sent.encode()) == sent


@pytest.mark.parametrize(
    "value",
    [
        b"",
        b"\xff",
        b"[]",
        pytest.param(b" " * 1_000_001, id="long"),
        report(messages=-1).encode(),
        report(bytes=2**63).encode(),
        report(messages="1").encode(),
        report(hour=NOON + 1).encode(),
        report(hour=NOON * 1000).encode(),
        report(topic="a\0b").encode(),
        report(role="other").encode(),
        report().encode().replace(b"SCRIPT_V2", b"OTHER"),
        report().encode().replace(b"desk", b"\\u001b[2J"),
        report(catch_up_seconds=1.5).encode().replace(b"1.5", b"NaN"),
    ],
)
def test_anything_else_is_refused(value):
    with pytest.raises(ScorestreamError):
        read_report(value)


def test_a_consumers_rate_is_taken_since_it_fell_behind(kafka_settings, topic):
    now = NOON
    meter = consumer_meter(kafka_settings, "intake", lambda: now)
    for wait, messages, lag in ((0, 1, 0), (MINUTE, 0, 0), (SECOND, 100, 900), (SECOND, 300, 600)):
        now += wait
        meter.record(topic, messages, 10 * messages, {0: lag, 1: 0})
    meter.close()

    last = reports_in(kafka_settings)[-1]
    assert (last.role, last.identity.id, last.hour) == ("consumer", "intake", NOON)
    assert last.totals == Totals(401, 4010, lag={0: 600, 1: 0}, catch_up_seconds=3.0)
