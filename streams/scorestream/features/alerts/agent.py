"""The agents for thresholds and control charts. The topic has its own, so that notices go out while Kafka is away."""

from functools import partial

from scorestream.connectors.kafka.admin import AccessDenied, TopicMissing
from scorestream.features.alerts.delivery import publish, send_notices, send_to_topic
from scorestream.features.alerts.judging import Judge
from scorestream.features.alerts.tables import WAYS
from scorestream.runtime.app import Agent
from scorestream.runtime.channels import Every, Ticks
from scorestream.runtime.worker import Worker


def _judge(worker: Worker) -> Judge:
    return Judge(worker.reader, ("notice",) if worker.settings.read_only else WAYS)


def _judge_and_notify(worker: Worker, *, debounce: bool = True) -> None:
    if worker.resource(_judge).step(debounce=debounce):
        worker.wake("alerts-topic")
    send_notices(worker.reader)


def _publish(worker: Worker) -> None:
    send_to_topic(worker.store, worker.clock, partial(publish, worker.settings))


@Agent(Every(5.0), last=partial(_judge_and_notify, debounce=False))
async def alerts(ticks: Ticks, worker: Worker) -> None:
    """Judges thresholds and control charts, and sends notices."""
    async for _ in ticks:
        await worker.lead(_judge_and_notify, worker)


@Agent(Every(60.0), writes=True, last=_publish)
async def alerts_topic(ticks: Ticks, worker: Worker) -> None:
    """Sends alerts to their topic."""
    async for _ in ticks:
        try:
            await worker.call(_publish, worker)
        except (TopicMissing, AccessDenied) as trouble:
            worker.warn_once(f"Alerts wait for their topic: {trouble}")
