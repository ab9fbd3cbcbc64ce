"""Reports as messages of the scores topic. `topics/scores.yaml` has their schema."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

import orjson

from scorestream.clock import to_instant, utc
from scorestream.pipeline.materialize import cells
from scorestream.storage.reports import StoredReport, Subject

Stamp = bytes  # how a message begins: with its revision and digest, which say what the rest is

_STAMP_ENDS = b',"indicator":'


def key(subject: tuple[str, str, str, str], start: int, part: int) -> bytes:
    return b"%b%b,%d]" % (_subject(subject)[0], _time(start), part)


def stamp(report: StoredReport) -> Stamp:
    return b'{"revision":%d,"digest":"%s"' % (report.revision, report.digest.encode())


def of(report: StoredReport, notes: Sequence[str] = ()) -> list[tuple[bytes, bytes]]:
    """The key and the value for each part. They are put together from pieces that many reports share.

    The indicator's `notes` go only with a period that has not closed.
    """
    if not report.parts:
        return []
    (_, about, holder), place = _subject(report[:4]), (report[:4], report.period_start)
    if notes and report.final_at is None:
        about += _members({"notes": notes})
    head = stamp(report) + about + _period(report[4:9])
    return [
        (key(*place, number), b'%b%d,"parts":%d,"%b":%b}' % (head, number, report.parts, holder, part.encode()))
        for number, part in enumerate(cells.parts(report.cells) or ["null"])
    ]


def stamp_of(value: bytes) -> Stamp:
    return value[:80].partition(_STAMP_ENDS)[0]


def revision_of(found: Stamp) -> int:
    """Zero for a message that is not one of ours."""
    digits = found.removeprefix(b'{"revision":').partition(b",")[0]
    return int(digits) if digits.isdigit() and len(digits) <= 16 else 0


def parse_key(found: bytes) -> tuple[Subject, int, int] | None:
    """What `key` was given, if it could have made this one."""
    try:
        indicator, grouping, domain, start, part = orjson.loads(found)
        subject = Subject(indicator, *grouping)._replace(domain=domain or "")
        parsed = (subject, to_instant(datetime.fromisoformat(start)), part)
        return parsed if "\0" not in "".join(subject) and 0 <= part < 2**31 and key(*parsed) == found else None
    except (ValueError, TypeError, OverflowError):
        return None


@lru_cache(maxsize=1 << 10)
def _subject(fields: tuple[str, str, str, str]) -> tuple[bytes, bytes, bytes]:
    """How its keys begin, its members of a value, and the name of the member that holds the scores."""
    subject = Subject(*fields)
    named = {"indicator": subject.indicator, "breakdowns": subject.grouping, "domain": subject.domain or None}
    return orjson.dumps([*named.values()])[:-1] + b",", _members(named), b"cells" if subject.grouping else b"value"


@lru_cache(maxsize=1 << 14)
def _period(fields: tuple[int, int, str, str, str | None]) -> bytes:
    """A value's members from the period up to the number of the part."""
    start, end, name, status, reason = fields
    named = {"period": name, "start": utc(start), "end": utc(end), "status": status, "reason": reason}
    return _members(named) + b',"part":'


@lru_cache(maxsize=1 << 14)
def _time(instant: int) -> bytes:
    return orjson.dumps(utc(instant))


def _members(named: Mapping[str, object]) -> bytes:
    return b"," + orjson.dumps(named)[1:-1]
