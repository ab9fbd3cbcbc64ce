"""Kept versions to entries, for this worker's shards."""

from scorestream.agents.worker import Worker


def attach(worker: Worker) -> None:
    def step() -> bool:
        if scored := worker.scorer.step(worker.shards("scoring")):
            worker.wake("upkeep")
        return scored

    if "scoring" in worker.settings.roles:
        # Another process's intake cannot wake this agent.
        worker.every("scoring", 0.1 if worker.shared else 2.0, step)
