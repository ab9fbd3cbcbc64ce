"""A topic's whole backlog, read by each contender in turn."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import polars as pl

from benchmarks import cells, history, messages, peers
from benchmarks.bench import LAST_DAY, UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import Watched
from scorestream.local.demo import names, workload

STREAMING = (OURS, "flink", "kafka-streams", "faust", "bare")
CONTENDERS = (*STREAMING, "clickhouse")
WHOLE = "backlog, plain, whole command"


@dataclass(frozen=True)
class Variant:
    contenders: tuple[str, ...]  # those that run unless others are asked for
    possible: tuple[str, ...] = (OURS,)
    encode: messages.Encode | None = None
    pairs: bool = False
    shuffled: bool = False
    debezium: bool = False
    transitions: bool = False
    reference: bool = False
    history: bool = False
    rollup: bool = False


VARIANTS = {
    "plain": Variant(CONTENDERS, CONTENDERS),
    "pairs": Variant((OURS, "flink", "kafka-streams"), STREAMING, pairs=True),
    "shuffled": Variant((OURS,), STREAMING, shuffled=True),
    "debezium": Variant((OURS, "bare"), STREAMING, debezium=True),
    "debezium-schema": Variant((OURS,), encode=messages.with_schema, debezium=True),
    "avro": Variant((OURS,), encode=messages.avro),
    "transitions": Variant((OURS,), transitions=True),
    "reference": Variant((OURS,), reference=True),
    "history": Variant((OURS,), history=True),
    "rollup": Variant((OURS,), rollup=True),
}


def run(bench: Bench) -> Iterator[Sample]:
    # Variants and contenders take turns, so that a slow minute of the machine does not fall on one of them alone.
    for turn, name in product(range(bench.runs), bench.variants or VARIANTS):
        variant = VARIANTS[name]
        for contender in (one for one in bench.contenders or variant.contenders if one in variant.possible):
            if contender == OURS:
                yield from _ours(bench, name, check=turn == 0)
            elif contender == "clickhouse":
                yield _clickhouse(bench)
            else:
                yield from _peer(bench, name, contender, check=turn == 0)


def _ours(bench: Bench, case: str, check: bool) -> Iterator[Sample]:
    variant = VARIANTS[case]
    topic = bench.incidents(bench.changes, shuffled=variant.shuffled, debezium=variant.debezium, encode=variant.encode)
    ours = Ours(bench, topic, **(bench.registry if variant.encode is messages.avro else {}))
    definitions, changes = ours.definitions, bench.changes
    incident, indicators = definitions["tables"]["incident"], definitions["indicators"]
    if variant.pairs:
        for name in ("new", "open", "resolved"):
            indicators[name]["matrix"] = True
    if variant.debezium:
        incident["envelope"] = "debezium"
    if variant.transitions:
        where = "previous(assignment_group) IS NOT NULL"
        definitions["sources"]["handoffs"] = {"table": "incident", "changes_of": "assignment_group", "where": where}
        indicators["handoffs"] = {"source": "handoffs", "aggregate": "count", "breakdowns": ["priority", "group"]}
    if variant.reference:
        users = bench.shared("users", "user", [workload.users(UNTIL)])
        changes += names.USERS
        definitions["tables"]["user"] = {"topics": [users], "key": "sys_id", "updated_at": "sys_updated_on"}
        incident["references"] = {"caller": {"table": "user", "field": "caller_id"}}
        definitions["breakdowns"]["department"] = {"value": "caller.department"}
        for name in ("new", "open", "resolved"):
            indicators[name]["breakdowns"].append("department")
    if variant.history:
        to_start = "hours_between(opened_at, first_time(state = 'In Progress'))"
        indicators["hours_running"] = _more("open", aggregate="sum", value="hours_while(state <> 'On Hold')")
        indicators["bounced"] = _more("open", where="times_changed(assignment_group) >= 2")
        indicators["hours_to_start"] = _more("resolved", aggregate="average", value=to_start)
    if variant.rollup:
        tasks = _tasks(bench.changes)
        changes += len(tasks)
        topics = [bench.shared("tasks", "task", [tasks])]
        definitions["tables"]["task"] = {"topics": topics, "key": "id", "updated_at": "updated"}
        of_tasks = {"table": "task", "field": "incident"}
        incident["rollups"] = {
            "open_tasks": of_tasks | {"where": "state <> 'Closed'"},
            "last_task": of_tasks | {"aggregate": "max", "value": "updated"},
        }
        indicators["with_tasks"] = _more("open", where="open_tasks >= 2")
        since_task = "hours_between(last_task, resolved_at)"
        indicators["hours_after_tasks"] = _more("resolved", aggregate="average", value=since_task)
    sample = ours.catch_up(f"backlog, {case}", changes)
    if check:
        ours.check(cells.expected(bench.changes, variant.pairs))
        if case in ("plain", "shuffled"):
            cells.compare(OURS, ours.history(), history.expected(bench.changes))
    yield sample
    if case == "plain":
        yield ours.worker.whole(WHOLE, OURS, changes)
    microseconds = 1e6 * (sample.cpu_seconds or 0) / changes
    yield Sample("backlog, CPU a change", OURS if case == "plain" else f"{OURS}, {case}", microseconds, "µs", changes)


def _more(source: str, **settings: str) -> dict[str, object]:
    return {"source": source, "breakdowns": ["priority", "group"], **settings}


@cache
def _tasks(changes: int) -> pl.DataFrame:
    """Each change to an incident after its first is also one to a task of it, of which it has up to three."""
    fields = pl.Struct(dict.fromkeys(("sys_id", "sys_updated_on", "sys_mod_count", "state"), pl.String))
    parsed = pl.col("value").str.json_decode(fields).struct.unnest()
    found = pl.concat(frame.select(parsed) for frame in workload.incidents(changes, UNTIL))
    key = pl.format("{}-{}", "sys_id", pl.col("sys_mod_count").cast(pl.Int64) % 3)
    task = pl.struct(id=key, incident="sys_id", updated="sys_updated_on", state="state")
    return found.filter(pl.col("sys_mod_count") != "0").select(key=key, value=task.struct.json_encode())


def _peer(bench: Bench, case: str, peer: str, check: bool) -> Iterator[Sample]:
    variant = VARIANTS[case]
    changes = max(bench.changes // 100, min(bench.changes, 2000)) if peer == "faust" else bench.changes
    topic = bench.incidents(changes, shuffled=variant.shuffled, debezium=variant.debezium)
    results = bench.topic("cells")
    shape = ["debezium" if variant.debezium else "plain", "pairs" if variant.pairs else "single"]
    command = [*peers.command(peer), bench.brokers, topic, results, str(changes), *shape]
    with Watched(command, bench.folder(peer)) as process:
        sample = process.backlog(f"backlog, {case}", peer, changes)
    if check and peer != "bare":
        cells.compare(peer, cells.published(bench.brokers, results), cells.expected(changes, variant.pairs))
    yield sample
    if case == "plain" and changes == bench.changes:
        yield process.whole(WHOLE, peer, changes)


def _clickhouse(bench: Bench) -> Sample:
    results = bench.folder("clickhouse") / "history.parquet"
    arguments = bench.brokers, bench.incidents(bench.changes), results, bench.changes, LAST_DAY
    with Watched([*peers.command("clickhouse"), *map(str, arguments)], results.parent) as process:
        sample = process.whole(WHOLE, "clickhouse", bench.changes)
    # Every run is checked, since a message that its consumers read twice would make it stop early.
    cells.compare("clickhouse", history.written(results), history.expected(bench.changes))
    return sample
