"""Asks Kafka whether it is there. Consumers only fall silent when it is not, so `/readyz` would never hear of it."""

from scorestream.agents.worker import Worker
from scorestream.kafka.admin import Admin


def attach(worker: Worker) -> None:
    # A worker that always leads finds out through its watch.
    if worker.patient and (worker.shared or "upkeep" not in worker.settings.roles):
        admin = worker.closing.enter_context(Admin(worker.settings))

        def ask() -> None:
            admin.ask(lambda seconds: {"": admin.client.describe_cluster(request_timeout=seconds)}, lambda _: "connect")

        worker.every("health", 5.0, ask)
