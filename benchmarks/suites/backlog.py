"""A topic's whole backlog, read by each contender in turn."""

from collections.abc import Iterator
from dataclasses import dataclass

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


VARIANTS = {
    "plain": Variant(CONTENDERS),
    "pairs": Variant((OURS, "flink", "kafka-streams"), pairs=True),
    "shuffled": Variant((OURS,), shuffled=True),
    "debezium": Variant((OURS, "bare"), debezium=True),
    "transitions": Variant((OURS,), transitions=True),
    "reference": Variant((OURS,), reference=True),
}


def run(bench: Bench) -> Iterator[Sample]:
    for name in bench.variants or VARIANTS:
        variant = VARIANTS[name]
        possible = (OURS,) if variant.transitions or variant.reference else CONTENDERS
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
    sample = ours.catch_up(case, changes)
    if check:
        ours.check(cells.expected(bench.changes, variant.pairs))
    return sample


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
