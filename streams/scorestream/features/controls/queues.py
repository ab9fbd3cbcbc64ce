"""Takes batches through their stages, either by way of the three queues on Kafka or within one command."""

import logging
import math
import time
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle

import orjson
from confluent_kafka import OFFSET_STORED
from pydantic import BaseModel, Field, ValidationError

from scorestream.clock import MINUTE
from scorestream.connectors.kafka.admin import Admin, Partition
from scorestream.features.controls.context import Context
from scorestream.features.controls.stages import Stages
from scorestream.features.controls.tables import runs
from scorestream.features.controls.tables.runs import STAGES, Pending, Stage
from scorestream.pipeline.publish.sending import Sender
from scorestream.query.snapshot import Reader
from scorestream.settings import Settings

SEND_AGAIN_AFTER = 2 * MINUTE  # in case the message is lost, or the command that held the batch was killed

log = logging.getLogger(__name__)

_EVIDENCE_EVERY = 10.0  # seconds, while earlier stages are still at work
_LISTEN_FOR = 10.0  # seconds after the last batch


def routes(pending: Sequence[Pending], now: int, *, with_evidence: bool = True) -> list[tuple[Pending, Stage]]:
    """The batches to send now, each with its queue. Without `with_evidence`, evidence is left waiting.

    Evidence goes to its own queue first, and then in turn to that and to each other queue that is idle.
    """
    unsent = [batch for batch in pending if _is_free(batch, now)]
    busy = {batch.queue or batch.stage for batch in pending}
    lenders: list[Stage] = ["indicators", "supporting-data"]
    turns = cycle(["evidence", *(queue for queue in lenders if queue not in busy)])
    found = [(batch, batch.stage) for batch in unsent if batch.stage != "evidence"]
    return found + [(batch, next(turns)) for batch in unsent if batch.stage == "evidence" and with_evidence]


def work_through(
    reader: Reader,
    run: int,
    context: Context | None = None,
    *,
    earlier: bool = True,
) -> None:
    """Does the stages of the run's batches here. With `earlier`, also of earlier runs' that no worker has."""
    stages = Stages(reader, queued=False, context=context)
    while True:
        with reader.store.read() as connection:
            pending = runs.pending(connection)
        ours = [
            batch
            for batch in pending
            if batch.run == run
            or (earlier and batch.run < run and (not batch.queue or _is_free(batch, reader.clock())))
        ]
        if not ours:
            return
        for batch in ours:
            if batch.run == ours[0].run:
                stages.work(batch.id, batch.stage)
        stages.keep_only({run, ours[0].run})


def _is_free(batch: Pending, now: int) -> bool:
    return batch.sent_at is None or batch.sent_at + SEND_AGAIN_AFTER <= now


class QueueMessage(BaseModel):
    batch: int = Field(ge=1, lt=2**63)
    stage: Stage


def role_of(queue: Stage) -> str:
    return f"control-{queue}"


class KafkaQueues:
    def __init__(self, settings: Settings, reader: Reader) -> None:
        self._settings, self._reader, self._store = settings, reader, reader.store
        self.stages = Stages(reader, queued=True)
        self._senders = {queue: Sender(settings, role_of(queue), partition=-1) for queue in STAGES}
        self._evidence_sent, self._active = time.monotonic(), -math.inf
        self._joined: set[Stage] = set()

    def close(self) -> None:
        for sender in self._senders.values():
            sender.close()

    def send(self) -> None:
        """A batch is marked only once Kafka has its message, so a kill in between sends it twice and loses nothing."""
        with self._store.read() as connection:
            pending = runs.pending(connection)
        self.stages.keep_only({batch.run for batch in pending})
        if not pending:
            return
        self._active = time.monotonic()
        with_evidence = all(batch.stage == "evidence" for batch in pending)
        if with_evidence := with_evidence or self._active > self._evidence_sent + _EVIDENCE_EVERY:
            self._evidence_sent = self._active
        now = self._reader.clock()
        if due := routes(pending, now, with_evidence=with_evidence):
            for queue, sender in self._senders.items():
                calls = [{"batch": batch.id, "stage": batch.stage} for batch, to in due if to == queue]
                sender.send((str(call["batch"]).encode(), orjson.dumps(call), ()) for call in calls)
            with self._store.write() as connection:
                for batch, queue in due:
                    runs.mark_sent(connection, batch.id, batch.stage, queue, now)

    def starts(self, queue: Stage) -> tuple[dict[Partition, int], str]:
        """Nothing is read between runs. The group's offsets will do, since a repeated message does nothing."""
        # The first answer joins the group, so that the queue is shared out before any run.
        listening = queue not in self._joined or time.monotonic() < self._active + _LISTEN_FOR
        partitions = self._partitions[queue] if listening else []
        self._joined.add(queue)
        return dict.fromkeys(partitions, OFFSET_STORED), queue

    def take(self, value: bytes | None, *, stopping: bool = False) -> None:
        """A worker that is stopping hands the batch back."""
        try:
            call = QueueMessage.model_validate_json(value or b"")
        except ValidationError:
            log.warning("Skipped a message in a queue of control indicators that names no batch")
            return
        if stopping:
            with self._store.write() as connection:
                runs.mark_sent(connection, call.batch, call.stage, None, None)
        else:
            self.stages.work(call.batch, call.stage)

    @cached_property
    def _partitions(self) -> dict[Stage, list[Partition]]:
        topics = {queue: self._settings.topic(role_of(queue)) for queue in STAGES}
        with Admin(self._settings) as admin:
            found = admin.describe(topics.values())
        return {queue: found[topic].partitions for queue, topic in topics.items()}
