"""Controls."""

from scorestream.definitions.base import Entry


class Controls(Entry):
    pass
