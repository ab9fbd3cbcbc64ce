"""What one worker does for all: watching the topics, folding, and swapping in new generations."""

import logging

from scorestream.agents.worker import Worker
from scorestream.kafka.admin import Admin
from scorestream.pipeline.adoption import settle, swap
from scorestream.pipeline.folding import fold, merge_segments
from scorestream.pipeline.watch import Watch

log = logging.getLogger(__name__)


def attach(worker: Worker) -> None:
    if "upkeep" not in worker.settings.roles:
        return
    store = worker.store
    watch = Watch(store, worker.closing.enter_context(Admin(worker.settings)), worker.clock)

    def look() -> None:
        known = set(watch.problems)
        if worker.leads() and watch.step():
            worker.wake("finish", "scoring", "upkeep")
        for table in watch.problems.keys() - known:
            log.error("Table '%s' is not being read: %s", table, watch.problems[table])

    def tidy() -> bool:
        if not worker.leads():
            return False
        if changed := settle(store, worker.clock) | swap(store, worker.clock):
            worker.wake("finish", "scoring", "watch", "intake", "replay")
        return changed | fold(store) | merge_segments(store)

    worker.every("watch", 2.5, look)
    worker.every("upkeep", 5.0, tidy)
