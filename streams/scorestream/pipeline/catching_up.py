"""Does in the foreground what the agents would do, for commands that run without them."""

from scorestream.analytics.snapshot import Reader
from scorestream.clock import Clock
from scorestream.pipeline.adoption import settle, swap
from scorestream.pipeline.folding import fold, merge_segments
from scorestream.pipeline.goals import goals
from scorestream.pipeline.scoring import Scorer
from scorestream.progress import OnProgress
from scorestream.publishing.collector import Outcome, collect_reports
from scorestream.store.builds import SHARDS
from scorestream.store.database import Store


def catch_up(
    store: Store,
    clock: Clock,
    on_progress: OnProgress | None = None,
    scorer: Scorer | None = None,
) -> Outcome:
    """Scores all that the store holds now, swaps in a generation that is then complete, and collects the reports."""
    while settle(store):
        pass
    with store.read() as connection:
        aims = {goal.build.id: goal.cursor for goal in goals(connection, clock())}
    scorer, left = scorer or Scorer(store, clock), 1
    while left:
        scorer.step()
        with store.read() as connection:
            reached = [
                (goal.build, aims[goal.build.id])
                for goal in goals(connection, clock())
                if goal.build.id in aims and goal.build.id not in scorer.halted
            ]
        left = sum(any(map(int.__lt__, at, aim)) for build, aim in reached for at in build.cursors.values())
        if on_progress:
            on_progress(len(aims) * len(SHARDS) - left, len(aims) * len(SHARDS))
    swap(store, clock)
    while fold(store, wholly=True) | merge_segments(store):
        pass
    outcome = collect_reports(Reader(store, clock))
    if scorer.halted:
        scorer.step()  # forgets the builds that the swap has dropped
    for halted in scorer.halted.values():
        raise halted
    return outcome
