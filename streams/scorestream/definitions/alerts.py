"""Alerts."""

from scorestream.definitions.base import Entry


class Alerts(Entry):
    pass
