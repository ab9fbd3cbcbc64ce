"""The metrics of one worker: what it counts as it works, and the state of its agents."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest

from scorestream.runtime.metrics.names import Metric, Sample, exposition

if TYPE_CHECKING:
    from scorestream.runtime.worker import Worker

_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)  # seconds
_VERSION = version("scorestream")


class Meters:
    """Safe to share between threads. Count by the batch, never by the message."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        timed = Metric.STEP_DURATION_SECONDS
        self.steps = Histogram(str(timed), timed.meaning, timed.labels, registry=self.registry, buckets=_BUCKETS)
        self.errors = self._counter(Metric.STEP_ERRORS_TOTAL)
        self.messages = self._counter(Metric.MESSAGES_READ_TOTAL)
        self.bytes = self._counter(Metric.READ_BYTES_TOTAL)
        self.versions = self._counter(Metric.VERSIONS_STORED_TOTAL)
        self.rejected = self._counter(Metric.MESSAGES_REJECTED_TOTAL)

    def _counter(self, metric: Metric) -> Counter:
        return Counter(str(metric), metric.meaning, metric.labels, registry=self.registry)


def worker_metrics(worker: "Worker") -> bytes:
    return exposition(_state(worker)) + generate_latest(worker.meters.registry)


def _state(worker: "Worker") -> Iterator[Sample]:
    yield Metric.WORKER_INFO, (_VERSION, ",".join(sorted(worker.settings.roles))), 1
    yield Metric.WORKER_LEADS, (), worker.led
    troubled = {*worker.trouble.copy()}
    for agent in sorted({*worker.agent_names, *troubled}):
        yield Metric.AGENT_BLOCKED, (agent,), agent in troubled
