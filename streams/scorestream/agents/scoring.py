"""Kept versions to entries, for this worker's shards."""

from scorestream.agents.worker import Worker

# Seconds between looks. Another process's intake cannot wake this agent, so on a shared store it looks more often.
_ALONE, _QUIET, _LIVELY = 2.0, 0.5, 0.1
_LIVELY_LOOKS = 10  # after the last that found work


def attach(worker: Worker) -> None:
    idle_looks = 0

    def step() -> bool:
        nonlocal idle_looks
        if scored := worker.scorer.step(worker.shards("scoring")):
            worker.wake("upkeep")
        idle_looks = 0 if scored else idle_looks + 1
        return scored

    def pause() -> float:
        return _LIVELY if idle_looks < _LIVELY_LOOKS else _QUIET

    if "scoring" in worker.settings.roles:
        worker.every("scoring", pause if worker.shared else _ALONE, step)
