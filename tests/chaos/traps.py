"""Makes a worker kill or freeze itself at a step of a commit. The product has no hooks: its functions are wrapped.

A trap is a file named after a step and a signal. The first worker to finish that step renames it after its process id,
and takes the signal.
"""

import os
import pkgutil
import signal
from functools import wraps

from scorestream.pipeline.intake import Intake

# Each function under the step that has just been done when it returns
STEPS = {
    "intake has decoded a batch": "changes.decoder:Decoder.decode",
    "intake has written the segment": "store.segments:add",
    "intake has written the dead letters": "store.dead_letters:add",
    "intake has written the offsets": "store.logs:advance",
    "intake has committed": "pipeline.intake:Intake.take",
    "scoring has computed": "pipeline.scoring:Scorer._note_halts",
    "scoring has moved the cursors": "store.builds:advance",
    "scoring has written a page": "store.ledger:add",
    "scoring has marked periods dirty": "store.builds:mark_dirty",
    "folding has removed the old pages": "store.ledger:remove",
    "segments have been merged": "store.segments:replace",
    "the collector has written reports": "store.reports:put",
    "the collector has cleared the dirty marks": "store.builds:clear_dirty",
    "the collector has committed": "publishing.collector:_Collection.run",
    "the publisher has queued a message": "publishing.sending:Sender._produce",
    "the publisher has its acknowledgements": "publishing.sending:Sender._flush",
}
RECOLLECTION_STEPS = {
    "a replay has taken over from its parent": "store.segments:drop_rereads",
    "the swap is written": "store.generations:serve",
}


def install(folder, fenced):
    """In a worker. Unless `fenced`, intake takes every batch to start at the stored offsets, without comparing."""
    for step, place in (STEPS | RECOLLECTION_STEPS).items():
        owner, _, name = f"scorestream.{place}".replace(":", ".").rpartition(".")
        owner = pkgutil.resolve_name(owner)
        setattr(owner, name, _trapped(getattr(owner, name), folder, step))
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
