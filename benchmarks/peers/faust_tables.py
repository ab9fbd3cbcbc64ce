"""The workload's cells in plain Faust: one agent, and in-memory tables with their changelogs."""

import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import combinations
from typing import Any

import faust
import orjson

BREAKDOWNS = ("priority", "state", "category", "assignment_group", "location")
KEPT = ("sys_mod_count", "opened_at", "resolved_at", "reassignment_count", "made_sla", *BREAKDOWNS)
MEASURES = ("records", "flagged", "reassignments", "seconds")

brokers, topic, results, changes, envelope, matrix = sys.argv[1:]
CUTS = [cut for size in range(3 if matrix == "pairs" else 2) for cut in combinations(BREAKDOWNS, size)]

app = faust.App(
    results,
    broker=f"kafka://{brokers}",
    store="memory://",
    web_enabled=False,
    topic_disable_leader=True,
    stream_buffer_maxsize=16384,
    producer_linger=0.02,
)
incidents = app.topic(topic, key_serializer="raw", value_serializer="raw")
output = app.topic(results, key_serializer="raw", value_serializer="raw")
# Cells span the input's partitions. One worker holds them all, which saves the repartitioning that several would need.
latest = app.Table("latest", partitions=1, use_partitioner=True)
cells = app.Table("cells", partitions=1, use_partitioner=True)


def seconds(time: str) -> int:
    return int(datetime.fromisoformat(time + "Z").timestamp())


def shares(incident: dict[str, str]) -> Iterator[tuple[str, tuple[int, ...]]]:
    opened, resolved = incident["opened_at"], incident["resolved_at"]
    reassignments = int(incident["reassignment_count"])
    facts: dict[str, tuple[int, ...]] = {f"new|{opened[:10]}": (1, incident["priority"] == "1 - Critical", 0, 0)}
    if resolved:
        took = seconds(resolved) - seconds(opened)
        facts[f"resolved|{resolved[:10]}"] = (1, incident["made_sla"] == "true", reassignments, took)
    else:
        facts["open|"] = (1, reassignments > 0, reassignments, seconds(opened))
    for cut in CUTS:
        elements = "|".join([incident[name] if name in cut else "*" for name in BREAKDOWNS])
        for start, measures in facts.items():
            yield f"{start}|{elements}", measures


def apply(message: dict[str, Any]) -> None:
    after = {name: message[name] for name in KEPT}
    before = latest.get(message["sys_id"])
    if before and int(before["sys_mod_count"]) >= int(after["sys_mod_count"]):
        return
    latest[message["sys_id"]] = after
    deltas: dict[str, list[int]] = defaultdict(lambda: [0] * len(MEASURES))
    for sign, version in ((-1, before), (1, after)):
        for cell, measures in shares(version) if version else ():
            deltas[cell] = [total + sign * measure for total, measure in zip(deltas[cell], measures, strict=True)]
    for cell, delta in deltas.items():
        if any(delta):
            cells[cell] = [a + b for a, b in zip(cells.get(cell, [0] * len(MEASURES)), delta, strict=True)]


@app.agent(incidents)
async def score(stream: Any) -> None:
    async for index, value in stream.enumerate():
        if index == 0:
            print("reading from", topic, flush=True)
        message = orjson.loads(value)
        apply(message["after"] if envelope == "debezium" else message)
        if index + 1 == int(changes):
            await finish()


async def finish() -> None:
    await app.producer.flush()
    print("caught up", flush=True)
    # The changelog was the timed output. This copy is only for the check.
    for cell, measures in cells.items():
        await output.send(key=cell.encode(), value=orjson.dumps(dict(zip(MEASURES, measures, strict=True))))
    await app.producer.flush()
    signal.raise_signal(signal.SIGTERM)


faust.Worker(app, loglevel="error", redirect_stdouts=False, quiet=True).execute_from_commandline()
