"""Job."""

from scorestream.definitions.base import Entry


class Job(Entry):
    pass
