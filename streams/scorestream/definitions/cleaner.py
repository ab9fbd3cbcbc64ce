"""Cleaner."""

from scorestream.definitions.base import Entry


class Cleaner(Entry):
    pass
