"""Metrics for Prometheus."""

from collections.abc import Iterator
from importlib import import_module
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from scorestream import features
from scorestream.query.selection import covered, permitted
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.metrics.meters import worker_metrics
from scorestream.runtime.metrics.names import CONTENT_TYPE, Sample, exposition
from scorestream.runtime.metrics.pipeline import pipeline_samples
from scorestream.runtime.metrics.scores import score_samples
from scorestream.web.access import DomainViewer, Visitor

router = APIRouter(tags=["metrics"])

_FEATURES = [import_module(name) for name in features.modules("metrics")]

Domains = Annotated[list[str] | None, Query(max_length=100, description="Only scores and producers, of these domains.")]


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(visitor: DomainViewer, domain: Domains = None) -> Response:
    """This worker's metrics. The leading worker and `serve` give those of the whole installation."""
    worker, asked = visitor.site.worker, list(filter(None, domain or ()))
    text = worker_metrics(worker) if worker and not (visitor.domains or asked) else b""
    if worker is None or worker.led:
        with visitor.site.snapshot() as snapshot:
            text += exposition(_installation(snapshot, visitor, asked))
    return Response(text, media_type=CONTENT_TYPE)


def _installation(snapshot: Snapshot, visitor: Visitor, asked: list[str]) -> Iterator[Sample]:
    d = snapshot.definitions
    domains = permitted(d, asked, visitor.allowed_domains)
    yield from score_samples(snapshot, domains)
    whole = not (visitor.domains or asked)
    if whole:
        yield from pipeline_samples(snapshot)
    for feature in _FEATURES:
        if hasattr(feature, "ROLE") and not visitor.may(feature.ROLE, by_domain=True):
            continue
        if hasattr(feature, "domain_samples"):
            yield from feature.domain_samples(snapshot, covered(d, domains))
        if whole:
            yield from feature.samples(snapshot)
