"""The pipeline's steps, in order. An agent runs one of them, and a command drives all until its work is done."""

import time
from collections.abc import Callable, Collection, Sequence
from functools import partial

from scorestream.clock import SECOND, Clock
from scorestream.cluster_names import name_and_cluster
from scorestream.connectors.kafka.clusters import settings_on
from scorestream.connectors.kafka.feed import Feed
from scorestream.pipeline import compact as compaction
from scorestream.pipeline.clock_check import check_clock
from scorestream.pipeline.ingest.intake import OutOfStep, Taken
from scorestream.pipeline.ingest.topics import StreamBatch, TopicIntake
from scorestream.pipeline.materialize.materializer import Materialized, materialize
from scorestream.pipeline.rebuild import adoption
from scorestream.pipeline.rebuild.adoption import settle, swap
from scorestream.pipeline.rebuild.pruning import drop_excluded
from scorestream.pipeline.score import Scorer, target_cursors
from scorestream.progress import OnProgress
from scorestream.query.snapshot import Reader
from scorestream.settings import Settings
from scorestream.storage import aggregates
from scorestream.storage.database import Store
from scorestream.storage.lsm.tree import sweep
from scorestream.storage.sharding import SHARDS

_IDLE_PAUSE = 0.05  # seconds
_REST = 4 * SECOND  # without new deltas


class Ingest:
    """Reads, decodes and stores batches of the tables' topics. `name` is intake or replay, qualified by the cluster."""

    def __init__(self, settings: Settings, store: Store, clock: Clock, name: str, shared: bool = False) -> None:
        role, cluster = name_and_cluster(name)
        self._intake = intake = TopicIntake(store, clock, role == "replay", cluster)
        vet = partial(intake.vet, settings_on(settings, cluster))
        self.feed = Feed(settings, role, intake.starts, clock, shared, vet, cluster)
        self.role, self.decode, self.close = role, intake.decode, self.feed.close

    def store(self, decoded: list[StreamBatch]) -> dict[str, Taken]:
        """By table. If the batch does not follow on from the stored offsets, the feed goes back to those."""
        try:
            return self._intake.take(decoded)
        except OutOfStep:
            self.feed.rewind()
            return {}

    def step(self) -> bool:
        if batch := self.feed.next_batch(patient=False):
            self.store(self.decode(batch))
        return bool(batch)


class Steps:
    """Each does a bounded amount of work, is safe to repeat, and gives False if it found nothing to do."""

    def __init__(self, store: Store, clock: Clock, scorer: Scorer | None = None) -> None:
        self._store, self._clock, self.scorer = store, clock, scorer or Scorer(store, clock)
        self._merged: dict[int, int] = {}  # see `merge_segments`
        self._newest = (0, 0)  # the newest block of deltas, and when it was first seen

    def score(self, shards: Collection[int] = SHARDS) -> bool:
        return self.scorer.step(shards)

    def follow_loads(self) -> bool:
        return adoption.follow_loads(self._store, self._clock)

    def rebuild(self) -> bool:
        """Completes the replays that have caught up, and serves the new generation once it is ready."""
        check_clock(self._store, self._clock)
        return adoption.settle(self._store, self._clock) | adoption.swap(self._store, self._clock)

    def compact(self, *, wholly: bool = False) -> bool:
        merged = compaction.merge_segments(self._store, self._merged) | compaction.merge_archive(self._store)
        compacted = compaction.compact_deltas(self._store, wholly=wholly, at_rest=self._is_at_rest())
        return compacted | merged | drop_excluded(self._store)

    def _is_at_rest(self) -> bool:
        with self._store.read() as connection:
            if (newest := aggregates.newest(connection)) != self._newest[0]:
                self._newest = (newest, self._clock())
        return self._clock() >= self._newest[1] + _REST


def drive(steps: Sequence[Callable[[], object]], done: Callable[[], bool]) -> None:
    """Runs the steps in turn until `done`, with a pause after each round in which none found work."""
    idle = False
    while not done():
        if idle:
            time.sleep(_IDLE_PAUSE)
        idle = not any([step() for step in steps])  # noqa: C419 - every step must run


def catch_up(
    store: Store, clock: Clock, on_progress: OnProgress | None = None, scorer: Scorer | None = None
) -> Materialized:
    """Scores all that the store holds now, swaps in a generation that is then complete, and stores the reports."""
    while settle(store, clock):
        pass
    with store.read() as connection:
        aims = {target.build.id: target.cursor for target in target_cursors(connection, clock())}
    steps = Steps(store, clock, scorer)
    scorer = steps.scorer

    def is_scored() -> bool:
        with store.read() as connection:
            builds = [
                target.build
                for target in target_cursors(connection, clock())
                if target.build.id in aims.keys() - scorer.halted
            ]
        left = sum(any(map(int.__lt__, at, aims[build.id])) for build in builds for at in build.cursors.values())
        if on_progress:
            on_progress(len(aims) * len(SHARDS) - left, len(aims) * len(SHARDS))
        return not left

    steps.score()  # a build that was halted may be due for another try
    drive([steps.score], is_scored)
    swap(store, clock, loaded=True)
    while steps.compact(wholly=True):
        pass
    sweep(store)
    outcome = materialize(Reader(store, clock))
    if scorer.halted:
        steps.score()  # forgets the builds that the swap has dropped
    for halted in scorer.halted.values():
        raise halted
    return outcome
