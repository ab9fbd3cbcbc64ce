"""Dead letters to their topic, at least once. `topics/dead-letters.yaml` describes the messages."""

from base64 import b64decode
from collections.abc import Iterator
from itertools import chain
from typing import Any

import sqlalchemy as sa

from scorestream.cluster_names import DEFAULT, name_and_cluster
from scorestream.pipeline.publish.sending import Headers, Outgoing, Sender
from scorestream.storage import dead_letters, names, sent_letters
from scorestream.storage.database import Store

DEAD_LETTERS = "dead-letters"  # the role of the topic

_PART_BYTES = 800_000  # with the headers, under the megabyte that Kafka takes by default
_HEADER_BYTES = 100_000
_LONGEST_REASON = 2_000


def publish_letters(store: Store, sender: Sender) -> None:
    """Sends the new letters, and a tombstone for each message of a letter that the store no longer has."""
    while True:
        with store.read() as connection:
            orphaned, waiting = sent_letters.orphaned(connection), dead_letters.any_unpublished(connection)
        if orphaned:
            sender.send((key.encode(), None, ()) for key in orphaned)
            with store.write() as connection:
                sent_letters.remove(connection, orphaned)
        elif waiting:
            _publish_some(store, sender)
        else:
            return


def _publish_some(store: Store, sender: Sender) -> None:
    with store.write() as connection:
        letters = dead_letters.unpublished(connection)
        first_names = {table: names.first_name(connection, table) for table in {one.table_name for one in letters}}
        messages = {
            (one.table_name, one.log, one.offset): list(_messages(one, first_names[one.table_name])) for one in letters
        }
        sent_letters.add(connection, [(key.decode(), id) for id, parts in messages.items() for key, _, _ in parts])
    sender.send(chain.from_iterable(messages.values()))
    with store.write() as connection:
        sent_letters.acknowledge(connection, list(messages))


def _messages(letter: sa.Row[Any], first_name: str) -> Iterator[Outgoing]:
    # An empty value stands for a missing one, which on a compacted topic would delete the letter.
    value = letter.value or b""
    starts = range(0, len(value) or 1, _PART_BYTES)
    origin = {"file": letter.name}
    if letter.partition is not None:
        topic, cluster = name_and_cluster(letter.name)
        origin = {"topic": topic, "partition": letter.partition} | ({} if cluster == DEFAULT else {"cluster": cluster})
    about = {"table": letter.table_name, **origin, "offset": letter.offset, "time": letter.message_time // 1000}
    about |= {"cause": letter.cause, "reason": letter.reason[:_LONGEST_REASON], "parts": len(starts)}
    if letter.value is None:
        about["tombstone"] = "true"
    ours = [(name, str(text)) for name, text in about.items()]
    for part, start in enumerate(starts):
        key = f"{first_name}/{letter.identity}/{letter.offset}/{part}"
        headers = [*ours, ("part", str(part)), *(() if part else _originals(letter))]
        yield key.encode(), value[start : start + _PART_BYTES], headers


def _originals(letter: sa.Row[Any]) -> Headers:
    found = [(f"header.{name}", text if text is None else b64decode(text)) for name, text in letter.headers or ()]
    found = found if letter.key is None else [("key", letter.key), *found]
    fits = sum(len(name) + len(value or b"") + 10 for name, value in found) <= _HEADER_BYTES
    return found if fits else [("omitted", "key and headers")]
