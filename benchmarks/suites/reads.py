"""Answers with the workload stored: over HTTP, and from the commands `scores` and `status`."""

import http.client
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import timedelta
from statistics import quantiles
from urllib.parse import urlencode

import orjson
import yaml

from benchmarks.bench import FIRST_DAY, LAST_DAY, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from scorestream.errors import ScorestreamError
from scorestream.local.broker import free_port
from scorestream.local.demo.tour import EXTRAS

REQUESTS = 60
FREQUENCIES = ("monthly", "weekly", "quarterly")
ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Tokyo", "Asia/Kolkata")
INDICATORS = ("open", "new", "hours_to_resolve", "open_average_age_days")
FILTERS = ((), ("group=Service Desk EMEA",), ("priority=2 - High",), ("group=Network EMEA", "priority=4 - Low"))
GOALS_MS = {
    "a year's series": 50,
    "a period's breakdown": 50,
    "a record list": 500,
    "a year by another frequency": 1000,
    "a dashboard of twelve tiles": 500,
}
COMMANDS = (("scores", "open", "--by", "group", "--from", str(LAST_DAY), "--to", str(LAST_DAY)), ("status",))
COMMAND_GOAL_SECONDS = 0.5


def run(bench: Bench) -> Iterator[Sample]:
    ours = Ours(bench, bench.incidents(bench.changes))
    ours.definitions["dashboards"] = yaml.safe_load(EXTRAS.read_text())["dashboards"]
    ours.catch_up("reads", bench.changes)
    for _ in range(bench.runs):
        yield from answers(ours, "reads", bench.changes, GOALS_MS)
        for command, *words in COMMANDS:
            case = f"reads: {command}, whole command"
            with ours.command(command, *words) as process:
                yield process.whole(case, OURS, bench.changes)
            yield Sample(case, "goal", COMMAND_GOAL_SECONDS, "s")


def answers(ours: Ours, name: str, changes: int, cases: Iterable[str]) -> Iterator[Sample]:
    port = free_port()
    server = ours.command("serve", "--http", f"127.0.0.1:{port}")
    with server, closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
        server.said("Pages and API")
        milliseconds(client, "/api/indicators")
        for case in cases:
            times = [milliseconds(client, _address(case, turn)) for turn in range(REQUESTS)]
            first, times = max(times[: len(INDICATORS)]), times[len(INDICATORS) :]
            p95, memory = quantiles(times, n=20)[-1], {"peak_mb": server.peak_mb, "mapped_mb": server.mapped_mb}
            yield Sample(f"{name}: {case}, p95", OURS, p95, "ms", changes, **memory)
            yield Sample(f"{name}: {case}, p95", "goal", GOALS_MS[case], "ms")
            yield Sample(f"{name}: {case}, first", OURS, first, "ms", changes)


def _address(case: str, turn: int) -> str:
    """No two turns ask the same. A week's steps keep to one weekday, on which there are records."""
    indicator, day = INDICATORS[turn % len(INDICATORS)], LAST_DAY - timedelta(weeks=turn // 2)
    if case == "a dashboard of twelve tiles":  # the demo's, by week over daily sources
        chosen = {"period": day - timedelta(weeks=1), "element": FILTERS[turn % len(FILTERS)]}
        return f"/dashboards/desk?{urlencode(chosen, doseq=True)}"
    periods = f"frequency={FREQUENCIES[turn % len(FREQUENCIES)]}&timezone={ZONES[turn % len(ZONES)]}"
    questions = {
        "a year's series": f"scores?from={FIRST_DAY - timedelta(turn)}&to={LAST_DAY}",
        "a period's breakdown": f"scores?from={day}&to={day}&by=group",
        "a record list": f"records?period={day}",
        "a year by another frequency": f"scores?from={FIRST_DAY}&to={LAST_DAY}&{periods}",
    }
    return f"/api/indicators/{indicator}/{questions[case]}"


def milliseconds(client: http.client.HTTPConnection, address: str) -> float:
    began = time.perf_counter()
    client.request("GET", address)
    answer = client.getresponse()
    body = answer.read()
    taken = time.perf_counter() - began
    if answer.status != 200 or not (orjson.loads(body)["rows"] if address.startswith("/api") else _has_tiles(body)):
        raise ScorestreamError(f"{address} gave {answer.status}: {body[:200]!r}")
    return 1000 * taken


def _has_tiles(page: bytes) -> bool:
    return page.count(b'class="card tile') == 12 and b"empty problem" not in page
