"""Reports as messages of the scores topic. `topics/scores.yaml` has their schema."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

import orjson

from scorestream.clock import to_instant, utc
from scorestream.publishing import cells
from scorestream.store.reports import Report, Subject

Stamp = bytes  # how a message begins: with its revision and digest, which say what the rest is

_STAMP_ENDS = b',"indicator":'


def key(report: Report, part: int) -> bytes:
    return orjson.dumps([report.indicator, report.subject.cut, report.domain or None, _time(report.period_start), part])


def stamp(report: Report) -> Stamp:
    return b'{"revision":%d,"digest":"%s"' % (report.revision, report.digest.encode())


def values(report: Report) -> Iterator[bytes]:
    """One for each part."""
    cut = report.subject.cut
    for number, part in zip(range(report.parts), cells.parts(report.cells) or ["null"], strict=False):
        yield orjson.dumps(
            {
                "revision": report.revision,
                "digest": report.digest,
                "indicator": report.indicator,
                "breakdowns": cut,
                "domain": report.domain or None,
                "period": report.period,
                "start": _time(report.period_start),
                "end": _time(report.period_end),
                "status": report.status,
                "reason": report.reason,
                "part": number,
                "parts": report.parts,
                "cells" if cut else "value": orjson.Fragment(part),
            }
        )


def stamp_of(value: bytes) -> Stamp:
    return value[:80].partition(_STAMP_ENDS)[0]


def revision_of(found: Stamp) -> int:
    """Zero for a message that is not one of ours."""
    digits = found.removeprefix(b'{"revision":').partition(b",")[0]
    return int(digits) if digits.isdigit() and len(digits) <= 16 else 0


def place_of(found: bytes) -> tuple[Subject, int] | None:
    """The subject and the period's start that a key names, if it is one of ours."""
    try:
        indicator, cut, domain, start, _ = orjson.loads(found)
        return Subject(str(indicator), *cut)._replace(domain=domain or ""), to_instant(datetime.fromisoformat(start))
    except (ValueError, TypeError):
        return None


_time = lru_cache(maxsize=1 << 14)(utc)
