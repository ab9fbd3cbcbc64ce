"""Record topics to kept versions: one agent for the served streams, and one for those of a replay."""

from functools import partial

from scorestream.agents.worker import Worker
from scorestream.pipeline.intake import OutOfStep
from scorestream.pipeline.topic_intake import Delivery, TopicIntake


def attach(worker: Worker) -> None:
    if "intake" in worker.settings.roles:
        _attach(worker, "intake", TopicIntake(worker.store, worker.clock, replaying=False))
        _attach(worker, "replay", TopicIntake(worker.store, worker.clock, replaying=True))


def _attach(worker: Worker, role: str, intake: TopicIntake) -> None:
    def take(deliveries: list[Delivery]) -> None:
        try:
            for table, taken in intake.take(deliveries).items():
                worker.meters.versions.labels(role, table).inc(taken.versions)
                worker.meters.rejected.labels(role, table).inc(len(taken.rejected))
        except OutOfStep:
            feed.rewind()
        worker.wake("scoring", "watch")

    feed = worker.fed(role, intake.starts, intake.decode, take, vet=partial(intake.vet, worker.settings))
