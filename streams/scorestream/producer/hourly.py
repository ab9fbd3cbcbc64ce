"""From reports to hourly statistics. The result depends only on the set of reports, not on order or repeats."""

import re
from collections.abc import Iterable

from pydantic import TypeAdapter, ValidationError

from scorestream.clock import HOUR
from scorestream.errors import ScorestreamError
from scorestream.producer.report import HourReport, Totals

MAX_REPORT_BYTES = 1_000_000
MAX_COUNT = 2**53  # exact in JSON, and a thousand of them add up within 64 bits
LAST_INSTANT = 200_000_000_000 * 1_000_000  # before the year 9999
_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
decode = TypeAdapter(HourReport).validate_json  # enough for a report that has been checked before


def read_report(value: bytes) -> HourReport:
    """Any program can write to the topic, so everything is checked. Raises `ScorestreamError`."""
    if len(value) > MAX_REPORT_BYTES:
        raise ScorestreamError(f"it is over {MAX_REPORT_BYTES:,} bytes")
    try:
        report = decode(value, strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ScorestreamError(f"{'.'.join(map(str, problem['loc'])) or 'the value'!r}: {problem['msg']}") from None
    totals = report.totals
    counts = (report.sequence, totals.messages, totals.bytes, totals.failed, totals.aborted, *totals.lag.values())
    if not all(0 <= count < MAX_COUNT for count in (*counts, sum(totals.lag.values()), totals.catch_up_seconds or 0)):
        raise ScorestreamError("a count is negative or too large")
    if report.hour % HOUR or not (0 <= report.hour < LAST_INSTANT and 0 <= report.at < LAST_INSTANT):
        raise ScorestreamError("a time is out of range, or `hour` is not the start of an hour")
    if not (_NAME.fullmatch(report.topic) and _NAME.fullmatch(report.process)):
        raise ScorestreamError("`topic` or `process` is not a Kafka name")
    return report


def latest(reports: Iterable[HourReport]) -> list[HourReport]:
    """The last report of each process, topic and hour."""
    return list({report.key: report for report in sorted(reports, key=lambda report: report.sequence)}.values())


def hour_totals(reports: Iterable[HourReport]) -> Totals:
    """Of the reports of one identity, topic and hour.

    Counts add up over processes. A partition's lag is that of whoever reported on it last, so a restart or a
    rebalance does not count it twice, and the time to catch up is that of the slowest such process.
    """
    current = sorted(latest(reports), key=lambda report: (report.at, report.process))
    owners = {partition: report.totals for report in current for partition in report.totals.lag}
    lag = {partition: totals.lag[partition] for partition, totals in sorted(owners.items())}
    times = [owners[partition].catch_up_seconds for partition, behind in lag.items() if behind]
    known = [seconds for seconds in times if seconds is not None]
    return Totals(
        messages=sum(report.totals.messages for report in current),
        bytes=sum(report.totals.bytes for report in current),
        failed=sum(report.totals.failed for report in current),
        aborted=sum(report.totals.aborted for report in current),
        lag=lag,
        catch_up_seconds=max(known, default=0.0) if lag and known == times else None,
    )
