"""Which batch goes to which queue, and working through batches without any."""

from collections.abc import Sequence
from itertools import cycle

from scorestream.clock import MINUTE
from scorestream.features.controls.context import Context
from scorestream.features.controls.stages import Stages
from scorestream.features.controls.tables import runs
from scorestream.features.controls.tables.runs import Pending, Stage
from scorestream.query.snapshot import Reader

SEND_AGAIN_AFTER = 2 * MINUTE  # in case the message is lost, or the command that held the batch was killed


def routes(pending: Sequence[Pending], now: int, *, collecting: bool = True) -> list[tuple[Pending, Stage]]:
    """The batches to send now, each with its queue. Without `collecting`, evidence is left waiting.

    Evidence goes to its own queue first, and then in turn to that and to each other queue that is idle.
    """
    unsent = [batch for batch in pending if _is_free(batch, now)]
    busy = {batch.queue or batch.stage for batch in pending}
    lenders: list[Stage] = ["indicators", "supporting-data"]
    turns = cycle(["evidence", *(queue for queue in lenders if queue not in busy)])
    found = [(batch, batch.stage) for batch in unsent if batch.stage != "evidence"]
    return found + [(batch, next(turns)) for batch in unsent if batch.stage == "evidence" and collecting]


def work_through(
    reader: Reader,
    run: int,
    context: Context | None = None,
    *,
    earlier: bool = True,
) -> None:
    """Does the stages of the run's batches here. With `earlier`, also of earlier runs' that no worker has."""
    stages = Stages(reader, queued=False, context=context)
    while True:
        with reader.store.read() as connection:
            pending = runs.pending(connection)
        ours = [
            batch
            for batch in pending
            if batch.run == run
            or (earlier and batch.run < run and (not batch.queue or _is_free(batch, reader.clock())))
        ]
        if not ours:
            return
        for batch in ours:
            if batch.run == ours[0].run:
                stages.work(batch.id, batch.stage)
        stages.keep_only({run, ours[0].run})


def _is_free(batch: Pending, now: int) -> bool:
    return batch.sent_at is None or batch.sent_at + SEND_AGAIN_AFTER <= now
