"""Scores to reports, and reports and dead letters to their topics. It is the leading worker's job."""

import time
from functools import cached_property

from scorestream.agents.worker import Worker
from scorestream.clock import SECOND
from scorestream.kafka.admin import AccessDenied, Admin, TopicMissing
from scorestream.publishing.collector import Collector
from scorestream.publishing.due import REFRESH
from scorestream.publishing.letters import DEAD_LETTERS, publish_letters
from scorestream.publishing.publisher import Publisher
from scorestream.publishing.sending import Sender

_COLLECT_EVERY, _PUBLISH_EVERY = 2.0, 5.0  # seconds
_REST = 10  # times as long as a collection took, so that scoring keeps most of the processor


def attach(worker: Worker) -> None:
    if "upkeep" not in worker.settings.roles:
        return
    publishing = _Publishing(worker)
    worker.every("collector", _COLLECT_EVERY, publishing.collect)
    if not worker.settings.read_only:
        worker.every("publisher", _PUBLISH_EVERY, publishing.publish)
        worker.last_steps += [publishing.send_scores, publishing.send_letters]


class _Publishing:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._collector = worker, Collector(worker.reader)
        self._rest_until = time.monotonic() + _COLLECT_EVERY / 2
        self._letters = Sender(worker.settings, DEAD_LETTERS)
        worker.closing.callback(self._letters.close)

    def collect(self) -> None:
        began = time.monotonic()
        if began >= self._rest_until and self._worker.leads() and self._collector.step().counts:
            self._worker.wake("publisher")
            self._rest_until = began + min(_REST * (time.monotonic() - began), REFRESH / SECOND)

    def publish(self) -> None:
        """A topic that is missing or closed to us holds up its own messages, and nothing else."""
        if self._worker.leads():
            for step in (self.send_scores, self.send_letters):
                try:
                    step()
                except (TopicMissing, AccessDenied) as trouble:
                    self._worker.warn_once(f"Publishing is held up: {trouble}")

    def send_scores(self) -> None:
        self._publisher.step()

    def send_letters(self) -> None:
        publish_letters(self._worker.store, self._letters)

    @cached_property
    def _publisher(self) -> Publisher:
        worker = self._worker
        admin = worker.closing.enter_context(Admin(worker.settings))
        publisher = Publisher(worker.settings, worker.store, admin, worker.clock)
        worker.closing.callback(publisher.close)
        return publisher
