"""Keeps a second store off an installation's topics and groups, where each would spoil the other's scores."""

import socket
from functools import cached_property
from pathlib import Path

from scorestream.connectors.kafka.admin import AccessDenied, Admin, TopicMissing
from scorestream.connectors.kafka.owner import Claim, OwnerTopic
from scorestream.errors import ScorestreamError, UsageError
from scorestream.pipeline.publish.scores import SCORES
from scorestream.runtime.worker import Worker
from scorestream.settings import Settings
from scorestream.storage import inputs, streams
from scorestream.storage.database import Store
from scorestream.storage.identity import identity_of


class Ownership:
    """One for each worker, as a resource."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._admin = worker, Admin(worker.settings)
        self._topic, self.close = OwnerTopic(self._admin), self._admin.close

    def check(self) -> None:
        """Claims the name if it is free, and raises if it is another store's."""
        try:
            if (owner := self._topic.owner()) is None:
                if self._was_used_by_another():
                    raise self._refusal("which has published scores under it")
                self._topic.send(self._claim)
                owner = self._topic.owner()
        except (AccessDenied, TopicMissing) as trouble:  # as with the rights that release 0.1.0 asked for
            return self._worker.warn_once(f"A second installation with this name would go unnoticed: {trouble}")
        if owner and owner.store != self._claim.store:
            raise self._refusal(f"at {owner.location}")
        return None

    @cached_property
    def _claim(self) -> Claim:
        return _claim_of(self._worker.store, take_over=False)

    def _was_used_by_another(self) -> bool:
        """Release 0.1.0 made no claim. A store that has never read a topic cannot have published those scores."""
        topic = self._worker.settings.topic(SCORES)
        try:
            published = self._admin.end_offsets(self._admin.describe([topic])[topic].partitions)
        except TopicMissing:
            return False
        # The store is asked last, since another of its workers may have started meanwhile.
        with self._worker.store.read() as connection:
            has_read = any(inputs.reads_topics(connection, stream) for stream in streams.every(connection))
        return any(published.values()) and not has_read

    def _refusal(self, which: str) -> ScorestreamError:
        return ScorestreamError(
            f"the name '{self._worker.settings.name}' on this cluster belongs to another store, {which}; give this "
            "installation its own SCORESTREAM_NAME, or run 'scorestream take-over' if its store replaces that one"
        )


def take_over(store: Store, settings: Settings) -> str:
    """Makes the name this store's, and says what that came to."""
    if settings.read_only:
        raise UsageError("a read-only worker has no topics or groups to take over: SCORESTREAM_READ_ONLY is on")
    with Admin(settings) as admin:
        topic, claim = OwnerTopic(admin), _claim_of(store, take_over=True)
        before = topic.owner()
        if before and before.store == claim.store:
            return f"The name '{settings.name}' belongs to this store already"
        topic.send(claim)
    others = f"; any workers of the store at {before.location} will stop" if before else ""
    return f"The name '{settings.name}' now belongs to this store{others}"


def _claim_of(store: Store, *, take_over: bool) -> Claim:
    location = store.place if store.shared else f"{socket.gethostname()}:{Path(store.place).resolve()}"
    return Claim(store=identity_of(store), location=location, take_over=take_over)
