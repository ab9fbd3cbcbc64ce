"""Makes a worker kill or freeze itself at a step of a commit. The product has no hooks: its functions are wrapped.

A trap is a file named after a step and a signal. The first worker to finish that step renames it after its process id,
and takes the signal.
"""

import os
import pkgutil
import signal
from functools import wraps

from scorestream.pipeline.ingest.intake import Intake
from scorestream.storage.lsm import tree

# Each function under the step that has just been done when it returns
STEPS = {
    "intake has decoded a batch": "connectors.formats.decoder:Decoder.decode",
    "intake has written the segment": "storage.segments:add",
    "intake has written the dead letters": "storage.dead_letters:add",
    "intake has written the offsets": "storage.inputs:advance",
    "intake has committed": "pipeline.ingest.intake:Intake.take",
    "scoring has computed": "pipeline.score:Scorer._note_halts",
    "scoring has moved the cursors": "storage.builds:advance",
    "scoring has written a block": "storage.aggregates:add",
    "scoring has marked periods dirty": "storage.builds:mark_dirty",
    "compaction has removed the old blocks": "storage.aggregates:remove",
    "a state file is saved": "storage.lsm.files:Folder.save",
    "segments have been merged": "storage.segments:replace",
    "the materializer has written reports": "storage.reports:put",
    "the materializer has cleared the dirty marks": "storage.builds:clear_dirty",
    "the materializer has committed": "pipeline.materialize.materializer:_Materialization.run",
    "the publisher has queued a message": "pipeline.publish.sending:Sender._produce",
    "the publisher has its acknowledgements": "pipeline.publish.sending:Sender._flush",
}
RECOLLECTION_STEPS = {
    "a replay has taken over from its parent": "storage.segments:drop_rereads",
    "the swap is written": "storage.generations:serve",
}


def install(folder, fenced):
    """In a worker. Unless `fenced`, intake takes every batch to start at the stored offsets, without comparing."""
    for step, place in (STEPS | RECOLLECTION_STEPS).items():
        owner, _, name = f"scorestream.{place}".replace(":", ".").rpartition(".")
        owner = pkgutil.resolve_name(owner)
        setattr(owner, name, _trapped(getattr(owner, name), folder, step))
    tree.LEAST_SAVED = 10_000  # so that the run's few versions are in files
    if not fenced:
        state = Intake._state
        Intake._state = lambda self, connection, read: (
            state(self, connection, {})[0],
            {log: span.start for log, span in read.items()},
        )


def trap(folder, step, number):
    return folder / f"{step}.{number.name}"


def _trapped(function, folder, step):
    @wraps(function)
    def trapped(*arguments, **named):
        result = function(*arguments, **named)
        for number in (signal.SIGKILL, signal.SIGSTOP):
            try:
                trap(folder, step, number).rename(folder / f"{os.getpid()}.{number.name}")
            except FileNotFoundError:
                continue
            signal.raise_signal(number)
        return result

    return trapped
