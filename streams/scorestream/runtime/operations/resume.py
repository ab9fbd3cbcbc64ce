"""Lets workers read a table again after it has stopped."""

from contextlib import closing

from scorestream.clock import Clock
from scorestream.connectors.kafka.clusters import Admins
from scorestream.errors import UsageError
from scorestream.pipeline.ingest.losses import go_on_without
from scorestream.settings import Settings
from scorestream.storage import generations, streams
from scorestream.storage.database import Store
from scorestream.suggest import known


def resume(store: Store, settings: Settings, table: str, clock: Clock) -> str:
    """Lets workers read the table again, and says what that means. It needs Kafka only where messages are lost."""
    with store.read() as connection:
        active, every = generations.active(connection), streams.every(connection)
    known("table", table, {name for generation in active for name in generation.streams})
    specs = {g.streams[table]: g.definitions.tables[table] for g in active if table in g.streams}
    if not (stopped := [every[number] for number in specs if every[number].stopped]):
        raise UsageError(f"table '{table}' is not stopped")
    with closing(Admins(settings)) as admins:
        for stream in stopped:
            for cluster in specs[stream.id].clusters if stream.lost else ():
                go_on_without(store, admins[cluster], stream, specs[stream.id].topics, clock())
    with store.write() as connection:
        streams.count_errors_afresh(connection, table, clock())
        for stream in stopped:
            streams.update(connection, stream.id, stopped=None, lost=False)
    if stopped[0].lost:
        return (
            f"Table '{table}' goes on with what its topics hold now. Its scores may be incomplete: {stopped[0].stopped}"
        )
    return f"Table '{table}' goes on from where it stopped, and its errors are counted afresh"
