"""Probes for an orchestrator."""

from fastapi import APIRouter, Request, Response

from scorestream.web.access import Anyone, is_local
from scorestream.web.listing import json_answer

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive(_: Anyone) -> Response:
    """200 while the process answers."""
    return json_answer({"alive": True})


@router.get("/readyz", responses={503: {"description": "Not ready"}})
def ready(request: Request, visitor: Anyone) -> Response:
    """503 while Kafka or the store is away, and while a worker starts or stops."""
    trouble = visitor.site.trouble()
    if trouble and not is_local(request):  # the reasons name addresses
        trouble = ["Kafka or the store is away, or the worker is starting or stopping; the log says which"]
    return json_answer({"ready": not trouble, "trouble": trouble}, 503 if trouble else 200)
