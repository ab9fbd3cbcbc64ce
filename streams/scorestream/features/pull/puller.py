"""Runs polls: it holds the connections, chooses each table's destination, and notes why a poll has failed."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from scorestream.clock import Clock
from scorestream.connectors.kafka.clusters import named_clusters
from scorestream.connectors.servicenow.access import access_to
from scorestream.connectors.servicenow.client import Client, Wait
from scorestream.errors import ScorestreamError
from scorestream.features.pull.delivery import Delivery
from scorestream.features.pull.destinations import Destination, Interrupted, ToStore, ToTopic
from scorestream.features.pull.polling import Poll, Polled, Wishes
from scorestream.model.definitions.model import Definitions
from scorestream.settings import Settings
from scorestream.storage import generations, inputs
from scorestream.storage.database import Store, StoreError


class Puller:
    """Close it when done.

    A table goes to its topic if `has_broker`, if its named cluster has an address, or if the store has read its topics.
    """

    def __init__(self, settings: Settings, store: Store, clock: Clock, wait: Wait, has_broker: bool) -> None:
        self._settings, self._store, self._clock, self._wait, self._has_broker = (
            settings,
            store,
            clock,
            wait,
            has_broker,
        )
        self._clients: dict[str | None, Client] = {}
        self._topics: dict[tuple[str, str, str], ToTopic] = {}
        self._closing = ExitStack()

    def close(self) -> None:
        self._closing.close()

    def produces(self, d: Definitions, table: str) -> bool:
        with self._store.read() as connection:
            own = (generation.streams.get(table, 0) for generation in generations.active(connection))
            has_read = any(inputs.reads_topics(connection, stream) for stream in own)
        has_broker = self._has_broker or d.tables[table].clusters[0] in named_clusters(self._settings)
        return bool(d.tables[table].topics) and (has_broker or has_read)

    def poll(
        self, d: Definitions, table: str, wishes: Wishes, on_page: Callable[[Polled], object] = lambda _: None
    ) -> Polled:
        """Unless it is `Interrupted`, a failure stands as a note on the table until a poll succeeds."""
        delivery, pull = Delivery(self._store, table, self._clock), d.tables[table].pull
        try:
            poll = Poll(self._store, d, table, self._client(pull.instance if pull else None), delivery, self._clock)
            return poll.run(self._destination(d, table), wishes, on_page)
        except (Interrupted, StoreError):
            raise
        except ScorestreamError as error:
            self.close()  # so that the next poll reads the credentials' files again, and has a new producer
            delivery.fail(str(error))
            error.args = (f"table '{table}' is not being pulled: {error}",)
            raise

    def _client(self, instance: str | None) -> Client:
        if instance not in self._clients:
            client = Client(access_to(instance), self._clock, self._wait)
            self._clients[instance] = self._closing.enter_context(closing(client))
            self._closing.callback(self._clients.pop, instance)
        return self._clients[instance]

    def _destination(self, d: Definitions, table: str) -> Destination:
        if not self.produces(d, table):
            return ToStore(self._store, d, table, self._clock)
        if (key := (table, d.tables[table].topics[0], d.tables[table].clusters[0])) not in self._topics:
            self._topics[key] = self._closing.enter_context(closing(ToTopic(self._settings, d, table, self._clock)))
            self._closing.callback(self._topics.pop, key)
        return self._topics[key]
