"""The metrics of one worker."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

from prometheus_client import generate_latest

from scorestream.runtime.metrics.exposition import exposition
from scorestream.runtime.metrics.names import Metric, Sample

if TYPE_CHECKING:
    from scorestream.runtime.worker import Worker

_VERSION = version("scorestream")


def worker_metrics(worker: "Worker") -> bytes:
    return exposition(_state(worker)) + generate_latest(worker.meters.registry)


def _state(worker: "Worker") -> Iterator[Sample]:
    yield Metric.WORKER_INFO, (_VERSION, ",".join(sorted(worker.settings.roles))), 1
    yield Metric.WORKER_LEADS, (), worker.led
    troubled = {*worker.trouble.copy()}
    for agent in sorted({*worker.agent_names, *troubled}):
        yield Metric.AGENT_BLOCKED, (agent,), agent in troubled
