"""Samples in Prometheus's text format."""

from collections.abc import Iterable

from prometheus_client import disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from scorestream.runtime.metrics.names import Metric, Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

disable_created_metrics()  # type: ignore[no-untyped-call]


def exposition(samples: Iterable[Sample]) -> bytes:
    return generate_latest(_Families(samples))


class _Families(Collector):
    def __init__(self, samples: Iterable[Sample]) -> None:
        self._families: dict[Metric, CounterMetricFamily | GaugeMetricFamily] = {}
        for metric, labels, value in samples:
            if metric not in self._families:
                family = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
                self._families[metric] = family(str(metric), metric.meaning, labels=metric.labels)
            self._families[metric].add_metric(labels, value)

    def collect(self) -> Iterable[CounterMetricFamily | GaugeMetricFamily]:
        return self._families.values()
