"""A topic's whole backlog, read by each contender in turn."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from benchmarks import cells, peers
from benchmarks.bench import UNTIL, Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import Watched
from scorestream.local.demo import names, workload

CONTENDERS = (OURS, "flink", "kafka-streams", "faust", "bare")


@dataclass(frozen=True)
class Variant:
    contenders: tuple[str, ...]  # those that run unless others are asked for
    pairs: bool = False
    shuffled: bool = False
    debezium: bool = False
    transitions: bool = False
    reference: bool = False
    history: bool = False
    rollup: bool = False


VARIANTS = {
    "plain": Variant(CONTENDERS),
    "pairs": Variant((OURS, "flink", "kafka-streams"), pairs=True),
    "shuffled": Variant((OURS,), shuffled=True),
    "debezium": Variant((OURS, "bare"), debezium=True),
    "transitions": Variant((OURS,), transitions=True),
    "reference": Variant((OURS,), reference=True),
    "history": Variant((OURS,), history=True),
    "rollup": Variant((OURS,), rollup=True),
}


def run(bench: Bench) -> Iterator[Sample]:
    for name in bench.variants or VARIANTS:
        variant = VARIANTS[name]
        possible = (
            (OURS,) if variant.transitions or variant.reference or variant.history or variant.rollup else CONTENDERS
        )
        chosen = [contender for contender in bench.contenders or variant.contenders if contender in possible]
        # Contenders take turns, so that a slow minute of the machine does not fall on one of them alone.
        for turn in range(bench.runs):
            for contender in chosen:
                if contender == OURS:
                    yield _ours(bench, f"backlog, {name}", variant, check=turn == 0)
                else:
                    yield _peer(bench, f"backlog, {name}", variant, contender, check=turn == 0)


def _ours(bench: Bench, case: str, variant: Variant, check: bool) -> Sample:
    topic = bench.incidents(bench.changes, shuffled=variant.shuffled, debezium=variant.debezium)
    ours = Ours(bench, topic)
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
        users = bench.topic("user", [workload.users(UNTIL)])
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
        tasks = list(map(_tasks, workload.incidents(bench.changes, UNTIL)))
        changes += sum(map(len, tasks))
        definitions["tables"]["task"] = {"topics": [bench.topic("task", tasks)], "key": "id", "updated_at": "updated"}
        of_tasks = {"table": "task", "field": "incident"}
        incident["rollups"] = {
            "open_tasks": of_tasks | {"where": "state <> 'Closed'"},
            "last_task": of_tasks | {"aggregate": "max", "value": "updated"},
        }
        indicators["with_tasks"] = _more("open", where="open_tasks >= 2")
        since_task = "hours_between(last_task, resolved_at)"
        indicators["hours_after_tasks"] = _more("resolved", aggregate="average", value=since_task)
    sample = ours.catch_up(case, changes)
    if check:
        ours.check(cells.expected(bench.changes, variant.pairs))
    return sample


def _more(source: str, **settings: str) -> dict[str, object]:
    return {"source": source, "breakdowns": ["priority", "group"], **settings}


def _tasks(incidents: pl.DataFrame) -> pl.DataFrame:
    """Each change to an incident after its first is also one to a task of it, of which it has up to three."""
    fields = pl.Struct(dict.fromkeys(("sys_id", "sys_updated_on", "sys_mod_count", "state"), pl.String))
    found = incidents.select(pl.col("value").str.json_decode(fields).struct.unnest())
    key = pl.format("{}-{}", "sys_id", pl.col("sys_mod_count").cast(pl.Int64) % 3)
    task = pl.struct(id=key, incident="sys_id", updated="sys_updated_on", state="state")
    return found.filter(pl.col("sys_mod_count") != "0").select(key=key, value=task.struct.json_encode())


def _peer(bench: Bench, case: str, variant: Variant, peer: str, check: bool) -> Sample:
    changes = max(bench.changes // 100, min(bench.changes, 2000)) if peer == "faust" else bench.changes
    topic = bench.incidents(changes, shuffled=variant.shuffled, debezium=variant.debezium)
    results = bench.topic("cells")
    shape = ["debezium" if variant.debezium else "plain", "pairs" if variant.pairs else "single"]
    command = [*peers.command(peer), bench.brokers, topic, results, str(changes), *shape]
    with Watched(command, bench.folder(peer)) as process:
        sample = process.backlog(case, peer, changes)
    if check and peer != "bare":
        cells.compare(peer, cells.published(bench.brokers, results), cells.expected(changes, variant.pairs))
    return sample
