"""From producing a change to reading its score, and what the worker costs meanwhile, beside Kafka Streams."""

from collections.abc import Iterator

from benchmarks import cells, live, peers
from benchmarks.bench import Bench
from benchmarks.figures import OURS, Sample
from benchmarks.ours import Ours
from benchmarks.watched import STARTED, Watched
from scorestream.clock import system_clock, to_datetime

PEER = "kafka-streams"
LOW, HIGH = 10, live.CHANGES_A_SECOND


def run(bench: Bench) -> Iterator[Sample]:
    for contender, measure in ((OURS, _ours), (PEER, _kafka_streams)):
        if contender in (bench.contenders or [contender]):
            yield from measure(bench)


def _case(rate: int) -> str:
    return f"latency at {rate:,} a second"


def _ours(bench: Bench) -> Iterator[Sample]:
    ours, producer = Ours(bench, bench.topic("live")), bench.producer()
    ours.definitions["tables"]["incident"]["topics"].append(bench.incidents(bench.changes))
    ours.catch_up("latency", bench.changes)
    with ours.start() as process:
        live.scored_once(bench, ours)
        yield live.lone_change(bench, ours, "latency, a lone change")
        yield from live.idle(bench, ours, "idle")
        # The low rate goes first, so that it is not charged with tidying up after the high one.
        for rate, seconds in ((LOW, 40), (HIGH, 10)):  # the first takes in a compaction
            for _ in range(bench.runs):
                # Apart from the probes, whose reader keeps a core busy and so slows the worker.
                traffic = live.traffic(live.size(bench, rate, seconds), to_datetime(system_clock()))
                parts, costs = live.in_parts(traffic, rate), live.Costs(bench, process, ours.folder.name)
                live.send(producer, ours.topic, parts, rate)
                yield from costs.so_far(_case(rate))
                yield from live.latency(bench, ours, process, _case(rate), rate=rate)


def _kafka_streams(bench: Bench) -> Iterator[Sample]:
    topic, results, producer, tally = bench.topic("live"), bench.topic("cells"), bench.producer(), cells.Tally()

    def measured(rate: int, seconds: int) -> list[Sample]:
        [traffic] = tally.passing([live.traffic(live.size(bench, rate, seconds), to_datetime(system_clock()))])
        parts = live.in_parts(traffic, rate)
        costs = live.Costs(bench, process, results)
        live.send(producer, topic, parts, rate)
        return costs.so_far(_case(rate), PEER)

    command = [*peers.command(PEER), bench.brokers, topic, results, "live", "plain", "single"]
    with Watched(command, bench.folder(PEER)) as process:
        bench.fill(topic, tally.passing([live.traffic(1, to_datetime(system_clock()))]))
        process.said(STARTED)
        for rate, seconds in ((HIGH, 10), (LOW, 20)):
            measured(rate, 20)  # lets the JVM compile its code for this rate
            for _ in range(bench.runs):
                yield from measured(rate, seconds)
            producer.flush()
            process.keeps_running(3)  # until all is summed and committed
    cells.compare(PEER, cells.published(bench.brokers, results), tally.cells())
