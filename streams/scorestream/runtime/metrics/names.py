"""Declares the core's metrics, and writes samples in Prometheus's text format.

The table in docs/reference/metrics.md is made from these declarations and the features'.
"""

from collections.abc import Iterable
from enum import Enum, unique
from typing import Literal

from prometheus_client import disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

Kind = Literal["counter", "gauge", "histogram"]

_LIMIT = "limit source subject"

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics(Enum):
    """A list of metrics. A member's name, in lower case and after `scorestream_`, is the metric's."""

    def __init__(self, kind: Kind, labels: str, meaning: str) -> None:
        self.kind, self.labels, self.meaning = kind, tuple(labels.split()), meaning

    def __str__(self) -> str:
        return f"scorestream_{self.name.lower()}"


@unique
class Metric(Metrics):
    """The core's metrics. A feature declares its own, in its `metrics.py`."""

    # Counted by each worker
    WORKER_INFO = "gauge", "version roles", "Always 1"
    WORKER_LEADS = "gauge", "", "1 on the worker that does the upkeep and gives the installation's metrics"
    AGENT_BLOCKED = "gauge", "agent", "1 while the agent waits for Kafka or the store"
    STEP_DURATION_SECONDS = "histogram", "agent", "Time for each step of an agent, idle steps included"
    STEP_ERRORS_TOTAL = "counter", "agent cause", "Steps that were tried again because 'kafka' or the 'store' was away"
    MESSAGES_READ_TOTAL = "counter", "agent topic", "Messages handed to an agent, again if they are read again"
    READ_BYTES_TOTAL = "counter", "agent topic", "Bytes in the values of those messages"
    VERSIONS_STORED_TOTAL = "counter", "agent table", "Versions that this worker stored"
    MESSAGES_REJECTED_TOTAL = "counter", "agent table", "Messages that this worker set aside as dead letters"

    # The pipeline
    GENERATION = "gauge", "", "The number of the generation that is served"
    TABLE_STATE = "gauge", "table state", "1 for the table's state: ok, behind, stale, stopped or unreadable"
    TABLE_VERSIONS = "gauge", "table", "Kept versions"
    TABLE_LAG_MESSAGES = "gauge", "table", "Offsets in the table's topics that are not read yet"
    TABLE_CLUSTER_LAG_MESSAGES = "gauge", "table cluster", "The same on one of its clusters, when that last answered"
    TABLE_READ_TIMESTAMP_SECONDS = "gauge", "table", "All input from before this time is stored. For tables with topics"
    SOURCE_SCORED_TIMESTAMP_SECONDS = "gauge", "source", "All input from before this time is scored. Likewise"
    SOURCE_SHARDS_BEHIND = "gauge", "source", "Shards, of 16, that have input to score"
    DEAD_LETTERS = "gauge", "table cause", "Dead letters that are not dismissed"
    LIMIT_ALLOWED = "gauge", _LIMIT, "The limit in force"
    LIMIT_USED = "gauge", _LIMIT, "Its use in the current period; for errors, in this hour"
    LIMIT_PEAK = "gauge", _LIMIT, "Its use in the period that uses the most"
    LIMIT_BREACHED_PERIODS = "gauge", _LIMIT, "Periods that are past the limit, and so withheld"
    JOBS = "gauge", "kind state", "Jobs in the store"
    LAST_JOB_FAILED = "gauge", "kind", "1 if the latest job of that kind stopped or had errors"
    LAST_JOB_DURATION_SECONDS = "gauge", "kind", "How long it took, or has taken so far"
    LAST_JOB_TIMESTAMP_SECONDS = "gauge", "kind", "When it began"
    RECOLLECTION_PHASE = "gauge", "phase", "1 for the phase of a recollection: none, replaying, scoring or stopped"
    RECOLLECTION_PROGRESS_RATIO = "gauge", "", "How much of that phase is done; 1 when there is none"

    # Scores
    SCORE = "gauge", "indicator domain", "The score of the current period. Absent if it has no value"
    SCORE_WITHHELD = "gauge", "indicator domain", "1 if that score is withheld"
    BREAKDOWN_SCORE = "gauge", "indicator domain breakdown element label", "An element's score in the current period"
    BREAKDOWN_SERIES_OMITTED = "gauge", "", "Elements' scores that the cap leaves out"


Sample = tuple[Metrics, tuple[str, ...], float]  # with the values of its labels, in their order


disable_created_metrics()  # type: ignore[no-untyped-call]


def exposition(samples: Iterable[Sample]) -> bytes:
    return generate_latest(_Families(samples))


class _Families(Collector):
    def __init__(self, samples: Iterable[Sample]) -> None:
        self._families: dict[Metrics, CounterMetricFamily | GaugeMetricFamily] = {}
        for metric, labels, value in samples:
            if metric not in self._families:
                family = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
                self._families[metric] = family(str(metric), metric.meaning, labels=metric.labels)
            self._families[metric].add_metric(labels, value)

    def collect(self) -> Iterable[CounterMetricFamily | GaugeMetricFamily]:
        return self._families.values()
