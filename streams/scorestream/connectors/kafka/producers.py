"""The counted clients for Scorestream's own reading and sending."""

from functools import partial
from typing import Any

from scorestream.clock import Clock, system_clock
from scorestream.cluster_names import DEFAULT
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.producer.meter import ConsumerMeter
from scorestream.producer.report import REPORTS, Identity
from scorestream.producer.wrapper import Producer
from scorestream.settings import Settings

SYSTEM = "SYSTEM_V1"


def system_producer(
    settings: Settings, producer_id: str, *, table: str = "", clock: Clock | None = None, **overrides: Any
) -> Producer:
    """`producer_id` names the job, such as `scores`. `overrides` are those of `client_config`. Close it when done."""
    kind = partial(
        Producer,
        producer_type=SYSTEM,
        producer_table=table,
        producer_id=producer_id,
        report=not settings.read_only and settings.cluster == DEFAULT,  # reports go where the messages do
        report_topic=settings.topic(REPORTS),
        clock=clock,
    )
    return open_client(kind, client_config(settings, **overrides))


def consumer_meter(settings: Settings, group: str, clock: Clock = system_clock) -> ConsumerMeter:
    """For a member of the consumer group called `group`. Close it when done."""
    config, topic = ({}, None) if settings.read_only else (client_config(settings), settings.topic(REPORTS))
    return ConsumerMeter(config, topic, Identity(SYSTEM, "", group, "global"), clock)
