"""Drives the pipeline's steps to their end, for commands that run without the agents."""

from scorestream.clock import Clock
from scorestream.pipeline.goals import goals
from scorestream.pipeline.materialize.materializer import Outcome, collect_reports
from scorestream.pipeline.rebuild.adoption import settle, swap
from scorestream.pipeline.score import Scorer
from scorestream.pipeline.steps import Steps, drive
from scorestream.progress import OnProgress
from scorestream.query.snapshot import Reader
from scorestream.storage.builds import SHARDS
from scorestream.storage.database import Store


def catch_up(
    store: Store, clock: Clock, on_progress: OnProgress | None = None, scorer: Scorer | None = None
) -> Outcome:
    """Scores all that the store holds now, swaps in a generation that is then complete, and collects the reports."""
    while settle(store):
        pass
    with store.read() as connection:
        aims = {goal.build.id: goal.cursor for goal in goals(connection, clock())}
    steps = Steps(store, clock, scorer)
    scorer = steps.scorer

    def is_scored() -> bool:
        with store.read() as connection:
            builds = [goal.build for goal in goals(connection, clock()) if goal.build.id in aims.keys() - scorer.halted]
        left = sum(any(map(int.__lt__, at, aims[build.id])) for build in builds for at in build.cursors.values())
        if on_progress:
            on_progress(len(aims) * len(SHARDS) - left, len(aims) * len(SHARDS))
        return not left

    steps.score()  # a build that was halted may be due for another try
    drive([steps.score], is_scored)
    swap(store, clock)
    while steps.compact(wholly=True):
        pass
    outcome = collect_reports(Reader(store, clock))
    if scorer.halted:
        steps.score()  # forgets the builds that the swap has dropped
    for halted in scorer.halted.values():
        raise halted
    return outcome
