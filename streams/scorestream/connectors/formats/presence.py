"""When a feed has had a field and when it has lacked it, as a stream keeps that."""

from collections.abc import Mapping
from typing import NamedTuple


class Presence(NamedTuple):
    """The last message that had a field and the first that lacked it, each as a time, an input and an offset.

    Either is empty if there was no such message.
    """

    last_with: list[int]
    first_without: list[int]

    @property
    def vanished(self) -> bool:
        return bool(self.last_with) and self.last_with < self.first_without

    @property
    def optional(self) -> bool:
        """The feed leaves it out now and then, so that its absence says nothing."""
        return bool(self.first_without) and self.first_without < self.last_with


def merged_presence(known: Mapping[str, Presence], new: Mapping[str, Presence]) -> dict[str, Presence]:
    """A field that no message has lacked, or that is optional, stays as it is, so most batches store nothing."""
    result = dict(known)
    for field, (last_with, first_without) in new.items():
        old = known.get(field, Presence([], []))
        if not old.optional and (old.first_without or first_without or not old.last_with):
            lacks = filter(None, (old.first_without, first_without))
            result[field] = Presence(max(old.last_with, last_with), min(lacks, default=[]))
    return result
