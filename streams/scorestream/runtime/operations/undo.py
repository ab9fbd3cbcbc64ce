"""Takes a load back, or restores one. The archive keeps its rows either way, and the table is rebuilt from that."""

from scorestream.clock import Clock
from scorestream.errors import ScorestreamError, UsageError
from scorestream.pipeline.rebuild import job as recollection
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.steps import catch_up
from scorestream.storage import dead_letters, generations, loads, streams
from scorestream.storage.database import Store
from scorestream.storage.loads import Load


def set_undone(store: Store, clock: Clock, number: int, undone: bool) -> tuple[Load, int | None]:
    """Gives the load, and the job that reports which scores changed. If it is cut short, the same again finishes it."""
    with store.write() as connection:
        if not (load := next((one for one in loads.every(connection) if one.id == number), None)):
            raise UsageError(f"there is no load {number}; 'scorestream loads' lists them")
        served, *building = generations.active(connection)
        stream = streams.find(connection, served.streams.get(load.table, 0))
        if any(generation.cause != "loads" for generation in building):
            raise ScorestreamError("a recollection is under way; let 'scorestream recollect' finish or cancel it first")
        if bool(load.undone_at) != undone:
            loads.update(connection, load.id, undone_at=clock() if undone else None)
            streams.mark_stale(connection, load.table)
            if undone:
                dead_letters.remove_inputs(connection, load.table, loads.inputs_of(connection, load))
        elif not (stream and stream.stale):
            raise UsageError(f"load {number} is {'undone already' if undone else 'not undone'}")
    generation = adopt(store, served.definitions, clock, replay=False, cause="loads")
    with store.read() as connection:
        job = recollection.job_of(connection, generation)
    catch_up(store, clock)
    return load, job
