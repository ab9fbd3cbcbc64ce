"""Target."""

from scorestream.definitions.base import Entry


class Target(Entry):
    pass
