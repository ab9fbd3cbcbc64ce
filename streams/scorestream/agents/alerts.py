"""Thresholds and control charts. It is the leading worker's job; the topic has its own agent, so that notices go out
while Kafka is away.
"""

import logging
from functools import partial

from scorestream.agents.worker import Worker
from scorestream.alerts.delivery import send_notices, send_to_topic
from scorestream.alerts.judging import Judge
from scorestream.alerts.topic import publish
from scorestream.kafka.admin import AccessDenied, TopicMissing
from scorestream.store.alerts import WAYS

log = logging.getLogger(__name__)

_JUDGE_EVERY, _PUBLISH_EVERY = 5.0, 60.0  # seconds


def attach(worker: Worker) -> None:
    if "upkeep" not in worker.settings.roles:
        return
    judge = Judge(worker.reader, ("notice",) if worker.settings.read_only else WAYS)
    notify = partial(send_notices, worker.store, worker.clock)
    to_topic = partial(send_to_topic, worker.store, worker.clock, partial(publish, worker.settings))

    def judge_and_notify() -> None:
        if worker.leads():
            if judge.step():
                worker.wake("alerts-topic")
            notify()

    def try_topic() -> None:
        try:
            to_topic()
        except (TopicMissing, AccessDenied) as trouble:
            log.warning("Alerts wait for their topic: %s", trouble)

    worker.every("alerts", _JUDGE_EVERY, judge_and_notify)
    worker.last_steps += [partial(judge.step, patient=False), notify]
    if not worker.settings.read_only:
        worker.every("alerts-topic", _PUBLISH_EVERY, try_topic)
        worker.last_steps.append(to_topic)
